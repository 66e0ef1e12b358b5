//! pgvector columns in the engines' own vector fields.

use serde_json::{Value, json};

use crate::support::*;

/// `near` has more digits than the engines' vectors keep.
const PLACES: &str = "SELECT id, jsonb_build_object('at', at::real[], 'near', near) FROM place";

fn places(label: &str, search_url: &str) -> Case {
    let case = Case::on(label, &shared_pg_url(), search_url);
    case.sql(
        "CREATE EXTENSION vector;
         CREATE TABLE place (id int PRIMARY KEY, at vector(2), near float8[]);
         INSERT INTO place SELECT n, ARRAY[n, 0.1], ARRAY[n, 0.123456789012] FROM generate_series(1, 20) n;
         INSERT INTO place VALUES (21, NULL, NULL), (22, '[0,0]', '{0,0.5}')",
    );
    case
}

fn nodes() -> Value {
    json!({"table": "place", "columns": ["at", "near"]})
}

/// A vector field as a user would map it.
fn field(case: &Case) -> Value {
    match case.engine.is_opensearch() {
        true => {
            json!({"type": "knn_vector", "dimension": 2, "method": {"name": "hnsw", "engine": "lucene"}})
        }
        // Quantized, as by default, two dimensions lose their order.
        false => json!({"type": "dense_vector", "dims": 2, "index": true, "similarity": "l2_norm",
            "index_options": {"type": "hnsw"}}),
    }
}

#[track_caller]
fn is_searched_and_verified(case: &Case, field: &str) {
    case.bootstrap();
    case.sql("UPDATE place SET at = '[7.3,0.1]', near = '{7.3,0.123456789012}' WHERE id = 20");
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(PLACES);
    let point = [7.1, 0.1];
    let search = match case.engine.is_opensearch() {
        true => json!({"query": {"knn": {field: {"vector": point, "k": 3}}}, "size": 3}),
        false => {
            json!({"knn": {"field": field, "query_vector": point, "k": 3, "num_candidates": 30}})
        }
    };
    let found = case.engine.post(&format!("/{}/_search", case.name), search);
    let hits = found["hits"]["hits"].as_array().unwrap();
    let ids: Vec<&str> = hits
        .iter()
        .map(|hit| hit["_id"].as_str().unwrap())
        .collect();
    assert_eq!(
        ids,
        case.db
            .column("SELECT id FROM place ORDER BY at <-> '[7.1,0.1]' LIMIT 3")
    );

    case.run(&["verify"]).succeeds();
    case.engine.put(
        &format!("/{}/_doc/3", case.name),
        json!({"at": [3, 0.2], "near": [3, 0.2]}),
    );
    case.run(&["verify"]).exits(1);
    case.run(&["verify", "--repair"]).succeeds();
    case.expect_now(PLACES);
}

#[test]
fn vectors_are_loaded_searched_and_verified() {
    let shared = Engine::new(&shared_search_url());
    let private = shared
        .is_opensearch()
        .then(|| PrivateSearch::start_with("vectors", &[]));
    let url = private
        .as_ref()
        .map_or_else(shared_search_url, |node| node.url(0));

    let ours = places("our_vectors", &url);
    ours.nodes(nodes());
    is_searched_and_verified(&ours, "at");

    let users = places("users_vectors", &url);
    let mapping = json!({"at": {"type": "float"}, "near": field(&users)});
    users.entries([json!({"nodes": nodes(), "mapping": mapping})]);
    is_searched_and_verified(&users, "near");

    // By default the engine would give these vectors back in other digits, or not at all.
    let by_hand = places("vectors_by_hand", &url);
    let settings = if shared.is_opensearch() {
        json!({"index.knn": true})
    } else {
        json!({})
    };
    let properties = json!({"at": {"type": "float"}, "near": field(&by_hand)});
    by_hand.engine.put(
        &format!("/{}", by_hand.name),
        json!({"settings": settings, "mappings": {"properties": properties}}),
    );
    by_hand.nodes(nodes());
    by_hand.bootstrap();
    let report = by_hand.run(&["verify", "--json"]).json();
    assert_eq!(report["indices"][0]["different"]["count"], 0, "{report}");
}
