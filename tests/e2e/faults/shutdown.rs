//! SIGTERM.

use crate::support::library::{self, BOOKS};
use crate::support::*;

#[test]
fn what_is_in_flight_is_finished_and_confirmed() {
    let case = library::case("sigterm", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);
    case.wait_until_confirmed();

    let gate = proxy.hold(Point::BeforeEngine, Request::is_bulk);
    case.sql("UPDATE book SET title = 'last words' WHERE id = 1");
    gate.wait();
    daemon.forget_log();
    daemon.signal("TERM");
    wait_until("the signal is acknowledged", || !daemon.log().is_empty());
    assert!(daemon.is_running(), "it left a request in flight");
    gate.deliver();
    daemon.wait().succeeds();
    case.expect_now(BOOKS);

    proxy.take_requests();
    case.run(&["run", "--once"]).succeeds();
    assert!(
        !proxy.take_requests().iter().any(Request::is_bulk),
        "the change was not confirmed"
    );
}

#[test]
fn a_load_is_left_for_the_next_start() {
    let case = library::case("sigterm_load", 1500);
    let proxy = case.proxy_engine();
    let bulks = proxy.intercept(Request::is_bulk, Request::forward);
    let daemon = case.start(&["run", "--load-rate", "5"]);
    bulks.wait_for_hits(1);
    daemon.stop();
    assert!(
        case.engine.count(&case.name).is_err(),
        "a half-built index can be searched"
    );

    case.run(&["run", "--once"]).succeeds();
    case.expect_now(BOOKS);
    case.wait_for_index_count(1);
}

#[test]
fn an_engine_outage_neither_blocks_the_exit_nor_loses_a_change() {
    let case = library::case("sigterm_outage", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let outage = proxy.refuse(503, Request::is_bulk);
    library::change_everything(&case);
    outage.wait_for_hits(1);
    daemon.stop();
    drop(outage);

    case.run(&["run", "--once"]).succeeds();
    case.expect_now(BOOKS);
}
