use serde_json::{Value as Json, json};

use super::{Answer, Call, Program};
use crate::transform::tests::{Compiled, compile, fields_like, scripted};
use crate::transform::{Kind, Rejection};

fn entry(keys: Json) -> Compiled {
    let sample = json!({"id": 1, "name": "", "live": true, "json": null, "lines": [{"id": 1, "tags": [""]}]});
    compile(&json!({}), &keys, fields_like(&sample))
}

fn flow(steps: Json) -> Compiled {
    entry(json!({"flow": steps}))
}

fn to(index: &str) -> Json {
    json!({"output": {"index": index}})
}

fn echo(call: &Call) -> Answer {
    Answer::Document(String::from_utf8(call.document.clone()).unwrap())
}

#[test]
fn explode_numbers_items_before_a_filter_leaves_gaps() {
    let compiled = flow(json!([{"explode": {"on": "lines", "keep": ["name"]}},
        {"explode": {"on": "tags", "keep": ["name"]}}, {"filter": "@.value != 'b'"}]));
    let lines = json!([{"tags": null}, {"tags": ["a", "b", "c"]}]);
    let made = compiled.run(&[json!({"lines": null}), json!({"name": "n", "lines": lines})]);
    let expected =
        json!({"2|2|1": {"value": "a", "name": "n"}, "2|2|3": {"value": "c", "name": "n"}});
    assert_eq!(made["shop"], expected);
    assert_eq!(compiled.flow.outputs()[0].explode_depth, 2);
}

#[test]
fn kept_fields_keep_their_mappings_beside_unknown_items() {
    let compiled = flow(
        json!([{"mapping": {"json": {"type": "nested", "properties": {"k": {"type": "ip"}}}}},
        {"explode": {"on": "json", "keep": ["id"]}}, {"filter": "@.anything"}]),
    );
    compiled.reports(&[]);
    let properties = json!({"k": {"type": "ip"}, "id": {"type": "long"}});
    assert_eq!(
        compiled.mappings(0),
        json!({"properties": properties, "date_detection": false})
    );
}

#[test]
fn explode_refuses_too_much_for_one_row() {
    let explode = |on: &str| json!({"explode": {"on": on, "keep": ["name"]}});
    let rows = [
        json!({"json": vec![json!({"in": vec![0; 60_000]}); 2]}),
        json!({"json": vec![0; 300], "name": "n".repeat(1 << 20)}),
        json!({"json": {"in": 1}}),
    ];
    let made = flow(json!([explode("json"), explode("in")])).run(&rows);
    assert_eq!(made["shop"].as_object().unwrap().len(), 3);
    assert!(
        made["shop"]["1"]
            .as_str()
            .unwrap()
            .contains("100000 documents")
    );
    assert!(made["shop"]["2"].as_str().unwrap().contains("256 MB"));
    assert_eq!(made["shop"]["3|1|1"], json!({"value": 1, "name": null}));
}

#[test]
fn a_rejection_takes_its_whole_row_from_its_own_branch_only() {
    let compiled = flow(
        json!([{"explode": {"on": "json"}}, {"split": [[{"exec": ["p"]}, to("a")], [to("b")]]}]),
    );
    let programs = scripted(|call| match call.id.as_str() {
        "1|2" => Answer::Rejected(Rejection::plain("no")),
        "2|1" => Answer::Dropped,
        _ => echo(call),
    });
    let made = compiled.indices(
        &[json!({"json": [{}, {}, {}]}), json!({"json": [{}, {}]})],
        &programs,
    );
    assert_eq!(made["a"], json!({"1": "no", "2|2": {}}));
    assert_eq!(made["b"].as_object().unwrap().len(), 5);
}

#[test]
fn shared_steps_run_once_and_unwanted_branches_never() {
    let branch = |name: &str| json!([{"exec": [name]}, to(name)]);
    let compiled = flow(
        json!([{"exec": ["b"]}, {"split": [branch("a"), [{"split": [branch("b"), branch("c")]}]]}]),
    );
    assert_eq!(compiled.flow.programs().len(), 3);
    let programs = scripted(echo);
    let produced = compiled.produce(&[json!({})], &[false, true, true], &programs);
    assert_eq!(
        Vec::from_iter(produced.iter().map(|made| made.documents.len())),
        [0, 1, 1]
    );
    assert_eq!(*programs.calls.lock().unwrap(), ["0 a 1", "0 b 1", "2 c 1"]);
}

#[test]
fn routing_is_read_before_plugins_which_keep_only_the_users_mappings() {
    let compiled = entry(json!({"plugins": ["P"], "routing": "json",
                                "flow": [{"mapping": {"name": {"type": "keyword"}}}]}));
    assert_eq!(
        compiled.flow.programs(),
        [Program::Plugins(vec!["P".into()])]
    );
    assert_eq!(compiled.flow.outputs()[0].kind, Kind::Unknown);
    assert_eq!(
        compiled.mappings(0)["properties"],
        json!({"name": {"type": "keyword"}})
    );

    let rows =
        [json!(7), json!("t"), json!(null), json!(""), json!([1])].map(|v| json!({"json": v}));
    let produced = compiled.produce(&rows, &[true], &scripted(|_| Answer::Document("{}".into())));
    let routing = produced[0]
        .documents
        .iter()
        .map(|made| made.routing.as_deref().unwrap());
    assert_eq!(Vec::from_iter(routing), ["7", "t"]);
    assert_eq!(
        Vec::from_iter(produced[0].rejected.iter().map(|(row, _)| *row)),
        [2, 3, 4]
    );
}

