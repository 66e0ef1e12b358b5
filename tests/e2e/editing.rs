//! schema.json is edited, or `bootstrap` is run, while the index is in use.

use serde_json::{Value, json};

use crate::support::library::{self, AUTHORS, BOOKS, TITLES};
use crate::support::*;

fn define(case: &Case, books: Value) {
    case.entries([json!({"nodes": books}), library::authors(case)]);
}

/// Edits the books' definition under writes and searches; `reload` makes the daemon see the edit.
fn only_the_edited_index_is_rebuilt(
    label: &str,
    arguments: &[&str],
    reload: impl Fn(&Case, Daemon) -> Daemon,
) {
    let case = library::case(label, 300);
    define(&case, library::nodes());
    case.bootstrap();
    let authors = case.named("authors");
    let untouched = case.engine.generation(&authors);
    let mut daemon = case.start(arguments);
    daemon.wait_for("following");
    let searcher = library::searcher(&case, 300);
    for (nodes, documents) in [(library::titles(), TITLES), (library::nodes(), BOOKS)] {
        let before = case.generation();
        let writer = library::writer(&case, 300);
        define(&case, nodes);
        daemon = reload(&case, daemon);
        wait_until("the alias is swapped", || case.generation() != before);
        writer.finish();
        case.expect(documents);
    }
    searcher.finish();
    case.expect_in(&authors, AUTHORS);
    assert_eq!(case.engine.generation(&authors), untouched);
    case.wait_for_index_count(2);
    daemon.stop();
}

#[test]
fn an_edit_applies_after_a_restart() {
    only_the_edited_index_is_rebuilt("restart", &["run"], |case, daemon| {
        daemon.stop();
        case.daemon()
    });
}

#[test]
fn an_edit_applies_after_sighup() {
    only_the_edited_index_is_rebuilt("sighup", &["run"], |_, daemon| {
        daemon.signal("HUP");
        daemon
    });
}

#[test]
fn an_edit_applies_when_saved_under_watch() {
    only_the_edited_index_is_rebuilt("watch", &["run", "--watch"], |_, daemon| daemon);
}

#[test]
fn a_broken_edit_leaves_the_running_definition_in_place() {
    let case = library::case("broken", 12);
    let daemon = case.start(&["run", "--watch"]);
    case.expect(BOOKS);
    let generation = case.generation();
    let entry = |entry: Value| json!([entry]).to_string();
    for (text, cause) in [
        (r#"[{"database": "#.to_owned(), "schema.json"),
        (
            entry(json!({"database": case.name, "nodes": {"table": "boko"}})),
            "boko",
        ),
        (
            entry(
                json!({"database": case.name, "nodes": library::titles(), "mapping": {"title": {"type": "txet"}}}),
            ),
            "txet",
        ),
    ] {
        daemon.forget_log();
        case.write("schema.json", text);
        daemon.wait_for(cause);
        library::change_everything(&case);
        case.expect(BOOKS);
        assert_eq!(case.generation(), generation);
    }

    // Editors save by renaming a new file over the old one.
    let saved = case.write(
        "schema.json~",
        entry(json!({"database": case.name, "nodes": library::titles()})),
    );
    std::fs::rename(saved, case.folder().join("schema.json")).unwrap();
    case.expect(TITLES);
    daemon.stop();
}

#[test]
fn reordering_entries_and_keys_rebuilds_nothing() {
    let case = library::case("cosmetic", 12);
    define(&case, library::titles());
    case.bootstrap();
    let indices = case.engine.indices(&format!("{}*", case.name));
    case.entries([
        library::authors(&case),
        json!({"nodes": {"columns": ["title"], "table": "book"}}),
    ]);
    case.run(&["run", "--once"]).succeeds();
    assert_eq!(case.engine.indices(&format!("{}*", case.name)), indices);
}

#[test]
fn the_live_index_follows_its_old_definition_during_the_load() {
    let case = library::case("meanwhile", 1500);
    case.bootstrap();
    let live = case.generation();
    case.nodes(library::titles());
    let daemon = case.start(&["run", "--load-rate", "5"]);
    case.wait_for_index_count(2);
    library::change_everything(&case);
    case.expect(BOOKS);
    assert_eq!(case.generation(), live);

    // Taking the edit back abandons the load.
    case.nodes(library::nodes());
    daemon.signal("HUP");
    case.wait_for_index_count(1);
    library::change_everything(&case);
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn an_entry_taken_out_keeps_its_index_and_is_brought_up_to_date_when_put_back() {
    let case = library::case("removed", 12);
    define(&case, library::nodes());
    case.bootstrap();
    case.sql(&format!("CREATE TABLE as_it_was (id, document) AS {BOOKS}"));

    case.entries([library::authors(&case)]);
    library::change_everything(&case);
    case.run(&["run", "--once"]).succeeds();
    case.expect_now("TABLE as_it_was");

    define(&case, library::nodes());
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(BOOKS);
}

#[test]
fn bootstrap_reindexes_beside_a_running_daemon() {
    let case = library::case("beside", 300);
    define(&case, library::nodes());
    let authors = case.named("authors");
    let daemon = case.daemon();
    case.expect(BOOKS);
    case.expect_in(&authors, AUTHORS);
    let generations = || [case.generation(), case.engine.generation(&authors)];
    let (searcher, writer) = (library::searcher(&case, 300), library::writer(&case, 300));

    let first = generations();
    case.run(&["bootstrap", "--index", &case.name]).succeeds();
    let second = generations();
    assert!(
        second[0] != first[0] && second[1] == first[1],
        "{first:?} became {second:?}"
    );
    case.bootstrap();
    let third = generations();
    assert!(
        third[0] != second[0] && third[1] != second[1],
        "{second:?} became {third:?}"
    );

    writer.finish();
    searcher.finish();
    case.expect(BOOKS);
    case.expect_in(&authors, AUTHORS);
    case.wait_for_index_count(2);
    daemon.stop();
}

#[test]
fn a_new_generation_is_searchable_and_durable_when_bootstrap_exits() {
    let case = library::case("searchable", 300);
    case.bootstrap();
    case.compare(&case.name, BOOKS).unwrap();
    let settings = case
        .engine
        .get(&format!("/{}/_settings?flat_settings=true", case.name));
    let settings = &settings[case.generation()]["settings"];
    assert_ne!(settings["index.refresh_interval"], "-1");
    assert_ne!(settings["index.translog.durability"], "async");
    assert_eq!(settings["index.number_of_replicas"], "1");
}
