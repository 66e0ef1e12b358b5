use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::problem::{Severity, any_error};

const FULL: &str = r#"[{
  "database": "shop", "index": "books_${STAGE}", "routing": null, "plugins": ["Tidy"],
  "setting": {"big": 123456789012345678901234567890, "boost": 1.10},
  "nodes": {
    "table": "book", "where": "price > 0", "primary_key": ["id"], "relationship": {},
    "columns": ["títle", {"name": "total", "sql": "price * 2"}],
    "base_tables": ["a", {"table": "line", "key": {"id": "book_id"}}],
    "children": [
      {"table": "review", "order_by": "posted DESC", "limit": 3, "children": null,
       "relationship": {"type": "one_to_many", "variant": "object",
                        "foreign_key": {"parent": "id", "child": ["book_id"]}}},
      {"table": "review", "label": "rating", "aggregate": {"n": "count(*)"},
       "relationship": {"type": "one_to_many", "variant": "object", "foreign_key": {}}}]}
}]"#;

fn source(text: &str) -> Source {
    Source::from_bytes("schema.json", text.into()).unwrap()
}

fn parsed(source: &Source) -> (Vec<Entry>, Vec<Problem>) {
    parse(source, &|name| (name == "STAGE").then(|| "live".into()))
}

fn told(entry: Value) -> Vec<String> {
    let (_, problems) = parsed(&source(&json!([entry]).to_string()));
    let tell = |problem: &Problem| format!("{}: {problem}", problem.place.as_ref().unwrap());
    problems.iter().map(tell).collect()
}

fn rendered(text: &str) -> String {
    let source = source(text);
    source.render(&parsed(&source).1, false)
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn reads_every_key_also_as_windows_saves_it() {
    for text in [
        FULL.into(),
        format!("\u{feff}{}", FULL.replace('\n', "\r\n")),
    ] {
        let (entries, problems) = parsed(&source(&text));
        assert_eq!(problems, []);
        let Entry { output, nodes, .. } = &entries[0];
        assert_eq!(output.index, "books_live");
        assert_eq!(
            json!(output.setting).to_string(),
            r#"{"big":123456789012345678901234567890,"boost":1.10}"#
        );
        assert_eq!((&*nodes.schema, nodes.columns.len()), ("public", 2));
        assert_eq!(nodes.base_tables[1].key["id"], "book_id");
        let key = |child: &Node| child.relationship.clone().unwrap().foreign_key;
        assert_eq!(key(&nodes.children[0]).unwrap().parent, ["id"]);
        assert_eq!(key(&nodes.children[1]), None);
        assert_eq!(nodes.children[0].limit, Some(3));
        assert_eq!(nodes.children[1].place.to_string(), "[0].nodes.children[1]");
    }
}

#[test]
fn tells_all_problems_and_keeps_what_is_sound() {
    let text = r#"[{"database": "d", "indx": "i", "owner": "me", "nodes": {
        "tabel": "t", "colums": ["id"], "label": 7, "children": [
          3, {"table": "c", "relationship": {"type": "one_to_mny"}}]}}]"#;
    let (entries, problems) = parsed(&source(text));
    let found: Vec<String> = problems.iter().map(Problem::to_string).collect();
    assert_eq!(found.len(), 8, "{found:#?}");
    assert_holds(
        &found.join("\n"),
        &[
            r#"unknown key "indx"; did you mean "index"?"#,
            r#"unknown key "owner" is ignored"#,
            r#"did you mean "table"?"#,
            r#"did you mean "columns"?"#,
            r#""label" cannot be 7; write text"#,
            r#"an item of "children" cannot be 3; write an object"#,
            r#"did you mean "one_to_many"?"#,
            r#"missing key "variant"; add "variant": "object" or "scalar""#,
        ],
    );
    assert_eq!(problems[1].severity, Severity::Warning);
    let root = &entries[0].nodes;
    assert_eq!(root.columns, [Column::Named("id".into())]);
    assert_eq!(root.children[0].place.to_string(), "[0].nodes.children[1]");
}

fn graded(mut entry: Value) -> Vec<Severity> {
    entry["database"] = "shop".into();
    if entry["nodes"].is_null() {
        entry["nodes"] = json!({});
    }
    entry["nodes"]["table"] = "book".into();
    let (_, problems) = parsed(&source(&json!([entry]).to_string()));
    problems.iter().map(|problem| problem.severity).collect()
}

