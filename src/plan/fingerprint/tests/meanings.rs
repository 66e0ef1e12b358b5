//! Which edits leave an entry's meaning as it is.

use serde_json::{Value, json};

use super::planned;
use crate::plan::tokens::without_layout;

fn entry() -> Value {
    json!({"nodes": {"table": "item", "columns": ["id", "text", {"name": "next", "sql": "id+1"}],
        "where": "id>0 AND text<>'a b'", "children": [
        {"table": "tag", "columns": ["id", "name"], "order_by": "name DESC",
         "relationship": {"type": "one_to_many", "variant": "object"}},
        {"table": "tag", "label": "names", "columns": ["name", "id"],
         "relationship": {"type": "one_to_many", "variant": "scalar", "through_tables": ["link"]}},
        {"table": "tag", "label": "sums", "aggregate": {"low": "min(id)", "high": "max(id)"},
         "relationship": {"type": "one_to_many", "variant": "object"}},
        {"table": "shown", "columns": ["id", "name"], "primary_key": ["name"],
         "relationship": {"type": "one_to_many", "variant": "object", "foreign_key": {"parent": "id", "child": "id"}}}]}})
}

fn with(mut entry: Value, pointer: &str, value: &Value) -> Value {
    let (holder, key) = pointer.rsplit_once('/').unwrap();
    entry.pointer_mut(holder).unwrap()[key] = value.clone();
    entry
}

fn reordered(mut entry: Value) -> Value {
    for list in ["columns", "children"] {
        entry["nodes"][list].as_array_mut().unwrap().reverse();
    }
    entry
}

fn meaning(entry: Value) -> String {
    planned(entry, |_| ()).0.meanings.remove(0)
}

#[test]
#[rustfmt::skip]
fn only_an_edit_that_can_change_a_document_changes_the_meaning() {
    let next = |sql| json!(["id", "text", {"name": "next", "sql": sql}]);
    let key = |parent, child| json!({"parent": [parent], "child": [child]});
    let original = meaning(entry());
    for (pointer, value, is_same) in [
        ("/setting", json!({"number_of_replicas": 0}), true),
        ("/mapping", json!({"isbn": {"type": "keyword"}}), true),
        ("/flow", json!([{"mapping": {"isbn": {"type": "keyword"}}}]), true),
        ("/index", json!("shop"), true),
        ("/nodes/transform", json!({"mapping": {"isbn": {"type": "keyword"}}, "rename": null}), true),
        ("/nodes/schema", json!("public"), true),
        ("/nodes/primary_key", json!(["id"]), true),
        ("/nodes/base_tables", json!([]), true),
        ("/nodes/columns", next("ID + 1 -- the next"), true),
        ("/nodes/where", json!("id > 0\n  and /* any */ text <> 'a b'"), true),
        ("/nodes/children/0/label", json!("tag"), true),
        ("/nodes/children/0/columns", json!(["name", "id"]), true),
        ("/nodes/children/0/order_by", json!(" name  desc"), true),
        ("/nodes/children/0/relationship/foreign_key", key("id", "item_id"), true),
        ("/nodes/children/1/columns", json!(["name"]), true),
        ("/nodes/children/1/relationship/through_tables", json!(["public.link"]), true),
        ("/nodes/children/2/aggregate", json!({"high": "max( id )", "low": "min(id)"}), true),
        ("/nodes/children/0/required", json!(false), true),
        ("/nodes/children/0/relationship/recursive", json!(false), true),
        ("/nodes/children/1/relationship/through_tables", json!([{"table": "link", "parent": {"item_id": "id"}}]), true),
        ("/routing", json!("id"), false),
        ("/id", json!("item-{id}"), false),
        ("/nodes/children/0/required", json!(true), false),
        ("/nodes/children/1/relationship/through_tables", json!([{"table": "link", "where": "tag_id > 1"}]), false),
        ("/pipeline", json!("tidy"), false),
        ("/flow", json!([{"filter": "@.id > 1"}]), false),
        ("/nodes/transform", json!({"replace": {"text": {"a": "b"}}}), false),
        ("/nodes/columns", next("id+2"), false),
        ("/nodes/columns", json!(["id", "text"]), false),
        ("/nodes/where", json!("id>0 AND text<>'a  b'"), false),
        ("/nodes/children/0/label", json!("tags"), false),
        ("/nodes/children/0/order_by", json!("name"), false),
        ("/nodes/children/0/limit", json!(3), false),
        ("/nodes/children/0/relationship/foreign_key", key("id", "id"), false),
        ("/nodes/children/0/relationship/through_tables", json!(["link"]), false),
        ("/nodes/children/1/columns", json!(["id", "name"]), false),
        ("/nodes/children/2/aggregate", json!({"high": "min(id)", "low": "max(id)"}), false),
        ("/nodes/children/3/primary_key", json!(["id"]), false),
        // Without a key of its own, its columns settle the order of its rows.
        ("/nodes/children/3/columns", json!(["name", "id"]), false),
    ] {
        assert_eq!(meaning(with(entry(), pointer, &value)) == original, is_same, "{pointer}: {value}");
    }
}

