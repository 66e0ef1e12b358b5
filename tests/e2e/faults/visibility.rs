//! Commits that are streamed before they can be read, long transactions, and locks.

use serde_json::json;

use crate::support::library::{self, BOOKS};
use crate::support::*;

/// Fails if documents are read before the commit that made them dirty is visible.
#[test]
fn a_streamed_commit_is_read_only_once_it_is_visible() {
    let server = PrivatePostgres::create();
    server.age_transaction_ids();
    server.configure(&[InvisibleCommit::SETTINGS]);
    server.resume();
    let case = library::stock(server.case("invisible"), 12);
    let daemon = case.daemon();
    case.expect(BOOKS);

    let commit = case.db.commit_invisibly(
        "UPDATE book SET title = 'unseen' WHERE id = 1; INSERT INTO review (book_id, stars) VALUES (5, 5)",
    );
    let (pid, position) = (commit.pid.clone(), case.wal_position());
    wait_until("the commit is waited for, or wrongly done with", || {
        daemon.log().contains("waiting for") || case.db.holds(&case.confirmed(&position))
    });
    commit.reveal();
    case.wait_until_confirmed();
    case.expect_now(BOOKS);
    daemon.wait_for_line(&["waiting for", &pid]);
    daemon.stop();
}

/// Fails if a change is traced by its new join value alone.
#[test]
fn a_row_that_moves_leaves_its_old_parent() {
    let case = library::case("moves", 12);
    let daemon = case.daemon();
    case.expect(BOOKS);
    for change in [
        "UPDATE review SET book_id = 7 WHERE id = 1",
        "UPDATE review SET book_id = NULL WHERE id = 3",
        "UPDATE book_tag SET book_id = 8 WHERE book_id = 3",
        "DELETE FROM review WHERE id = 9",
    ] {
        case.sql(change);
        case.wait_until_confirmed();
        case.expect_now(BOOKS);
    }
    daemon.stop();
}

#[test]
fn an_invisible_commit_from_before_the_slot_is_loaded() {
    let server = PrivatePostgres::start(&[InvisibleCommit::SETTINGS]);
    let case = library::stock(server.case("before_slot"), 12);
    case.nodes(library::titles());
    let commit = case
        .db
        .commit_invisibly("UPDATE book SET title = 'unseen' WHERE id = 1");
    let daemon = case.start(&["run"]);
    daemon.wait_for_line(&["waiting for", &commit.pid]);
    commit.reveal();
    case.expect(library::TITLES);
    daemon.stop();
}

#[test]
fn writes_from_before_a_table_was_published_are_loaded() {
    let server = PrivatePostgres::start(&[]);
    let case = library::stock(server.case("before_publishing"), 12);
    case.nodes(library::titles());
    let daemon = case.daemon();
    case.expect(library::TITLES);

    let application = case.session();
    application.sql("BEGIN; INSERT INTO author VALUES (50, 'unpublished')");
    case.entries([json!({"nodes": library::titles()}), library::authors(&case)]);
    daemon.signal("HUP");
    daemon.wait_for_line(&["waiting for", &application.pid()]);
    case.sql("UPDATE book SET title = 'not held up' WHERE id = 1");
    case.expect(library::TITLES);
    application.sql("COMMIT");
    case.expect_in(&case.named("authors"), library::AUTHORS);
    daemon.stop();
}

#[test]
fn long_and_prepared_transactions_hold_up_nothing_and_show_when_they_commit() {
    let server = PrivatePostgres::start(&[]);
    let case = library::stock(server.case("late_commit"), 12);
    let daemon = case.daemon();
    case.expect(BOOKS);

    let application = case.session();
    application.sql("BEGIN; UPDATE book SET price = 1 WHERE id = 6; PREPARE TRANSACTION 'kept'");
    application.sql("BEGIN; UPDATE book SET price = 1 WHERE id = 7; PREPARE TRANSACTION 'undone'");
    application.sql("BEGIN; SAVEPOINT s; UPDATE review SET stars = 100 WHERE id = 1");
    library::change_everything(&case);
    case.expect(BOOKS);
    case.wait_until_confirmed();
    daemon.kill();

    let daemon = case.daemon();
    for end in [
        "COMMIT",
        "ROLLBACK PREPARED 'undone'",
        "COMMIT PREPARED 'kept'",
    ] {
        application.sql(end);
        case.expect(BOOKS);
    }
    daemon.stop();
}

#[test]
fn a_migration_is_waited_for_by_name_and_never_deadlocked() {
    let server = PrivatePostgres::start(&["deadlock_timeout = 100ms"]);
    let case = library::stock(server.case("migration"), 12);
    let daemon = case.daemon();
    case.expect(BOOKS);

    let migration = case.session();
    migration.sql("BEGIN; LOCK review");
    case.sql("UPDATE book SET title = 'during' WHERE id = 1");
    daemon.wait_for_line(&["waiting for", &migration.pid()]);
    migration.sql("LOCK author, book, tag, book_tag; UPDATE review SET stars = 0; COMMIT");
    case.expect(BOOKS);
    assert!(!server.log().contains("deadlock detected"));
    daemon.stop();
}

#[test]
fn a_table_that_is_being_rewritten_never_looks_empty() {
    let case = library::case("rewrite", 40);
    let proxy = case.proxy_engine();
    let daemon = case.daemon();
    case.expect(BOOKS);
    for round in 0..12 {
        case.sql(&format!("UPDATE book SET price = {round}"));
        case.sql("ALTER TABLE author ALTER name TYPE text USING name || ''");
        case.sql(
            "CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE review; TRUNCATE review; INSERT INTO review TABLE kept",
        );
    }
    library::change_everything(&case);
    case.expect(BOOKS);
    for request in proxy
        .take_requests()
        .iter()
        .filter(|request| request.is_bulk())
    {
        assert!(!request.mentions(r#""reviews":null"#) && !request.mentions(r#""author":null"#));
    }
    daemon.stop();
}

#[test]
fn documents_read_from_a_hot_standby_wait_for_its_replay() {
    let primary = PrivatePostgres::start(&[]);
    let case = library::stock(primary.case("hot_standby"), 12);
    let standby = primary.standby(&["log_statement = all"]);
    case.set_env("PG_URL_RO", &case.url_on(&standby.url()));
    let daemon = case.daemon();
    case.expect(BOOKS);
    assert!(
        standby.log().contains("review"),
        "nothing was read from the standby"
    );

    let replay = standby.session();
    replay.sql("SELECT pg_wal_replay_pause()");
    replay.wait_until("pg_get_wal_replay_pause_state() = 'paused'");
    library::change_everything(&case);
    case.wait_for_reports_after(&case.wal_position(), 2);
    replay.sql("SELECT pg_wal_replay_resume()");
    case.expect(BOOKS);

    standby.stop("fast");
    library::change_everything(&case);
    standby.resume();
    case.expect(BOOKS);
    daemon.stop();
}
