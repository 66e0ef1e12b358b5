//! Servers that cannot be used: the cause is named, and nothing is left behind.

use serde_json::json;

use crate::support::library::{self, BOOKS};
use crate::support::*;

#[track_caller]
fn assert_refused(case: &Case, naming: &str) {
    for command in ["bootstrap", "run"] {
        case.run(&[command]).exits(1).says(naming);
        case.assert_nothing_left_behind();
    }
}

#[test]
fn wal_level_must_be_logical() {
    let server = PrivatePostgres::start(&["wal_level = replica"]);
    let case = library::stock(server.case("wal_level"), 12);
    assert_refused(&case, "wal_level");

    case.nodes(json!({"table": "book", "columns": ["titel"]}));
    case.run(&["bootstrap"])
        .fails()
        .says("wal_level")
        .says("logical")
        .says("titel");
}

#[test]
fn a_slot_must_be_free() {
    let server = PrivatePostgres::start(&["max_replication_slots = 1"]);
    let case = library::stock(server.case("no_slots"), 12);
    case.sql("SELECT pg_create_physical_replication_slot('taken')");
    assert_refused(&case, "max_replication_slots");
}

#[test]
fn we_must_not_be_a_synchronous_standby() {
    let server = PrivatePostgres::start(&[
        "synchronous_standby_names = '*'",
        "synchronous_commit = local",
    ]);
    let case = library::stock(server.case("synchronous"), 12);
    assert_refused(&case, "synchronous_standby_names");
}

#[test]
fn one_bad_entry_stops_the_set_up_of_all() {
    let case = library::case("bad_entry", 12);
    case.entries([
        json!({"nodes": library::nodes()}),
        json!({"index": case.named("bad"), "nodes": {"table": "autor"}}),
    ]);
    assert_refused(&case, "autor");
}

#[test]
fn a_mapping_or_setting_that_the_engine_refuses() {
    let case = library::case("bad_mapping", 12);
    let mapping = json!({"nodes": library::nodes(), "mapping": {"title": {"type": "txet"}}});
    case.entries([library::authors(&case), mapping]);
    assert_refused(&case, "txet");
    case.entries([json!({"nodes": library::nodes(), "setting": {"number_of_shrads": 1}})]);
    assert_refused(&case, "number_of_shrads");
}

#[test]
fn unreachable_servers_are_named_without_their_passwords() {
    let case = library::case("unreachable", 12);
    let (postgres, engine) = (ClosedPort::reserve(), ClosedPort::reserve());
    let start = || [case.start(&["bootstrap"]), case.start(&["run"])];
    case.set_env(
        "ELASTICSEARCH_URL",
        &format!("http://me:top-secret@{}", engine.address()),
    );
    let without_engine = start();
    case.set_env("ELASTICSEARCH_URL", case.engine.url());
    case.set_env(
        "PG_URL",
        &format!("postgres://me:top-secret@{}", postgres.address()),
    );
    let without_postgres = start();

    for (processes, server) in [(without_engine, engine), (without_postgres, postgres)] {
        let address = server.address();
        let port = address.rsplit(':').next().unwrap();
        for process in processes {
            process.wait().exits(1).says(port).never_says("top-secret");
        }
    }
    case.assert_nothing_left_behind();
}

#[test]
fn run_waits_for_servers_that_are_still_starting() {
    let case = library::case("starting", 12);
    let (network, proxy) = (case.proxy_postgres(), case.proxy_engine());
    network.refuse();
    let starting = proxy.refuse(503, |_| true);
    let daemon = case.start(&["run"]);
    wait_until("a first attempt fails", || {
        starting.hits() > 0 || daemon.log().contains("127.0.0.1")
    });
    network.restore();
    starting.wait_for_hits(2);
    drop(starting);
    case.expect(BOOKS);
    daemon.stop();
}
