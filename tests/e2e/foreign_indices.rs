//! We delete only what we made.

use serde_json::json;

use crate::support::library::{self, TITLES};
use crate::support::*;

const HAND_MADE: &str = r#"SELECT 'hand-made', '{"title": "theirs"}'::jsonb"#;

/// Makes an index as another tool would: its own mapping, older copies of the books, and a document of its own.
fn make_by_hand(case: &Case, index: &str) {
    let mappings = json!({"properties": {"title": {"type": "keyword"}}});
    case.engine
        .put(&format!("/{index}"), json!({"mappings": mappings}));
    for id in 1..=12 {
        case.engine
            .put(&format!("/{index}/_doc/{id}"), json!({"title": "old"}));
    }
    case.engine.put(
        &format!("/{index}/_doc/hand-made?refresh=true"),
        json!({"title": "theirs"}),
    );
}

fn is_written_in_place(case: &Case, real_index: &str) {
    let with_theirs = format!("SELECT id::text, d FROM ({TITLES}) t (id, d) UNION ALL {HAND_MADE}");
    case.nodes(library::titles());
    let daemon = case.daemon();
    case.expect(&with_theirs);
    library::change_everything(case);
    case.expect(&with_theirs);
    daemon.stop();

    case.drop_slot();
    case.sql("UPDATE book SET title = 'after the gap'");
    case.bootstrap();
    case.expect_now(&with_theirs);

    case.sql("TRUNCATE book CASCADE");
    case.run(&["run", "--once"]).succeeds();
    case.run(&["teardown"]).succeeds();
    case.engine.get(&format!("/{real_index}/_doc/hand-made"));
    assert_eq!(
        case.engine.indices(&format!("{}*", case.name)),
        [real_index]
    );
    assert_eq!(
        case.engine.mappings(real_index)["properties"]["title"],
        json!({"type": "keyword"})
    );
}

#[test]
fn an_index_that_we_did_not_make_is_written_in_place_and_never_swept() {
    let case = library::case("foreign", 12);
    make_by_hand(&case, &case.name);
    is_written_in_place(&case, &case.name);
}

#[test]
fn so_is_an_index_behind_an_alias_that_we_did_not_make() {
    let case = library::case("foreign_alias", 12);
    let real_index = format!("{}-v1", case.name);
    make_by_hand(&case, &real_index);
    case.engine
        .put(&format!("/{real_index}/_alias/{}", case.name), json!({}));
    is_written_in_place(&case, &real_index);
}

#[test]
fn take_over_replaces_it_without_a_gap() {
    for beside_a_daemon in [false, true] {
        let case = library::case("take_over", 12);
        case.nodes(library::titles());
        make_by_hand(&case, &case.name);
        let searcher = library::searcher(&case, 12);
        let daemon = beside_a_daemon.then(|| case.daemon());
        case.run(&["bootstrap", "--take-over"]).succeeds();
        searcher.finish();
        case.expect_now(TITLES);
        assert_ne!(case.generation(), case.name);

        let daemon = daemon.unwrap_or_else(|| case.daemon());
        library::change_everything(&case);
        case.expect(TITLES);
        daemon.stop();
    }
}

#[test]
fn indices_that_only_look_like_ours_survive_a_rebuild() {
    let case = library::case("lookalikes", 12);
    case.bootstrap();
    let generation = case.generation();
    let last_digit = if generation.ends_with('0') { '1' } else { '0' };
    let lookalikes = [
        format!("{}-backup", case.name),
        format!("{}{last_digit}", &generation[..generation.len() - 1]),
    ];
    // A backup made by cloning or restoring has our mappings, with whatever we noted in them.
    case.engine.put(
        &format!("/{}", lookalikes[0]),
        json!({"mappings": case.engine.mappings(&generation)}),
    );
    case.engine.put(&format!("/{}", lookalikes[1]), json!({}));

    case.bootstrap();
    case.run(&["teardown"]).succeeds();
    case.expect_now(library::BOOKS);
    for lookalike in lookalikes {
        assert_eq!(case.engine.indices(&lookalike), [lookalike]);
    }
}

#[test]
fn what_we_wrote_into_it_goes_even_when_the_stream_names_no_row() {
    let case = library::case("foreign_view", 12);
    make_by_hand(&case, &case.name);
    case.sql("CREATE MATERIALIZED VIEW card AS SELECT id, title FROM book");
    case.nodes(json!({"table": "card", "primary_key": ["id"], "columns": ["title"]}));
    let with_theirs = format!(
        "SELECT id::text, jsonb_build_object('title', title) FROM book UNION ALL {HAND_MADE}"
    );
    let daemon = case.daemon();
    case.expect(&with_theirs);
    case.sql("TRUNCATE book CASCADE");
    case.expect(&with_theirs);
    daemon.stop();
}

#[test]
fn another_id_removes_the_old_documents_but_for_those_of_another_entry() {
    let case = Case::new("new_ids");
    case.sql(
        "CREATE TABLE cat (id int PRIMARY KEY); INSERT INTO cat VALUES (1), (2), (3);
         CREATE TABLE dog (id int PRIMARY KEY); INSERT INTO dog VALUES (3), (4)",
    );
    case.engine.put(&format!("/{}", case.name), json!({}));
    let [mut cat, dog] = ["cat", "dog"].map(|table| json!({"nodes": {"table": table}}));
    case.entries([cat.clone(), dog.clone()]);
    case.run(&["run", "--once"]).succeeds();
    for prefix in ["cat-", "c"] {
        cat["id"] = format!("{prefix}{{id}}").into();
        case.entries([cat.clone(), dog.clone()]);
        case.run(&["run", "--once"]).succeeds();
        case.expect_now(&format!(
            "SELECT '{prefix}' || id, to_jsonb(cat) FROM cat UNION ALL SELECT id::text, to_jsonb(dog) FROM dog"
        ));
        case.run(&["verify"]).succeeds();
    }
    case.run(&["preview", "--id", "c2"]).succeeds();
}

#[test]
fn two_outputs_of_one_table_are_refused_in_it() {
    let case = library::case("foreign_twice", 4);
    make_by_hand(&case, &case.name);
    case.entries(
        ["id < 3", "id >= 3"].map(
            |filter| json!({"nodes": {"table": "book", "columns": ["title"], "where": filter}}),
        ),
    );
    case.run(&["bootstrap"]).fails().says("--take-over");
    case.run(&["bootstrap", "--take-over"]).succeeds();
    case.expect_now("SELECT id, jsonb_build_object('title', title) FROM book");
}

#[test]
fn a_repair_keeps_what_another_database_wrote_into_it() {
    let (case, other) = (Case::new("foreign_union"), Case::new("foreign_partner"));
    case.engine.put(&format!("/{}", case.name), json!({}));
    for (side, id) in [(&case, 1), (&other, 2)] {
        side.sql(&format!(
            "CREATE TABLE pet (id int PRIMARY KEY); INSERT INTO pet VALUES ({id})"
        ));
    }
    case.entries(
        [&case, &other].map(
            |side| json!({"database": side.name, "index": case.name, "nodes": {"table": "pet"}}),
        ),
    );
    case.bootstrap();
    case.engine.delete(&format!("/{}/_doc/1", case.name));
    case.run(&["verify", "--repair"]).succeeds();
    case.expect_now("SELECT id, jsonb_build_object('id', id) FROM generate_series(1, 2) id");
}
