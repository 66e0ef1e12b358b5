use super::*;

fn concat(columns: Json) -> Json {
    json!({"concat": {"columns": columns, "destination": "all", "delimiter": " "}})
}

fn sample() -> Json {
    json!({"name": "", "id": 1, "tags": [""], "maker": {"town": ""}, "parts": [{"sizes": [1]}], "spec": null})
}

fn node(transform: Json) -> Compiled {
    compile(&transform, &json!({}), fields_like(&sample()))
}

fn flow(steps: Json) -> Compiled {
    compile(&json!({}), &json!({"flow": steps}), fields_like(&sample()))
}

#[test]
fn dotted_names_reach_through_children_lists_and_json() {
    let compiled = node(concat(json!([
        "tags",
        "maker.town",
        "parts.sizes",
        "spec.a.b"
    ])));
    compiled.reports(&[]);
    let made = compiled.run(&[
        json!({"tags": ["a", null, "", "b"], "maker": {"town": "Ayr"},
               "parts": [{"sizes": [1, 0]}, {"sizes": null}, {"sizes": [[2]]}],
               "spec": {"a": [{"b": false}, 7, {"c": 1}, {"b": {"d": 1}}]}}),
        json!({"tags": null, "maker": null, "parts": null, "spec": "a"}),
    ]);
    assert_eq!(made["shop"]["1"]["all"], r#"a b Ayr 1 0 2 false {"d":1}"#);
    assert_eq!(made["shop"]["2"]["all"], "");
}

#[test]
fn a_name_that_is_nearly_a_field_is_refused() {
    for (word, says) in [
        ("nmae", "did you mean \"name\""),
        ("nme", "did you mean \"name\""),
        ("ID", "did you mean \"id\""),
        ("maker.twon", "did you mean \"town\""),
        ("makr.town", "did you mean \"maker\""),
        ("name.first", "holds a string"),
        ("secret.key", "list it in \"columns\""),
    ] {
        node(concat(json!([word]))).reports(&[&["Error .concat.columns[0]", says, "literal"]]);
    }
    node(concat(json!([{"field": "other"}]))).reports(&[&["Error", "no field \"other\""]]);
}

#[test]
fn a_name_that_a_rename_has_changed_is_refused() {
    let rename = json!({"maker": "firm", "spec": {"w": "width"}});
    for (word, new) in [
        ("maker", "firm"),
        ("maker.town", "firm"),
        ("spec.w", "spec.width"),
    ] {
        let mut transform = concat(json!([word]));
        transform["rename"] = rename.clone();
        node(transform).reports(&[&["Error", &format!("write {new:?}")]]);
    }
    let keys = json!({"flow": [concat(json!(["maker"]))]});
    compile(&json!({"rename": rename}), &keys, fields_like(&sample()))
        .reports(&[&["Error", "write \"firm\""]]);
}

#[test]
fn other_words_get_a_warning_and_punctuation_none() {
    let compiled = node(concat(
        json!(["in", "Name:", "town", "a.com", " - ", "1.5", {"literal": "x"}]),
    ));
    compiled.reports(&[
        &["Warning .concat.columns[0]"],
        &["Warning .concat.columns[1]"],
        &["Warning .concat.columns[2]", "\"maker.town\""],
        &["Warning .concat.columns[3]"],
    ]);
    assert_eq!(
        compiled.run(&[json!({})])["shop"]["1"]["all"],
        "in Name: town a.com  -  1.5 x"
    );
}

#[test]
fn after_a_program_each_document_decides() {
    let columns = json!(["made.by", {"field": "extra.note"}]);
    let compiled = flow(json!([{"exec": ["cat"]}, concat(columns)]));
    compiled.reports(&[&["Warning", "{\"field\": \"made.by\"}"]]);
    let cat = scripted(|call| Answer::Document(String::from_utf8(call.document.clone()).unwrap()));
    let rows = [
        json!({"made": {"by": "me"}, "extra": {"note": "n"}}),
        json!({}),
    ];
    let made = &compiled.indices(&rows, &cat)["shop"];
    assert_eq!([&made["1"]["all"], &made["2"]["all"]], ["me n", "made.by"]);
}

#[test]
fn only_outputs_whose_documents_differ_from_the_first_release_have_an_edition() {
    for (word, editions) in [
        ("name", 0),
        ("spec", 0),
        ("a.com", 0),
        ("tags", 1),
        ("spec.a", 1),
    ] {
        assert_eq!(
            node(concat(json!([word]))).steps.editions().count(),
            editions,
            "{word}"
        );
    }
    let compiled = flow(json!([{"split": [
        [concat(json!(["name"])), {"output": {"index": "a"}}],
        [concat(json!(["maker.town"])), {"output": {"index": "b"}}]]}]));
    assert_eq!(
        [0, 1].map(|output| compiled.flow.editions(output).len()),
        [0, 1]
    );
}
