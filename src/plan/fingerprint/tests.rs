//! Hashes that users' indices are stored under. A test that fails here means that an upgrade would
//! rebuild them, so change a hash only if their documents or mappings change too.

mod meanings;

use super::*;
use crate::plan::catalog::{Questions, Relation, Type};
use crate::problem::Place;
use crate::schema::Entry;

const PLAIN_TYPES: [&str; 19] = [
    "bool",
    "int2",
    "int4",
    "int8",
    "float4",
    "float8",
    "numeric",
    "text",
    "citext",
    "bpchar",
    "inet",
    "date",
    "timestamp",
    "timestamptz",
    "bytea",
    "vector",
    "geometry",
    "uuid",
    "jsonb",
];
const ODD_NAME: &str = "it's \"é\" e\u{301}\\\t\u{7f}\u{a0}\u{200b}名";

fn type_oid(name: &str) -> Oid {
    let mut names = PLAIN_TYPES.iter().chain(&["_int4", "pair", "mood"]);
    names.position(|known| *known == name).unwrap() as Oid + 1
}

fn type_named(name: &str) -> Type {
    let pair = [("a", type_oid("int4")), ("b\"", type_oid("_int4"))];
    serde_json::from_value(json!({
        "oid": type_oid(name), "schema": "pg_catalog", "name": name, "cast": name, "casts_to_json": false,
        "element": (name == "_int4").then(|| type_oid("int4")),
        "attributes": (name == "pair").then_some(pair),
        "labels": (name == "mood").then_some([(7, "glad"), (8, ODD_NAME)]),
    }))
    .unwrap()
}