#[test]
fn a_document_must_end_as_an_object() {
    let made =
        flow(json!([{"shape": "$.json"}])).run(&[json!({"json": {"a": 1}}), json!({"json": 1})]);
    assert_eq!(
        made["shop"],
        json!({"1": {"a": 1}, "2": "the finished document is not an object"})
    );
    flow(json!([{"shape": "$.lines"}])).reports(&[&["Error", "must be an object"]]);
}

#[test]
fn shapes_that_multiply_are_stopped() {
    let doubled = flow(json!(vec![json!({"shape": {"a": "$", "b": "$"}}); 11]));
    doubled.reports(&[&["Error .flow[9].shape", "10000 fields"]]);
    let deepened = flow(json!(vec![json!({"shape": {"a": "$"}}); 126]));
    assert!(deepened.problems[0].to_string().contains("128 levels"));
    let copies = flow(json!([{"shape": {"all": vec!["$.name"; 300]}}]));
    let made = copies.run(&[json!({"name": "n".repeat(1 << 20)})]);
    assert!(made["shop"]["1"].as_str().unwrap().contains("256 MB"));
}

#[test]
fn a_definition_is_its_own_branch_and_nothing_else() {
    let definition = |sibling: Json| {
        let own = json!([{"mapping": {"extra": {"type": "ip"}}}, {"output": {"index": "b", "routing": "id"}}]);
        let flow = json!([{"filter": "@.id > 0"}, {"split": [sibling, own]}]);
        let compiled = entry(json!({"comment": sibling, "plugins": ["P"], "flow": flow}));
        (
            compiled.flow.outputs()[1].definition.clone(),
            compiled.mappings(1),
        )
    };
    let (first, mappings) = definition(json!([to("a")]));
    assert_eq!(first, definition(json!([{"shape": {}}, to("z")])).0);
    let again = entry(first.clone());
    again.reports(&[]);
    assert_eq!(
        again.flow.outputs()[0].definition.to_string(),
        first.to_string()
    );
    assert_eq!(again.mappings(0), mappings);
}

#[test]
fn an_entrys_keys_are_for_its_own_index() {
    let with = |flow: Json| entry(json!({"routing": "id", "flow": flow}));
    let compiled = with(json!([{"split": [[to("shop")], [to("other")]]}]));
    let routing = compiled
        .flow
        .outputs()
        .iter()
        .map(|made| made.output.routing.as_deref());
    assert_eq!(Vec::from_iter(routing), [Some("id"), None]);
    with(json!([to("other")])).reports(&[&["Warning .routing", "no output writes to"]]);
}

#[test]
fn wrong_connections_are_refused() {
    let filter = json!({"filter": "@.id > 0"});
    let branches = json!([[to("a"), filter], [filter], [], filter, [{"split": []}], [to("a")], [{"outptu": {}}]]);
    flow(json!([{"filter": "@.id > 0", "shape": {}}, 1, {"split": branches}, to("b")])).reports(&[
        &["Error .flow[0].shape", "both"],
        &["Error .flow[1]", "one key"],
        &["Error .flow[2].split[0][1]", "follow \"output\""],
        &["Error .flow[2].split[1]", "no output"],
        &["Error .flow[2].split[2]", "no output"],
        &["Error .flow[2].split[3]", "must be a list"],
        &["Error .flow[2].split[4][0].split", "no branch"],
        &["Error .flow[2].split[5][0].output", "same documents"],
        &[
            "Error .flow[2].split[6][0].outptu",
            "did you mean \"output\"",
        ],
        &["Error .flow[3]", "follow \"split\""],
    ]);
}

#[test]
fn steps_are_checked_against_the_fields_that_reach_them() {
    for (step, words) in [
        (
            json!({"filter": "@.nme == 'a'"}),
            ["Error .flow[0].filter", "did you mean \"name\""],
        ),
        (json!({"filter": "id > 1"}), ["Error", "@.price > 0"]),
        (json!({"filter": "@.live"}), ["Warning", "== true"]),
        (
            json!({"filter": "@.id == '1'"}),
            ["Warning", "always gives false"],
        ),
        (
            json!({"explode": {"on": "name"}}),
            ["Error .flow[0].explode.on", "not an array"],
        ),
        (
            json!({"explode": {"on": "lines.tags"}}),
            ["Error", "explode that array first"],
        ),
        (
            json!({"explode": {"on": "lines", "keep": ["secret"]}}),
            ["Error .flow[0].explode.keep[0]", "\"columns\""],
        ),
        (
            json!({"explode": {"on": "lines", "keep": ["id"]}}),
            ["Warning", "replaces the items' own"],
        ),
        (
            json!({"exec": "python3 a.py"}),
            ["Error .flow[0].exec", "takes a list"],
        ),
        (
            json!({"output": {"index": "a", "routing": "lines"}}),
            ["Error .flow[0].output.routing", "an array"],
        ),
        (json!({"rename": {"id": "_id"}}), ["Error", "\"row_id\""]),
        (
            json!({"rename": {"id": "name.id"}}),
            ["Error", "inside \"name\""],
        ),
        (
            json!({"rename": {"lines": {"id": "id."}}}),
            ["Error", "\"lines.id.\""],
        ),
    ] {
        flow(json!([step])).reports(&[&words]);
    }
}