#[test]
fn a_variable_that_is_not_expanded_is_told() {
    let child = json!({"table": "c", "aggregate": {"n": "max(${N})"},
                       "relationship": {"type": "one_to_many", "variant": "object"}});
    for entry in [
        json!({"nodes": {"columns": [{"name": "h", "sql": "md5(a || '${PEPPER}')"}]}}),
        json!({"nodes": {"where": "tenant = '$TENANT'"}}),
        json!({"nodes": {"children": [child]}}),
        json!({"nodes": {"transform": {"shape": {"stage": "${STAGE}"}}}}),
        json!({"flow": [{"split": [[{"filter": "@.a == '${STAGE}'"}]]}]}),
    ] {
        assert_eq!(graded(entry.clone()), [Severity::Error], "{entry}");
    }
    for entry in [
        json!({"nodes": {"transform": {"replace": {"a": {"b": "${STAGE}"}}}}}),
        json!({"setting": {"default_pipeline": "${STAGE}"}}),
        json!({"flow": [{"exec": ["embed", "${KEY}"]}]}),
    ] {
        assert_eq!(graded(entry.clone()), [Severity::Warning], "{entry}");
    }
    for entry in [
        json!({"nodes": {"where": "a$BC = $TAG$XY$TAG$ || $$USD$$ || $${a}$$ || '$5' || '$' || '{A}'"}}),
        json!({"flow": [{"exec": ["sh", "-c", "embed ${KEY}"]}, {"output": {"index": "${STAGE}"}}]}),
    ] {
        assert_eq!(graded(entry.clone()), [], "{entry}");
    }
}

#[test]
fn a_key_in_the_wrong_place_is_told() {
    for entry in [
        json!({"setting": {"settings": {"number_of_shards": 1}}}),
        json!({"mappings": {"mappings": {"properties": {}}}}),
        json!({"where": "price > 0"}),
        json!({"exclude": ["notes"]}),
    ] {
        assert_eq!(graded(entry.clone()), [Severity::Error], "{entry}");
    }
    assert_eq!(
        graded(json!({"nodes": {"label": "b"}})),
        [Severity::Warning]
    );
}

#[test]
fn refuses_children_that_cannot_work() {
    let many = |more: Value| {
        let mut relationship = json!({"type": "one_to_many", "variant": "object"});
        let fields = relationship.as_object_mut().unwrap();
        fields.extend(more.as_object().unwrap().clone());
        json!({"relationship": relationship})
    };
    for (keys, expected) in [
        (json!({"relationship": null}), "needs a \"relationship\""),
        (many(json!({"through_tables": ["a", "b"]})), "at most one"),
        (
            many(json!({"foreign_key": {"parent": ["a", "b"], "child": "a"}})),
            "2 parent columns with 1",
        ),
        (
            many(json!({"foreign_key": {"parent": "a"}})),
            "missing key \"child\"",
        ),
        (
            many(json!({"note": 1})),
            "unknown key \"note\"; use one of: type",
        ),
        (json!({"limit": -1}), "a whole number from 0"),
        (json!({"limit": 1_u64 << 40}), ".limit: "),
        (
            json!({"aggregate": {"n": "count(*)"}, "limit": 1}),
            "cannot be used with",
        ),
        (
            json!({"columns": ["a\0"]}),
            ".columns[0]: \"a\\0\" holds a NUL",
        ),
        (json!({"columns": [{"name": "a"}]}), "missing key \"sql\""),
        (
            json!({"columns": ["a", {"name": "a", "sql": "1"}]}),
            "both called",
        ),
        (json!({"where": ""}), ".where: this text is empty"),
        (json!({"children": {}}), "write a list"),
    ] {
        let mut child = many(json!({}));
        child["table"] = json!("c");
        (child.as_object_mut().unwrap()).extend(keys.as_object().unwrap().clone());
        let found = told(json!({"database": "d", "nodes": {"table": "t", "children": [child]}}));
        assert_eq!(found.len(), 1, "{found:?}");
        assert_holds(&found[0], &[expected]);
    }
    let found = told(json!({"database": "d", "nodes": {"table": "t", "limit": 1}}));
    assert_holds(&found[0], &["only on a one_to_many child"]);
    assert_holds(
        &told(json!({"database": "d"}))[0],
        &["missing key \"nodes\""],
    );
}

#[test]
fn checks_the_index_name_that_is_used() {
    let long = "é".repeat(108);
    for name in ["Books", "a b", "a*", "_a", "..", "a\n", STATE_INDEX, &long] {
        let found = told(json!({"database": "d", "index": name, "nodes": {"table": "t"}}));
        assert_holds(&found[0], &["[0].index: the index name"]);
    }
    let mut entry = json!({"database": "Shop", "nodes": {"table": "t"}});
    assert_holds(
        &told(entry.clone())[0],
        &["[0].database", "add an \"index\""],
    );
    entry["flow"] = json!([{"output": {"index": "shop"}}]);
    assert_eq!(told(entry), [""; 0]);

    let mut problems = Vec::new();
    assert_eq!(
        Output::read(&json!({}), &Place::default(), &mut problems),
        None
    );
    assert!(any_error(&problems));
}