/// A column is named after its type, unless it is written as `name:type`.
fn table(oid: Oid, name: &str, columns: &[&str], key: &[&str], more: Value) -> Relation {
    let columns = columns.iter().zip(1..).map(|(column, number)| {
        let (name, of_type) = column.split_once(':').unwrap_or((column, column));
        json!({"name": name, "number": number, "type_oid": type_oid(of_type), "generated": "",
               "modifier": if name == "sized" { 3 } else { -1 }, "revision": format!("9{number}"),
               "declared": if name == "spot" { "geometry(Point,4326)" } else { of_type }})
    });
    let index = json!({"name": "key", "columns": key, "primary": true, "unique": true,
                       "deferrable": false, "replica_identity": false, "inverted": false});
    let mut relation = json!({
        "oid": oid, "schema": "public", "name": name, "kind": "r", "columns": Value::from_iter(columns),
        "foreign_keys": [], "indexes": Value::from_iter((!key.is_empty()).then_some(index)),
        "identity": "d", "unlogged": false, "populated": true, "owned": true, "maintainable": true,
        "readable": true, "rows_hidden": false, "children": [], "sources": [], "publications": [],
    });
    (relation.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    serde_json::from_value(relation).unwrap()
}

fn catalog() -> Catalog {
    let published = |entry: Option<Oid>| {
        json!([{"publication": "ours", "entry": entry, "publishes_updates": true,
                "column_list": false, "row_filter": false, "generated_columns": false}])
    };
    let refers =
        |column, oid| json!({"columns": [column], "references": oid, "referenced": ["id"]});
    let odd = format!("{ODD_NAME}:text");
    let others = [
        "id:int4",
        "_int4",
        "pair",
        "sized:vector",
        "spot:geometry",
        &odd,
    ];
    let columns = [&PLAIN_TYPES[..17], &others].concat();
    let key = [
        "text", "int2", "int4", "int8", "bool", "bpchar", "inet", "citext", "date",
    ];
    let links = json!([refers("item_id", 101), refers("tag_id", 103)]);
    let view = json!({"kind": "v", "sources": [103], "query_tree": "({QUERY :alias \"a\\ b\"})"});
    let relations = [
        table(
            101,
            "item",
            &columns,
            &["id"],
            json!({"publications": published(Some(55))}),
        ),
        table(
            102,
            "keyed",
            &key,
            &key,
            json!({"publications": published(None), "partition_file": 77}),
        ),
        table(
            103,
            "tag",
            &["id:int4", "name:text", "item_id:int4"],
            &["id"],
            json!({"foreign_keys": [refers("item_id", 101)]}),
        ),
        table(
            104,
            "link",
            &["item_id:int4", "tag_id:int4"],
            &[],
            json!({"foreign_keys": links}),
        ),
        table(105, "shown", &["id:int4", "name:text"], &[], view),
        table(
            106,
            "exact",
            &["uuid", "mood", "id:int4"],
            &["uuid"],
            json!({}),
        ),
        table(107, "loose", &["id:int4", "jsonb"], &["id"], json!({})),
    ];
    let types = PLAIN_TYPES.iter().chain(&["_int4", "pair", "mood"]);
    Catalog {
        relations: relations.map(|relation| (relation.oid, relation)).into(),
        types: types
            .map(|name| (type_oid(name), type_named(name)))
            .collect(),
        ..Catalog::default()
    }
}

fn planned(mut definition: Value, edit: impl Fn(&mut Entry)) -> (Plan, Catalog) {
    definition["database"] = "shop".into();
    let (mut catalog, mut problems) = (catalog(), Vec::new());
    let mut entry = Entry::read(&definition, &Place::default(), &mut problems).unwrap();
    edit(&mut entry);
    let mut questions = Questions::default();
    while Plan::resolve(&entry, &catalog, &mut questions, &mut problems).is_none() {
        assert!(!questions.is_empty(), "{problems:#?}");
        let called = std::mem::take(&mut questions.functions).into_iter();
        (catalog.functions).extend(called.map(|name| (name, Vec::new())));
        let asked = std::mem::take(&mut questions.statements).into_iter();
        (catalog.statements).extend(asked.map(|statement| (statement, Ok(vec![type_oid("int4")]))));
    }
    let plan = Plan::resolve(&entry, &catalog, &mut questions, &mut problems).unwrap();
    (plan, catalog)
}

/// The entry's fingerprints, and then its revision.
fn hashes(definition: Value) -> Vec<String> {
    let (plan, catalog) = planned(definition, |_| ());
    let revision = plan.revision(&catalog, "ours", &BTreeSet::new());
    [plan.fingerprints, vec![revision]].concat()
}

#[track_caller]
fn pinned(definition: Value, expected: &[&str]) {
    assert_eq!(hashes(definition), expected);
}

#[test]
fn column_types_keep_their_hashes() {
    pinned(
        json!({"nodes": {"table": "item"}}),
        &[
            "982a69f7186674bb520e9fab44df1dc0",
            "862f9f017ca555799a2b3987344758df",
        ],
    );
}

#[test]
fn key_types_keep_their_hashes() {
    pinned(
        json!({"nodes": {"table": "keyed", "columns": ["text"]}}),
        &[
            "3cc651dedbae628ac0afa5bdb21f1bd1",
            "52f06c9d2e7f74cf041c6cc5b8cf2d04",
        ],
    );
}

#[test]
fn views_keep_their_hashes() {
    pinned(
        json!({"nodes": {"table": "shown", "primary_key": ["name", "id"]}}),
        &[
            "5d51875cdc6997a79ffa8190afd58764",
            "3855eebaf70065b814740ba99b20f791",
        ],
    );
}

#[test]
fn joins_links_and_flows_keep_their_hashes() {
    let nodes = json!({"table": "item", "columns": ["id", "text"], "where": "id > 0",
        "transform": {"replace": {"text": {"b": "c", "a": "b"}}, "rename": {"text": "title"},
                      "concat": {"columns": ["title", "-", "id", "example.com"], "destination": "line"},
                      "mapping": {"title": {"type": "keyword"}}},
        "children": [
            {"table": "tag", "relationship": {"type": "one_to_many", "variant": "object"}},
            {"table": "tag", "label": "names", "columns": ["name"],
             "relationship": {"type": "one_to_many", "variant": "scalar", "through_tables": ["link"]}}]});
    let flow = json!([{"filter": "@.id > 1"}, {"split": [
        [{"output": {"index": "items", "routing": "id", "setting": {"number_of_shards": 2}}}],
        [{"explode": {"on": "tag"}}, {"output": {"index": "tags"}}]]}]);
    pinned(
        json!({"nodes": nodes, "flow": flow}),
        &[
            "6062c6f304d3ecc3f2f15963757f968c",
            "281c864f9182a3a055d094f8014d3b9c",
            "1fb690a5964877ad6b65380e3f45b094",
        ],
    );
}

#[test]
fn uuids_and_enums_keep_their_hashes() {
    pinned(
        json!({"nodes": {"table": "exact", "columns": ["id"]}}),
        &[
            "dbd6feb7fe5618168b0f71e33b34330a",
            "91763095df1f1b5d7ffa8b0abc67f135",
        ],
    );
    pinned(
        json!({"nodes": {"table": "exact"}}),
        &[
            "afbefe03d2956436f3582c145ba054d1",
            "47a3f2d97429fb87c6cad57214b12367",
        ],
    );
}

#[test]
fn json_and_programs_keep_their_hashes() {
    pinned(
        json!({"nodes": {"table": "loose"}}),
        &[
            "8848f9dab9f90e26fb5b106565f67ac7",
            "2418e3e857b6af1b0e3ca2efcbd7605f",
        ],
    );
    let flow = json!([{"exec": ["cat"]}, {"concat": {"columns": ["id"], "destination": "copy"}}]);
    pinned(
        json!({"nodes": {"table": "tag"}, "flow": flow}),
        &[
            "316958823ee12871d8d9eb925d96e1c8",
            "6a8c207bf5e395c0d081b61787e0bc21",
        ],
    );
}

#[test]
fn only_an_order_with_a_meaning_changes_a_definition() {
    let of = |text: &str| definition_hash(&serde_json::from_str(text).unwrap());
    assert_eq!(
        of(r#"{"a": 1, "b": {"c": 2, "d": 3}}"#),
        of(r#"{"b": {"d": 3, "c": 2}, "a": 1}"#)
    );
    assert_ne!(
        of(r#"{"replace": {"f": {"a": "b", "b": "c"}}}"#),
        of(r#"{"replace": {"f": {"b": "c", "a": "b"}}}"#)
    );
}
