//! kill -9 at named points.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::support::library::{self, BOOKS, TITLES};
use crate::support::*;

#[test]
fn changes_made_while_dead_are_followed_without_a_reload() {
    let case = library::case("dead", 12);
    let daemon = case.daemon();
    case.expect(BOOKS);
    let generation = case.generation();
    library::change_everything(&case);
    daemon.kill();
    library::change_everything(&case);

    let daemon = case.daemon();
    case.expect(BOOKS);
    assert_eq!(case.generation(), generation);
    daemon.stop();
}

#[test]
fn a_checkpoint_that_arrives_after_a_later_one_causes_no_reload() {
    let case = library::case("late_checkpoint", 12);
    case.bootstrap();
    let (proxy, generation) = (case.proxy_engine(), case.generation());
    let is_checkpoint = |request: &Request| request.is_state() && request.mentions("saved_at");
    let gate = proxy.hold(Point::BeforeEngine, nth(1, is_checkpoint));
    let daemon = case.daemon();
    gate.wait();
    library::change_everything(&case);
    case.expect(BOOKS);
    daemon.stop();
    gate.deliver();
    case.run(&["run", "--once"]).succeeds();
    assert_eq!(case.generation(), generation);
}

#[test]
fn a_load_resumes_where_it_was_with_writes_going_on() {
    const STOCK: u32 = 5000;
    let case = library::case("resume", STOCK);
    let proxy = case.proxy_engine();
    let writer = library::writer(&case, STOCK);
    let sent = AtomicUsize::new(0);
    let gate = proxy.hold(Point::BeforeEngine, move |request| {
        let items = request.items().len();
        items > 0 && sent.fetch_add(items, SeqCst) > 3000
    });
    let daemon = case.start(&["run", "--load-rate", "700"]);
    gate.wait();
    daemon.kill();
    drop(gate);
    let half_built = case.engine.indices(&format!("{}-*", case.name));
    assert!(
        case.engine.count(&case.name).is_err(),
        "a half-built index can be searched"
    );

    proxy.take_requests();
    let daemon = case.daemon();
    wait_until("the load ends", || case.engine.count(&case.name).is_ok());
    let requests = proxy.take_requests();
    writer.finish();
    case.expect(BOOKS);
    assert_eq!([case.generation()], *half_built);
    let resent: BTreeSet<_> = requests
        .iter()
        .flat_map(Request::items)
        .map(|item| item.id)
        .collect();
    assert!(
        resent.len() < STOCK as usize - 300,
        "the load started over: {} sent",
        resent.len()
    );
    daemon.stop();
}