#[test]
fn a_links_condition_counts_by_its_tokens() {
    let link = |sql| {
        let links = json!([{"table": "link", "where": sql}]);
        meaning(with(
            entry(),
            "/nodes/children/1/relationship/through_tables",
            &links,
        ))
    };
    assert_eq!(link("tag_id>1"), link("TAG_ID > 1"));
    assert_ne!(link("tag_id>1"), link("tag_id>2"));
}

#[test]
#[rustfmt::skip]
fn the_order_of_fields_counts_where_a_step_can_see_it() {
    let concat = |name| json!([{"concat": {"columns": [name], "destination": "line"}}]);
    let parse = |on: Value| json!({"parse": {"on": on, "format": "json"}});
    for (pointer, value, counts) in [
        ("/flow", json!([{"filter": "@.id > 1"}, {"rename": {"id": "key"}}, {"explode": {"on": "tag"}}]), false),
        ("/flow", concat("tag.name"), false),
        ("/flow", json!([{"shape": {"names": "$.tag[*].name", "sums": "$.sums"}}]), false),
        ("/nodes/transform", parse(json!("text")), false),
        ("/flow", concat("sums"), true),
        ("/flow", json!([{"shape": {"all": "$.*"}}]), true),
        ("/flow", json!([{"shape": {"names": "$..name"}}]), true),
        ("/flow", json!([{"exec": ["cat"]}]), true),
        ("/plugins", json!(["Tidy"]), true),
        ("/pipeline", json!("tidy"), true),
        ("/nodes/transform", parse(json!(2)), true),
        ("/nodes/transform", parse(json!("sums")), true),
    ] {
        let entry = with(entry(), pointer, &value);
        assert_eq!(meaning(reordered(entry.clone())) != meaning(entry), counts, "{value}");
    }
}

#[test]
#[rustfmt::skip]
fn a_step_means_the_same_with_its_defaults_but_not_in_another_order() {
    let join = |columns, delimiter: Value| json!({"columns": columns, "destination": "line", "delimiter": delimiter});
    let (plain, parse) = (join(["id", "text"], Value::Null), json!({"on": "text", "format": "csv"}));
    for (name, one, other, is_same) in [
        ("concat", &plain, json!([join(["id", "text"], json!(""))]), true),
        ("parse", &parse, json!({"on": "text", "format": "csv", "destination": "text", "on_error": "reject"}), true),
        ("explode", &json!({"on": "tag"}), json!({"on": "tag", "keep": []}), true),
        ("concat", &plain, join(["id", "text"], json!(" ")), false),
        ("concat", &plain, join(["text", "id"], Value::Null), false),
        ("parse", &parse, json!({"on": "text", "format": "csv", "on_error": "null"}), false),
        ("replace", &json!({"text": {"a": "b", "b": "c"}}), json!({"text": {"b": "c", "a": "b"}}), false),
        ("shape", &json!({"a": 1, "b": 2}), json!({"b": 2, "a": 1}), false),
    ] {
        let of = |options: &Value| meaning(with(entry(), "/flow", &json!([{name: options}])));
        assert_eq!(of(one) == of(&other), is_same, "{other}");
    }
}

#[test]
fn the_mapping_of_json_counts_only_if_it_takes_the_json_whole() {
    let of = |mapping| meaning(json!({"nodes": {"table": "loose"}, "mapping": mapping}));
    assert_eq!(of(json!({})), of(json!({"jsonb.size": {"type": "text"}})));
    assert_ne!(of(json!({})), of(json!({"jsonb": {"type": "text"}})));
}

#[test]
fn a_key_that_it_does_not_know_counts() {
    for pointer in [
        "/nodes/novel",
        "/nodes/columns/2/novel",
        "/nodes/children/0/novel",
        "/nodes/children/0/relationship/novel",
        "/nodes/children/3/relationship/foreign_key/novel",
    ] {
        let [one, other] = [json!([]), json!(null)].map(|value| {
            let (plan, _) = planned(entry(), |read| {
                read.definition = with(entry(), pointer, &value);
            });
            plan.meanings[0].clone()
        });
        assert!(one != other && one != meaning(entry()), "{pointer}");
    }
}

#[test]
fn spacing_in_sql_counts_only_where_the_server_reads_it() {
    for (one, other, is_same) in [
        ("a>=-1.5", "A >= - 1.5", true),
        ("f(a,b)::text||'x'", "f ( a, b ) :: text || 'x' -- y", true),
        ("a/* b /* c */ */+d", "a + d", true),
        ("a @- b", "a @ - b", false),
        ("a || -b", "a ||- b", false),
        ("a - -b", "a --b", false),
        ("\"a b\"", "\"a  b\"", false),
        ("\"A\"", "\"a\"", false),
        ("'-- a'", "'-- b'", false),
        ("$x$ a $x$", "$x$a$x$", false),
        ("$€$ a $€$", "$€$a $€$", false),
        ("u&'a'", "u & 'a'", false),
        ("b'1'", "b '1'", false),
        ("E'a'\n'\\' b \\''", "E'a'\n'\\'  b \\''", false),
        ("a + \u{a0}b", "a + b", false),
    ] {
        assert_eq!(
            without_layout(one) == without_layout(other),
            is_same,
            "{one}"
        );
    }
}