#[test]
fn expands_variables_in_entries_and_outputs_only() {
    let text = json!([{"database": "$STAGE ${STAGE}s $$STAGE $UNSET ${STAGE $1 $",
        "nodes": {"table": "$STAGE"},
        "flow": [{"split": [[{"shape": "$STAGE"}, {"output": {"index": "$STAGE"}}]]}]}]);
    let (entries, problems) = parsed(&source(&text.to_string()));
    assert_eq!(entries[0].database, "live lives $STAGE $UNSET ${STAGE $1 $");
    assert_eq!(entries[0].nodes.table, "$STAGE");
    let branch = json!([{"shape": "$STAGE"}, {"output": {"index": "live"}}]);
    assert_eq!(entries[0].flow[0]["split"][0], branch);
    assert_eq!(problems.len(), 3);
    for unexpanded in &problems[..2] {
        assert_holds(&unexpanded.message, &["$STAGE is not expanded"]);
    }
    assert_holds(&problems[2].message, &["$UNSET is not set"]);
}

#[test]
fn null_stays_where_any_json_is_allowed() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Settings {
        any: Value,
        #[serde(default)]
        list: Vec<String>,
    }
    let value = json!({"any": null, "list": null});
    let settings: Settings = read(&value, &Place::default(), &mut Vec::new()).unwrap();
    assert!(settings.any.is_null() && settings.list.is_empty());
}

#[test]
fn shows_file_line_excerpt_and_fix() {
    assert_holds(
        &rendered("[{\"database\": \"d\",\r\n \"nodes\": {\"table\": \"é\" \"columns\": []}}]"),
        &[
            "error: invalid JSON",
            "schema.json:2:2",
            "2 │  \"nodes\"",
            "add a comma",
        ],
    );
    assert_holds(
        &rendered("[{\"database\": \"d\",\n\"database\": \"e\"}]"),
        &["duplicate key \"database\"", "schema.json:2:1"],
    );
    assert_holds(
        &rendered("[\n\"a\tb\"]"),
        &["invalid JSON", "schema.json:2:3"],
    );
    assert_holds(&rendered(" "), &["schema.json is empty"]);
    assert_holds(&rendered("{}"), &["put [ and ]"]);

    let padding = "x".repeat(5000);
    let one_line = json!([{"database": padding, "index": "i",
        "nodes": {"\u{1b}\u{9b}": 1, "table": padding}}]);
    let text = rendered(&one_line.to_string());
    assert!(
        text.len() < 1000 && !text.contains(['\u{1b}', '\u{9b}']),
        "{text}"
    );
    assert_holds(&text, &["schema.json:1:5038"]);
}

#[test]
fn locates_the_nearest_enclosing_place() {
    let source = source(FULL);
    let columns = Place::default().item(0).key("nodes").key("columns");
    let location = source.locate(&columns.item(1).key("absent")).unwrap();
    assert_eq!((location.line, location.column), (6, 26));
    assert!(source.text[location.span].starts_with(r#"{"name""#));
}

#[test]
fn names_a_wrong_encoding_and_the_limits() {
    let refusal = |bytes: &[u8]| Source::from_bytes("f", bytes.into()).unwrap_err().message;
    assert_holds(&refusal(b"\xff\xfe[\0]\0"), &["UTF-16"]);
    assert_holds(&refusal(b"[\0]\0"), &["UTF-16"]);
    assert_holds(&refusal(b"[\n\"caf\xe9\"]"), &["not UTF-8 on line 2"]);
    assert_holds(&refusal(&vec![b' '; MOST_BYTES + 1]), &["4 MiB"]);
    for levels in [MOST_LEVELS + 1, 100_000] {
        let text = "[".repeat(levels) + &"]".repeat(levels);
        assert_holds(&rendered(&text), &["limit of 100 levels"]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_truncated_file_is_refused(length in 0..FULL.len()) {
        let source = source(&FULL[..FULL.floor_char_boundary(length)]);
        let (entries, problems) = parsed(&source);
        prop_assert!(entries.is_empty());
        prop_assert!(source.render(&problems, false).contains("JSON"));
    }

    #[test]
    fn a_damaged_file_gives_entries_or_errors(
        start in 0..FULL.len(),
        length in 0..12_usize,
        patch in r#"[\[\]{}",:\\$\r\n\x00é語 a-z0-9]{0,3}"#,
    ) {
        let mut text = FULL.to_owned();
        let range = FULL.floor_char_boundary(start)..FULL.floor_char_boundary(start + length);
        text.replace_range(range, &patch);
        let source = Source { name: "f".into(), text };
        let (entries, problems) = parsed(&source);
        prop_assert!(!entries.is_empty() || any_error(&problems));
        prop_assert_eq!(source.render(&problems, true).is_empty(), problems.is_empty());
    }
}