/// Fails if the slot is confirmed past a change that the engine has not taken.
#[test]
fn the_slot_is_not_confirmed_past_an_unwritten_change() {
    let case = library::case("confirm", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let gate = proxy.hold(Point::BeforeEngine, |request| {
        request.is_bulk() && request.mentions("unwritten")
    });
    case.sql("UPDATE book SET title = 'unwritten' WHERE id = 1");
    let position = case.wal_position();
    gate.wait();
    case.sql("UPDATE book SET title = 'free to overtake' WHERE id = 2");
    case.wait_for_reports_after(&case.wal_position(), 3);
    assert!(
        !case.db.holds(&case.confirmed(&position)),
        "confirmed too early"
    );
    daemon.kill();
    drop(gate);

    let daemon = case.daemon();
    case.expect(BOOKS);
    case.wait_until_confirmed();
    daemon.stop();
}

#[test]
fn a_crash_between_bulk_and_confirmation_replays_harmlessly() {
    let case = library::case("replay", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let gate = proxy.hold(Point::AfterEngine, Request::is_bulk);
    case.sql("INSERT INTO book VALUES (50, 'brief', 1, 0); DELETE FROM book WHERE id = 11");
    gate.wait();
    daemon.kill();
    drop(gate);
    case.sql("DELETE FROM book WHERE id = 50; INSERT INTO book VALUES (11, 'back', 1, 0)");

    let daemon = case.daemon();
    case.wait_until_confirmed();
    case.expect_now(BOOKS);
    daemon.stop();
}

#[test]
fn a_truncate_is_not_forgotten_in_a_crash() {
    let case = library::case("truncate_crash", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);

    let gate = proxy.hold(Point::BeforeEngine, Request::is_bulk);
    case.sql("TRUNCATE review");
    gate.wait();
    case.wait_for_reports_after(&case.wal_position(), 2);
    daemon.kill();
    drop(gate);

    let daemon = case.daemon();
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn a_crash_on_either_side_of_the_alias_swap_leaves_one_whole_index() {
    let case = library::case("swap", 40);
    let proxy = case.proxy_engine();
    case.bootstrap();
    let searcher = library::searcher(&case, 39);
    for (point, nodes, documents) in [
        (Point::BeforeEngine, library::titles(), TITLES),
        (Point::AfterEngine, library::nodes(), BOOKS),
    ] {
        case.nodes(nodes);
        let alias = case.name.clone();
        let gate = proxy.hold(point, move |request| request.is_swap_of(&alias));
        let daemon = case.start(&["run"]);
        gate.wait();
        daemon.kill();
        drop(gate);
        library::change_everything(&case);

        let daemon = case.daemon();
        case.expect(documents);
        case.wait_for_index_count(1);
        daemon.stop();
    }
    searcher.finish();
}

#[test]
fn the_swap_of_a_dead_process_cannot_bring_back_its_index() {
    let case = library::case("stale_swap", 12);
    let proxy = case.proxy_engine();
    case.bootstrap();
    case.nodes(library::titles());
    let alias = case.name.clone();
    let gate = proxy.hold(
        Point::BeforeEngine,
        nth(1, move |request| request.is_swap_of(&alias)),
    );
    let daemon = case.start(&["run"]);
    gate.wait();
    daemon.kill();

    case.nodes(library::nodes());
    library::change_everything(&case);
    case.bootstrap();
    gate.deliver();
    case.expect_now(BOOKS);
}

#[test]
fn a_dead_process_that_changes_its_write_alias_late_does_not_stop_the_next() {
    let case = library::case("late_alias", 12);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);
    let changes_aliases = |request: &Request| request.path.starts_with("/_aliases");
    let _in_doubt = proxy.refuse(502, nth(1, Request::is_bulk));
    let of_the_dead = proxy.hold(Point::BeforeEngine, nth(1, changes_aliases));
    library::change_everything(&case);
    of_the_dead.wait();
    daemon.kill();

    let of_the_next = proxy.hold(Point::BeforeEngine, nth(1, changes_aliases));
    let daemon = case.start(&["run"]);
    of_the_next.wait();
    of_the_dead.deliver();
    of_the_next.deliver();
    daemon.wait_for("following");
    case.expect(BOOKS);
    daemon.stop();
}

/// Rebuilds over and over, dying one request later each time, until a rebuild gets through.
#[test]
fn a_rebuild_survives_a_crash_after_each_of_its_requests() {
    let case = library::case("every_point", 20);
    let proxy = case.proxy_engine();
    case.bootstrap();
    let searcher = library::searcher(&case, 19);
    let definitions = [(library::titles(), TITLES), (library::nodes(), BOOKS)];
    for (crashes, (nodes, documents)) in definitions.iter().cycle().enumerate() {
        case.nodes(nodes.clone());
        let changes_something = |request: &Request| {
            !matches!(&*request.method, "GET" | "HEAD")
                && !["_search", "_count", "_mget", "_refresh"]
                    .iter()
                    .any(|word| request.path.contains(word))
        };
        let gate = proxy.hold(Point::AfterEngine, nth(crashes + 1, changes_something));
        let process = case.start(&["run", "--once"]);
        wait_until("the request or the end", || {
            gate.is_holding() || !process.is_running()
        });
        if !gate.is_holding() {
            process.wait().succeeds();
            assert!(crashes >= 3, "a rebuild made only {crashes} requests");
            break;
        }
        drop(process);
        drop(gate);
        library::change_everything(&case);
        case.run(&["run", "--once"]).succeeds();
        case.expect_now(documents);
        case.wait_for_index_count(1);
    }
    searcher.finish();
}

#[test]
fn a_large_transaction_or_fan_out_is_not_confirmed_half_done() {
    let case = Case::new("half_done");
    case.sql(
        "CREATE TABLE author (id int PRIMARY KEY, name text);
         CREATE TABLE book (id int PRIMARY KEY, price int, author_id int REFERENCES author);
         INSERT INTO author VALUES (1, 'prolific'); INSERT INTO book SELECT n, 0, 1 FROM generate_series(1, 5000) n",
    );
    let author = json!({"table": "author", "columns": ["name"], "relationship": {"type": "one_to_one", "variant": "scalar"}});
    case.nodes(json!({"table": "book", "columns": ["price"], "children": [author]}));
    let books =
        "SELECT book.id, jsonb_build_object('price', price, 'author', name) FROM book, author";
    let proxy = case.proxy_engine();
    case.bootstrap();
    for change in [
        "UPDATE author SET name = 'renamed'",
        "UPDATE book SET price = 1",
    ] {
        let daemon = case.daemon();
        let gate = proxy.hold(Point::BeforeEngine, |request| {
            request.is_bulk() && request.mentions(r#""4321""#)
        });
        case.sql(change);
        gate.wait();
        case.wait_for_reports_after("0/0", 3);
        daemon.kill();
        drop(gate);
        case.run(&["run", "--once"]).succeeds();
        case.expect_now(books);
    }
}
