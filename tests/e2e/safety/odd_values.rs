use serde_json::{Value, json};

use crate::support::*;

/// Each row's `data` is written, and `kept` is what its document should hold if that differs.
const KEPT: &str = "SELECT id, jsonb_build_object('data', coalesce(kept, data)) FROM thing";

fn things(label: &str, mut entry: Value) -> Case {
    let case = Case::new(label);
    case.sql("CREATE TABLE thing (id int PRIMARY KEY, data jsonb, kept jsonb)");
    entry["nodes"] = json!({"table": "thing", "columns": ["data"]});
    case.entries([entry]);
    case
}

fn listed(list: &Value) -> Vec<u32> {
    let examples = list["examples"].as_array().unwrap().iter();
    let mut ids: Vec<u32> = examples
        .map(|one| one["id"].as_str().unwrap().parse().unwrap())
        .collect();
    ids.sort_unstable();
    ids
}

#[test]
fn a_value_of_another_kind_costs_only_itself() {
    let case = things("mixed_kinds", json!({}));
    case.sql(r#"INSERT INTO thing VALUES (1, '{"ok": true, "site": {"row": 2}, "name": "x", "size": 42}')"#);
    case.bootstrap();
    case.sql(
        r#"INSERT INTO thing VALUES
        (2, '{"ok": 1, "site": "roof", "name": {"first": "y"}, "size": 1}', '{"size": 1}'),
        (3, '{"ok": [true, 7, false], "name.x": 1, "site.row": 3}', '{"ok": [true, false], "site.row": 3}'),
        (4, '{"": 1, "a..b": 2, " ": {"c": 3}, ".": 4, "fine": 5}', '{"fine": 5}'),
        (5, '{"mixed": [1, "a", {"b": 2}]}', '{"mixed": [1, "a"]}'),
        (6, '{"size": "XL"}', NULL),
        (7, '{"list": ["a", 1, true], "pair": [2.5, "b"]}', NULL)"#,
    );
    let proxy = case.proxy_engine();
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(KEPT);
    let status = case.status();
    assert_eq!(status["rejected"]["count"], 0);
    assert_eq!(listed(&status["odd_values"]["left_out"]), [2, 3, 4, 5]);
    assert!(
        listed(&status["odd_values"]["unsearchable"]).contains(&6),
        "{status}"
    );
    case.run(&["status"]).says("data.site").says("data.size");
    case.run(&["verify"])
        .succeeds()
        .says("4 listed as lacking a value");

    proxy.take_requests();
    case.run(&["run", "--once"]).succeeds();
    assert!(!proxy.take_requests().iter().any(Request::is_bulk));
    case.engine.put(
        &format!("/{}/_doc/2", case.generation()),
        json!({"data": {"size": 2}}),
    );
    case.run(&["verify"]).exits(1).says("1 different");
    case.sql("UPDATE thing SET data = kept WHERE kept IS NOT NULL");
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(KEPT);
    assert_eq!(case.status()["odd_values"]["left_out"]["count"], 0);
}

#[test]
fn a_load_of_numbers_beside_words_loses_nothing() {
    let case = things("sizes", json!({}));
    case.sql(
        "INSERT INTO thing SELECT n, jsonb_build_object('size' || n / 100,
             CASE WHEN n % 2 = 0 THEN to_jsonb(n) ELSE '\"XL\"' END) FROM generate_series(1, 2000) n",
    );
    case.bootstrap();
    case.expect_now(KEPT);
}

#[test]
fn keys_past_the_field_limit_return_when_it_is_raised() {
    let case = things(
        "many_keys",
        json!({"setting": {"mapping.total_fields.limit": 20}}),
    );
    case.sql("INSERT INTO thing SELECT n, jsonb_build_object('k' || n, n, 't' || n, 'x') FROM generate_series(1, 60) n");
    case.bootstrap();
    assert_eq!(case.engine.count(&case.name), Ok(60));
    case.run(&["verify"]).succeeds().says("lacking a value");
    let settings = format!("/{}/_settings", case.name);
    case.engine
        .put(&settings, json!({"index.mapping.total_fields.limit": 500}));
    case.run(&["verify"]).exits(1);
    case.run(&["verify", "--repair"]).succeeds();
    case.expect_now(KEPT);
    assert_eq!(case.status()["odd_values"]["left_out"]["count"], 0);
}

#[test]
fn what_the_user_mapped_still_rejects_the_document() {
    let data = json!({"properties": {"ok": {"type": "boolean"}, "fixed": {"type": "object", "dynamic": "strict"}}});
    let case = things("user_mapped", json!({"mapping": {"data": data}}));
    case.sql(r#"INSERT INTO thing VALUES (1, '{"ok": true}'), (2, '{"ok": 1}'), (3, '{"fixed": {"new": 1}}')"#);
    case.bootstrap();
    assert_eq!(listed(&case.status()["rejected"]), [2, 3]);
    case.run(&["verify"]).succeeds();

    let looser = json!({"properties": {"data": {"properties": {"fixed": {"type": "object", "dynamic": true}}}}});
    case.engine.put(&format!("/{}/_mapping", case.name), looser);
    let report = case.run(&["verify", "--json"]).exits(1).json();
    assert_eq!(report["indices"][0]["missing"]["examples"], json!(["3"]));
    case.expect_now(&format!("{KEPT} WHERE id = 1"));
}

#[test]
fn a_path_past_the_depth_limit_is_never_sent() {
    let strict = json!({"setting": {"mapping.ignore_malformed": false}});
    for (label, entry, rows) in [
        ("deep", json!({}), "true"),
        ("deep_strict", strict, "id = 1"),
    ] {
        let case = things(label, entry);
        case.sql(
            r#"INSERT INTO thing VALUES
            (1, jsonb_build_object(repeat('b.', 18) || 'b', 1), NULL),
            (2, jsonb_build_object(repeat('a.', 3000) || 'a', 1, 'n', 2), '{"n": 2}'),
            (3, (repeat('{"c":', 2000) || '1' || repeat('}', 2000))::jsonb, (repeat('{"c":', 18) || '{}' || repeat('}', 18))::jsonb)"#,
        );
        let proxy = case.proxy_engine();
        let deep = proxy.refuse(400, |request| {
            request.is_bulk() && request.mentions(&"a.".repeat(30))
        });
        case.bootstrap();
        case.expect_now(&format!("{KEPT} WHERE {rows}"));
        case.run(&["verify"]).succeeds();
        assert_eq!(deep.hits(), 0);
    }
}

#[test]
fn a_document_that_always_trips_the_engines_parser_is_rejected() {
    let case = things("parser_bug", json!({}));
    case.sql("INSERT INTO thing VALUES (1, '{}'), (2, '{}')");
    let proxy = case.proxy_engine();
    let _rule = proxy.intercept(Request::is_bulk, |request| {
        let is_second = |item: &BulkItem| item.id == "2" && item.operation == "index";
        request.fail_items(500, "array_index_out_of_bounds_exception", is_second)
    });
    case.bootstrap();
    assert_eq!(listed(&case.status()["rejected"]), [2]);
}
