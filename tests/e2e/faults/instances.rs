//! More than one process for one database.

use serde_json::json;

use crate::support::library::{self, AUTHORS, BOOKS};
use crate::support::*;

fn standby(case: &Case) -> Daemon {
    let daemon = case.start(&["run"]);
    daemon.wait_for("standby");
    daemon
}

#[test]
fn a_standby_writes_nothing_until_it_takes_over() {
    let case = library::case("standby", 30);
    let first = case.daemon();
    case.expect(BOOKS);
    let generation = case.generation();
    let writer = library::writer(&case, 30);

    let proxy = case.proxy_engine();
    let second = standby(&case);
    writer.wait_for_rounds(30);
    assert!(
        !proxy.take_requests().iter().any(Request::is_bulk),
        "the standby wrote"
    );
    first.kill();
    second.wait_for("following");

    let third = standby(&case);
    standby(&case).stop();
    second.stop();
    third.wait_for("following");
    writer.finish();
    case.expect(BOOKS);
    assert_eq!(case.generation(), generation);
    third.stop();
}

#[test]
fn processes_that_start_together_make_one_index() {
    let case = library::case("together", 30);
    let daemons = [(); 3].map(|()| case.start(&["run"]));
    case.expect(BOOKS);
    library::change_everything(&case);
    case.expect(BOOKS);
    case.wait_for_index_count(1);
    for daemon in daemons {
        daemon.stop();
    }
}

#[test]
fn a_frozen_process_that_wakes_after_a_takeover_does_no_harm() {
    let server = PrivatePostgres::start(&["wal_sender_timeout = 5s"]);
    let case = library::stock(server.case("frozen"), 12);
    let proxy = case.proxy_engine();
    let first = case.daemon();
    case.expect(BOOKS);
    let second = standby(&case);

    let gate = proxy.hold(Point::BeforeEngine, nth(1, Request::is_bulk));
    case.sql("UPDATE book SET title = 'stale'");
    gate.wait();
    first.signal("STOP");
    case.sql("UPDATE book SET title = 'fresh'; DELETE FROM book WHERE id = 11");
    case.expect(BOOKS);

    first.forget_log();
    gate.deliver();
    first.signal("CONT");
    first.wait_for("standby");
    case.expect_now(BOOKS);
    second.stop();
    library::change_everything(&case);
    case.expect(BOOKS);
    first.stop();
}

#[test]
fn another_deployment_is_told_to_pick_its_own_name() {
    let case = library::case("deployments", 12);
    let books = case.daemon();
    case.expect(BOOKS);

    let entry = json!({"database": case.name, "index": case.named("authors"), "nodes": {"table": "author"}});
    case.write("authors.json", json!([entry]).to_string());
    for command in ["run", "bootstrap"] {
        case.run_exactly(&[command, "-c", "authors.json"])
            .fails()
            .says("--name");
    }
    let authors = Daemon::spawn(case.command(&["run", "--name", "authors", "-c", "authors.json"]));
    case.expect_in(&case.named("authors"), AUTHORS);
    library::change_everything(&case);
    case.expect_in(&case.named("authors"), AUTHORS);
    case.expect(BOOKS);
    authors.stop();
    books.stop();
}

#[test]
fn a_daemon_on_another_database_does_not_replace_a_running_ones_index() {
    let (case, staging) = (library::case("production", 12), library::case("staging", 3));
    let daemon = case.daemon();
    case.expect(BOOKS);
    let generation = case.generation();
    staging.entries([serde_json::json!({"index": case.name, "nodes": library::nodes()})]);
    staging.run(&["run"]).fails().says("another database");
    assert_eq!(case.generation(), generation);
    daemon.stop();
}
