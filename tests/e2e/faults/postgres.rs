//! PostgreSQL restarts, drops connections, goes silent, or is busy with other things.

use std::time::{Duration, Instant};

use crate::support::library::{self, BOOKS};
use crate::support::*;

#[test]
fn restarts_and_crashes_are_ridden_out_without_a_reload() {
    let server = PrivatePostgres::start(&[]);
    let case = library::stock(server.case("restart"), 12);
    let daemon = case.daemon();
    case.expect(BOOKS);
    let generation = case.generation();
    for mode in ["fast", "immediate"] {
        library::change_everything(&case);
        server.restart(mode);
        library::change_everything(&case);
        case.expect(BOOKS);
    }
    assert_eq!(case.generation(), generation);
    daemon.stop();
}

#[test]
fn an_asynchronous_commit_that_a_crash_undoes_leaves_the_index() {
    let server = PrivatePostgres::start(&["wal_writer_delay = 10s", "autovacuum = off"]);
    let case = library::stock(server.case("undone"), 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    // The first change has the document read again and again, so that it picks up the second.
    let outage = proxy.refuse(503, |request| {
        request.is_bulk() && !request.mentions("doomed")
    });
    case.sql("UPDATE book SET price = 0 WHERE id = 1");
    outage.wait_for_hits(1);
    case.sql("SET synchronous_commit = off; UPDATE book SET title = 'doomed' WHERE id = 1");
    case.expect(BOOKS);
    drop(outage);
    server.restart("immediate");
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn a_fast_shutdown_does_not_wait_for_our_backlog() {
    let server = PrivatePostgres::start(&[]);
    let case = library::stock(server.case("shutdown"), 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let outage = proxy.refuse(503, Request::is_bulk);
    library::change_everything(&case);
    outage.wait_for_hits(1);
    server.stop("fast");
    drop(outage);
    server.resume();
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn dropped_connections_are_made_again() {
    let case = library::case("dropped", 30);
    let network = case.proxy_postgres();
    let daemon = case.daemon();
    case.expect(BOOKS);
    let writer = library::writer(&case, 30);
    for _ in 0..2 {
        network.cut();
        writer.wait_for_rounds(20);
        case.terminate_sessions();
        writer.wait_for_rounds(20);
    }
    writer.finish();
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn an_outage_past_the_start_up_limit_is_waited_out() {
    let case = library::case("outage", 12);
    let network = case.proxy_postgres();
    let daemon = case.daemon();
    case.expect(BOOKS);

    network.refuse();
    library::change_everything(&case);
    let began = Instant::now();
    wait_until("the limit passes", || {
        began.elapsed() > Duration::from_secs(22) || !daemon.is_running()
    });
    network.restore();
    assert!(daemon.is_running(), "it gave up");
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn half_open_connections_are_given_up() {
    let server = PrivatePostgres::start(&["wal_sender_timeout = 5s"]);
    let case = library::stock(server.case("silent"), 12);
    let network = case.proxy_postgres();
    let daemon = case.daemon();
    case.expect(BOOKS);

    network.black_hole();
    network.restore();
    library::change_everything(&case);
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn the_stream_outlives_the_sender_timeout_while_the_engine_is_down() {
    let server = PrivatePostgres::start(&["wal_sender_timeout = 6s"]);
    let case = library::stock(server.case("backpressure"), 200);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let outage = proxy.refuse(503, Request::is_bulk);
    case.sql("UPDATE book SET price = 0");
    let position = case.wal_position();
    outage.wait_for_hits(1);
    case.sql(
        "INSERT INTO review (book_id, stars) SELECT id, n FROM book, generate_series(1, 100) n",
    );
    case.wait_for_reports_after(&position, 8);
    drop(outage);
    case.expect(BOOKS);
    assert!(!server.log().contains("replication timeout"));
    daemon.stop();
}

#[test]
fn the_slot_keeps_up_while_only_others_write() {
    let case = library::case("idle", 12);
    let elsewhere = Case::new("busy");
    let daemon = case.daemon();
    case.expect(BOOKS);
    for busy in [&case, &elsewhere] {
        busy.sql("CREATE TABLE noise AS SELECT generate_series(1, 10000) n");
        case.wait_until_confirmed();
    }
    daemon.stop();
}

#[test]
fn other_tools_messages_slots_and_publications_are_left_alone() {
    let case = library::case("neighbours", 12);
    let theirs = case.named("theirs");
    case.sql("CREATE PUBLICATION theirs FOR TABLE book WITH (publish = 'insert')");
    case.sql(&format!(
        "SELECT pg_create_logical_replication_slot('{theirs}', 'pgoutput')"
    ));
    let their_state = format!(
        "SELECT p::text FROM pg_publication p WHERE pubname = 'theirs'
         UNION ALL SELECT tablename FROM pg_publication_tables WHERE pubname = 'theirs'
         UNION ALL SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = '{theirs}'"
    );
    let before = case.db.column(&their_state);
    assert_eq!(before.len(), 3);

    let daemon = case.daemon();
    for transactional in [true, false] {
        case.sql(&format!(
            r"SELECT pg_logical_emit_message({transactional}, 'theirs', '\x00ff'::bytea), pg_current_xact_id()"
        ));
    }
    case.sql(&format!(
        "SELECT pg_replication_origin_create('{theirs}'); SELECT pg_replication_origin_session_setup('{theirs}')"
    ));
    library::change_everything(&case);
    case.sql(&format!("SELECT pg_replication_origin_session_reset(); SELECT pg_replication_origin_drop('{theirs}')"));
    case.expect(BOOKS);
    case.wait_until_confirmed();
    daemon.stop();
    case.run(&["teardown"]).succeeds();
    assert_eq!(case.db.column(&their_state), before);
}
