use serde_json::json;

use crate::support::library::{self, BOOKS};
use crate::support::*;

#[test]
fn output_that_varies_is_no_match_and_hides_no_missing_document() {
    let case = library::case("varying", 12);
    let script = "import json, random, sys\nfor line in sys.stdin:\n  print(json.dumps({**json.loads(line)['doc'], 'luck': random.random()}))";
    case.write("luck.py", script);
    case.entries([json!({"flow": [{"exec": ["python3", "luck.py"]}], "nodes": library::titles()})]);
    case.bootstrap();
    let daemon = case.daemon();
    case.run(&["verify"])
        .exits(1)
        .says("12 could not be compared")
        .never_says("matches");
    case.engine
        .delete(&format!("/{}/_doc/3", case.generation()));
    let report = case.run(&["verify", "--json"]).exits(1).json();
    assert_eq!(report["indices"][0]["missing"]["examples"], json!(["3"]));
    assert_eq!(report["indices"][0]["uncompared"]["count"], 11);
    daemon.stop();
}

#[test]
fn contents_that_were_not_compared_are_not_said_to_match() {
    let case = library::case("partial_source", 3);
    case.entries([
        json!({"mappings": {"_source": {"excludes": ["title"]}}, "nodes": library::titles()}),
    ]);
    case.bootstrap();
    case.run(&["verify"])
        .succeeds()
        .says("contents were not compared")
        .never_says("matches");
}

#[test]
fn an_index_built_from_another_definition_does_not_pass() {
    let case = library::case("other_definition", 3);
    case.nodes(library::titles());
    case.bootstrap();
    case.entries([json!({"mapping": {"title": {"type": "keyword"}}, "nodes": library::titles()})]);
    case.run(&["verify"])
        .exits(1)
        .says("another definition")
        .never_says("matches");
}

#[test]
fn a_swap_during_the_comparison_starts_it_over() {
    let case = library::case("swapped_under", 12);
    case.bootstrap();
    let (old, proxy) = (case.generation(), case.proxy_engine());
    let listing = format!("/{old}/_search");
    let gate = proxy.hold(Point::BeforeEngine, move |request| {
        request.path.starts_with(&listing)
    });
    let verify = case.start(&["verify", "--repair"]);
    gate.wait();
    case.bootstrap();
    assert_ne!(case.generation(), old);
    gate.deliver();
    verify.wait().succeeds().says("matches");
}

#[test]
fn an_overwrite_of_a_hand_edit_that_is_delayed_does_not_undo_a_later_write() {
    let case = library::case("late_overwrite", 3);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);
    let place = format!(
        "/{}/_doc/1?version_type=external&version={}",
        case.generation(),
        1_u64 << 62
    );
    case.engine.put(&place, json!({"title": "by hand"}));
    proxy.take_requests();
    for title in ["earlier", "later"] {
        case.sql(&format!("UPDATE book SET title = '{title}' WHERE id = 1"));
        case.expect(BOOKS);
    }
    let mut delayed = proxy.take_requests();
    delayed.retain(|request| request.is_bulk() && request.mentions("earlier"));
    assert!(delayed.len() > 1);
    delayed.iter().for_each(|request| drop(request.forward()));
    case.engine.refresh(&case.name).unwrap();
    case.expect_now(BOOKS);
    daemon.stop();
}
