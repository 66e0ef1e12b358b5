//! The engine refuses, stalls, restarts, or applies a request late.

use serde_json::json;

use crate::support::library::{self, BOOKS};
use crate::support::*;

#[test]
fn passing_errors_are_retried_in_the_load_and_in_the_stream() {
    let case = library::case("statuses", 12);
    let proxy = case.proxy_engine();
    let busy = proxy.refuse(429, Request::is_bulk);
    let daemon = case.start(&["run"]);
    busy.wait_for_hits(2);
    drop(busy);
    case.expect(BOOKS);

    let faults: [fn(&Request) -> Reply; 6] = [
        |_| Reply::error(429),
        |_| Reply::error(502),
        |_| Reply::error(503),
        |_| Reply::HangUp,
        |_| Reply::Answer(200, br#"{"took": 1, "err"#.into()),
        |request| {
            request.forward();
            Reply::HangUp
        },
    ];
    for fault in faults {
        let rule = proxy.intercept(Request::is_bulk, fault);
        library::change_everything(&case);
        rule.wait_for_hits(2);
        drop(rule);
        case.expect(BOOKS);
    }
    assert_eq!(case.status()["rejected"]["count"], 0);
    daemon.stop();
}

#[test]
fn an_outage_of_every_request_loses_nothing() {
    let case = library::case("unavailable", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let outage = proxy.refuse(503, |_| true);
    library::change_everything(&case);
    case.sql("TRUNCATE book_tag");
    outage.wait_for_hits(4);
    drop(outage);
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn a_bulk_that_is_too_large_is_split_and_a_document_that_is_too_large_is_rejected() {
    let case = library::case("too_large", 300);
    let proxy = case.proxy_engine();
    let limit = proxy.refuse(413, |request| {
        request.is_bulk() && request.body.len() > 8000
    });
    let daemon = case.daemon();
    case.expect(BOOKS);
    assert!(limit.hits() > 0);

    case.sql("UPDATE book SET title = CASE id WHEN 77 THEN repeat('long ', 2000) ELSE 'short' END");
    case.expect(&format!("{BOOKS} WHERE id <> 77"));
    case.wait_until_confirmed();
    assert_eq!(case.status()["rejected"]["examples"][0]["id"], "77");
    daemon.stop();
}

#[test]
fn single_items_that_fail_for_a_while_are_sent_again() {
    let case = library::case("items", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);
    for (status, kind, deleted) in [
        (429, "rejected_execution_exception", 11),
        (503, "unavailable_shards_exception", 12),
    ] {
        let picked = move |item: &BulkItem| item.id == "3" || item.id == deleted.to_string();
        let rule = proxy.intercept(
            move |request| request.items().iter().any(picked),
            move |request| request.fail_items(status, kind, picked),
        );
        case.sql(&format!(
            "UPDATE book SET price = {status}; DELETE FROM book WHERE id = {deleted}"
        ));
        rule.wait_for_hits(2);
        drop(rule);
        case.expect(BOOKS);
    }
    assert_eq!(case.status()["rejected"]["count"], 0);
    daemon.stop();
}

#[test]
fn a_read_only_index_is_waited_for() {
    let case = library::case("read_only", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);
    let settings = format!("/{}/_settings", case.generation());
    for block in ["index.blocks.read_only_allow_delete", "index.blocks.write"] {
        case.engine.put(&settings, json!({block: true}));
        let attempts = proxy.intercept(Request::is_bulk, Request::forward);
        library::change_everything(&case);
        attempts.wait_for_hits(2);
        case.engine.put(&settings, json!({block: null}));
        case.expect(BOOKS);
    }
    assert_eq!(case.status()["rejected"]["count"], 0);
    daemon.stop();
}

/// A loaded case whose index forgets its deletes at once, as any index does in time, and a gate
/// that holds the first bulk with the word "stale".
fn forgetful_case(label: &str) -> (Case, HttpProxy, Gate) {
    let case = library::case(label, 12);
    let proxy = case.proxy_engine();
    case.bootstrap();
    case.engine.put(
        &format!("/{}/_settings", case.name),
        json!({"index.gc_deletes": "0s"}),
    );
    let gate = proxy.hold(
        Point::BeforeEngine,
        nth(1, |request| request.is_bulk() && request.mentions("stale")),
    );
    (case, proxy, gate)
}

const STALE: &str = "UPDATE book SET title = 'stale' WHERE id IN (1, 2)";
const FRESH: &str = "UPDATE book SET title = 'fresh' WHERE id = 1; DELETE FROM book WHERE id = 2";

#[test]
fn a_request_applied_after_it_timed_out_undoes_nothing() {
    let (case, _proxy, gate) = forgetful_case("late");
    case.set_env("ELASTICSEARCH_TIMEOUT", "3");
    let daemon = case.daemon();
    case.sql(STALE);
    gate.wait();
    case.sql(FRESH);
    case.expect(BOOKS);
    case.wait_until_confirmed();

    gate.deliver();
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn a_request_applied_after_its_sender_died_undoes_nothing() {
    let (case, _proxy, gate) = forgetful_case("posthumous");
    let daemon = case.daemon();
    case.sql(STALE);
    gate.wait();
    daemon.kill();
    case.sql(FRESH);
    let daemon = case.daemon();
    case.expect(BOOKS);
    case.wait_until_confirmed();

    gate.deliver();
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn an_engine_that_crashes_and_then_loses_our_state_is_caught_up() {
    let mut cluster = PrivateSearch::start(1);
    let case = library::stock(
        Case::on("engine_crash", &shared_pg_url(), &cluster.url(0)),
        30,
    );
    let daemon = case.daemon();
    case.expect(BOOKS);
    let generation = case.generation();

    let writer = library::writer(&case, 30);
    writer.wait_for_rounds(30);
    cluster.kill(0);
    writer.finish();
    cluster.resume(0);
    case.expect(BOOKS);
    assert_eq!(case.generation(), generation);

    daemon.stop();
    let state = case.engine.generation("pg2search-state");
    case.engine.delete(&format!("/{state}"));
    library::change_everything(&case);
    let daemon = case.daemon();
    case.expect(BOOKS);
    case.wait_for_index_count(1);
    daemon.stop();
}

#[test]
fn a_cluster_of_two_can_lose_the_node_that_we_talk_to() {
    let mut cluster = PrivateSearch::start(2);
    let case = library::stock(Case::on("two_nodes", &shared_pg_url(), &cluster.url(0)), 60);
    case.entries([json!({"nodes": library::nodes(), "setting": {"number_of_shards": 2, "number_of_replicas": 1}})]);
    case.set_env(
        "ELASTICSEARCH_URL",
        &format!("{},{}", cluster.url(1), cluster.url(0)),
    );
    case.bootstrap();
    let health = case.engine.get(&format!("/_cluster/health/{}", case.name));
    assert_eq!(
        health["status"], "green",
        "swapped in before its replicas were ready"
    );

    let daemon = case.daemon();
    let writer = library::writer(&case, 60);
    writer.wait_for_rounds(30);
    cluster.kill(1);
    writer.wait_for_rounds(30);
    writer.finish();
    case.expect(BOOKS);
    daemon.stop();

    case.sql("UPDATE book SET title = title || '!'");
    case.bootstrap();
    case.expect_now(BOOKS);
}

#[test]
fn bootstrap_rides_out_a_refusal_of_each_request_about_its_state() {
    let case = library::case("state_hiccups", 3);
    let proxy = case.proxy_engine();
    let asks = |request: &Request| request.is_state() && request.path.contains("asks");
    let _hiccups = [1, 3, 6].map(|number| proxy.refuse(503, nth(number, asks)));
    case.bootstrap();
    case.expect_now(BOOKS);
}

#[test]
fn an_index_that_refuses_writes_does_not_hold_up_the_others() {
    let case = Case::new("isolated");
    case.sql(
        "CREATE TABLE dial (id int PRIMARY KEY, turns int); INSERT INTO dial VALUES (1, 0), (2, 0)",
    );
    let (stuck, free) = (case.named("stuck"), case.named("free"));
    case.entries([&stuck, &free].map(|index| json!({"index": index, "nodes": {"table": "dial"}})));
    let dials = "SELECT id, to_jsonb(dial) FROM dial";
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect_in(&stuck, dials);

    let prefix = format!("/{stuck}");
    let refusal = proxy.refuse(429, move |request| {
        request.is_bulk() && request.path.starts_with(&prefix)
    });
    // More changes, one after another, than there can be rounds in flight.
    for _ in 0..25 {
        case.sql("UPDATE dial SET turns = turns + 1");
        case.expect_in(&free, dials);
    }
    assert!(case.compare(&stuck, dials).is_err());
    drop(refusal);
    case.expect_in(&stuck, dials);
    daemon.stop();
}

#[test]
fn a_table_that_loses_its_key_during_an_outage_becomes_writable_again() {
    let case = Case::new("keyless_outage");
    case.sql("CREATE TABLE dial (id int PRIMARY KEY, turns int); INSERT INTO dial VALUES (1, 0)");
    case.nodes(json!({"table": "dial", "primary_key": ["id"]}));
    let dials = "SELECT id, to_jsonb(dial) FROM dial";
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(dials);
    let outage = proxy.refuse(503, |_| true);
    case.sql("ALTER TABLE dial DROP CONSTRAINT dial_pkey");
    daemon.wait_for("REPLICA IDENTITY FULL");
    case.sql("UPDATE dial SET turns = 1");
    drop(outage);
    case.expect(dials);
    daemon.stop();
}

#[test]
fn deletes_beside_dropped_writes_create_no_index_under_a_lost_alias() {
    let case = Case::new("piped_guard");
    case.sql(
        "CREATE TABLE dial (id int PRIMARY KEY, turns int); INSERT INTO dial VALUES (1, 0), (2, 0)",
    );
    let pipeline = format!("/_ingest/pipeline/{}", case.name);
    case.engine.put(
        &pipeline,
        json!({"processors": [{"drop": {"if": "ctx.turns > 0"}}]}),
    );
    case.entries([json!({"pipeline": case.name, "nodes": {"table": "dial"}})]);
    let dials = "SELECT id, to_jsonb(dial) FROM dial WHERE turns = 0";
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(dials);
    let late = proxy.hold(Point::BeforeEngine, nth(1, Request::is_bulk));
    case.sql("BEGIN; DELETE FROM dial WHERE id = 1; UPDATE dial SET turns = 1; COMMIT");
    late.wait();
    daemon.kill();
    case.run(&["run", "--once"]).succeeds();
    late.deliver();
    case.expect_now(dials);
    assert_eq!(
        case.engine.indices(&format!("{}*", case.name)),
        [case.generation()]
    );
    case.engine.delete(&pipeline);
}
