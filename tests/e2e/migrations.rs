//! Changes that alter documents without a row event.

use serde_json::json;

use crate::support::library::{self, AUTHORS, BOOKS};
use crate::support::*;

const WHOLE_BOOKS: &str = "SELECT id, to_jsonb(book) FROM book";
const RENAME_AUTHORS: &str = "UPDATE author SET name = name || '+'";

/// Books, with authors as a second index, both loaded and followed.
fn two_indices(case: &Case, books: serde_json::Value, documents: &str) -> Daemon {
    case.entries([json!({"nodes": books}), library::authors(case)]);
    let daemon = case.daemon();
    case.expect(documents);
    case.expect_in(&case.named("authors"), AUTHORS);
    case.wait_until_confirmed();
    daemon
}

#[track_caller]
fn assert_authors_unwritten(proxy: &HttpProxy) {
    let written = |request: &Request| request.is_bulk() && request.path.contains("_authors");
    assert!(
        !proxy.take_requests().iter().any(written),
        "an index that is not concerned was written"
    );
}

#[test]
fn truncate_shows_and_touches_only_the_indices_concerned() {
    let case = library::case("truncate", 12);
    let proxy = case.proxy_engine();
    let daemon = two_indices(&case, library::nodes(), BOOKS);
    proxy.take_requests();
    for change in [
        "TRUNCATE review",
        "TRUNCATE book_tag; INSERT INTO book_tag VALUES (1, 1)",
        "TRUNCATE book CASCADE; INSERT INTO book VALUES (2, 'kept', 1, 0), (50, 'new', 1, 0)",
        "TRUNCATE book CASCADE",
    ] {
        case.sql(change);
        case.expect(BOOKS);
    }
    assert_authors_unwritten(&proxy);
    daemon.stop();
}

#[test]
fn columns_added_renamed_retyped_and_dropped_show() {
    let case = library::case("columns", 12);
    let proxy = case.proxy_engine();
    let daemon = two_indices(&case, json!({"table": "book"}), WHOLE_BOOKS);
    proxy.take_requests();
    let searcher = library::searcher(&case, 12);
    for change in [
        "ADD pages int DEFAULT 100",
        "RENAME title TO name",
        "ALTER price TYPE text USING price || ' EUR'",
        "ALTER pages TYPE int USING pages + id",
        "DROP pages, ADD pages int DEFAULT 7",
        "DROP price",
    ] {
        case.sql(&format!("ALTER TABLE book {change}"));
        case.expect(WHOLE_BOOKS);
    }
    searcher.finish();
    assert_authors_unwritten(&proxy);
    daemon.stop();
}

#[test]
fn migrations_made_while_no_daemon_runs_show() {
    let case = library::case("offline_ddl", 12);
    case.nodes(json!({"table": "book"}));
    case.bootstrap();
    for change in [
        "ALTER TABLE book ALTER title TYPE text USING upper(title)",
        "UPDATE book SET price = 1 WHERE id = 1; ALTER TABLE book DROP title; DELETE FROM book WHERE id = 2",
        "TRUNCATE book CASCADE",
    ] {
        case.sql(change);
        case.run(&["run", "--once"]).succeeds();
        case.expect_now(WHOLE_BOOKS);
    }
}

#[test]
fn maintenance_and_unused_columns_cause_no_reload() {
    let case = library::case("maintenance", 12);
    let daemon = two_indices(&case, library::nodes(), BOOKS);
    let generation = case.generation();
    for harmless in [
        "VACUUM FULL book",
        "VACUUM FREEZE",
        "CLUSTER review USING review_pkey",
        "REINDEX TABLE book",
        "CREATE INDEX ON book (title)",
        "ALTER TABLE review ADD unused text DEFAULT ''",
        // Once this shows in the other index, the catalog has been read.
        "ALTER TABLE author ADD born int DEFAULT 1775",
    ] {
        case.sql(harmless);
    }
    case.expect_in(&case.named("authors"), AUTHORS);
    library::change_everything(&case);
    case.expect(BOOKS);
    case.wait_for_index_count(2);
    assert_eq!(case.generation(), generation);
    daemon.stop();
}

#[test]
fn a_renamed_enum_label_shows() {
    let case = Case::new("enum");
    case.sql(
        "CREATE TYPE cover AS ENUM ('soft', 'hard');
         CREATE TABLE book (id int PRIMARY KEY, cover cover, reprints cover[]);
         INSERT INTO book VALUES (1, 'soft', '{hard}'), (2, 'hard', '{soft,hard}')",
    );
    case.nodes(json!({"table": "book"}));
    let daemon = case.daemon();
    case.expect(WHOLE_BOOKS);
    case.sql("ALTER TYPE cover RENAME VALUE 'soft' TO 'paper'");
    case.expect(WHOLE_BOOKS);
    daemon.stop();
}

#[test]
fn a_table_replaced_by_another_of_its_name_is_followed() {
    let case = library::case("replaced", 12);
    let daemon = case.daemon();
    case.expect(BOOKS);
    for (old_goes, stars) in [
        ("ALTER TABLE review RENAME TO retired", 1),
        ("DROP TABLE review", 2),
    ] {
        case.sql(&format!(
            "{old_goes};
             CREATE TABLE review (id serial PRIMARY KEY, book_id int REFERENCES book ON UPDATE CASCADE, stars int);
             INSERT INTO review (book_id, stars) SELECT id, {stars} FROM book ORDER BY id"
        ));
        case.expect(BOOKS);
        library::change_everything(&case);
        case.expect(BOOKS);
    }
    daemon.stop();
}

#[test]
fn partitions_created_attached_detached_and_dropped_show() {
    let case = Case::new("partitions");
    case.sql(
        "CREATE TABLE book (id int PRIMARY KEY, title text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF book FOR VALUES FROM (0) TO (10);
         CREATE TABLE high (title text, id int PRIMARY KEY);
         INSERT INTO book VALUES (1, 'a'), (2, 'b');
         INSERT INTO high VALUES ('c', 21), ('d', 22)",
    );
    case.nodes(json!({"table": "book"}));
    let daemon = case.daemon();
    case.expect(WHOLE_BOOKS);
    for change in [
        "CREATE TABLE middle PARTITION OF book FOR VALUES FROM (10) TO (20); INSERT INTO book VALUES (11, 'e')",
        "ALTER TABLE book ATTACH PARTITION high FOR VALUES FROM (20) TO (30)",
        "UPDATE book SET id = id + 12 WHERE id IN (1, 11); DELETE FROM high WHERE id = 21",
        "ALTER TABLE book DETACH PARTITION low",
        "INSERT INTO low VALUES (3, 'detached'); DROP TABLE middle",
    ] {
        case.sql(change);
        case.expect(WHOLE_BOOKS);
    }
    daemon.stop();
}

/// Each of these ends with the catalog looking as it did, and with rows that the stream never showed.
fn shows_though_undone(label: &str, change: &str) {
    let case = Case::new(label);
    case.sql(
        "CREATE TABLE book (id int PRIMARY KEY, title text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF book FOR VALUES FROM (0) TO (10);
         INSERT INTO book VALUES (1, 'a'), (2, 'b')",
    );
    case.nodes(json!({"table": "book"}));
    case.bootstrap();
    case.psql(&change.replace("SLOT", &case.slot()));
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(WHOLE_BOOKS);
}

#[test]
fn a_partition_changed_while_detached_shows() {
    shows_though_undone(
        "reattached",
        "ALTER TABLE book DETACH PARTITION low; UPDATE low SET title = 'c';
         ALTER TABLE book ATTACH PARTITION low FOR VALUES FROM (0) TO (10)",
    );
}

#[test]
fn a_partition_loaded_while_unlogged_shows() {
    shows_though_undone(
        "relogged",
        "ALTER TABLE low SET UNLOGGED; INSERT INTO book VALUES (3, 'c'); ALTER TABLE low SET LOGGED",
    );
}

#[test]
fn a_table_changed_while_unpublished_shows() {
    shows_though_undone(
        "republished",
        "ALTER PUBLICATION SLOT DROP TABLE book; UPDATE book SET title = 'c'; ALTER PUBLICATION SLOT ADD TABLE book",
    );
}

#[test]
fn a_replica_identity_changed_under_us_loses_no_move() {
    let case = library::case("identity", 12);
    let daemon = case.daemon();
    case.expect(BOOKS);
    for change in [
        "ALTER TABLE review REPLICA IDENTITY DEFAULT; UPDATE review SET book_id = 7 WHERE id = 1",
        "DELETE FROM review WHERE id = 5",
        // Back as it was before any poll can see it.
        "ALTER TABLE review REPLICA IDENTITY DEFAULT; UPDATE review SET book_id = 8 WHERE id = 7;
         ALTER TABLE review REPLICA IDENTITY FULL",
    ] {
        case.sql(change);
        case.expect(BOOKS);
    }
    daemon.stop();
}

#[test]
fn an_index_that_no_longer_resolves_stays_says_why_and_recovers() {
    let case = library::case("unresolved", 12);
    let daemon = two_indices(&case, library::nodes(), BOOKS);
    case.sql(&format!("CREATE TABLE as_it_was (id, document) AS {BOOKS}"));

    daemon.forget_log();
    case.sql("ALTER TABLE review DROP stars");
    daemon.wait_for("stars");
    case.sql(RENAME_AUTHORS);
    case.expect_in(&case.named("authors"), AUTHORS);
    case.wait_until_confirmed();
    case.expect_now("TABLE as_it_was");
    daemon.stop();

    let daemon = case.daemon();
    daemon.wait_for("stars");
    case.sql(RENAME_AUTHORS);
    case.expect_in(&case.named("authors"), AUTHORS);
    case.expect_now("TABLE as_it_was");

    case.sql("ALTER TABLE review ADD stars int DEFAULT 1");
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn an_empty_new_partition_costs_no_reconcile() {
    let case = Case::new("empty_partition");
    case.sql(
        "CREATE TABLE tick (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE early PARTITION OF tick FOR VALUES FROM (0) TO (10); INSERT INTO tick VALUES (1)",
    );
    case.nodes(json!({"table": "tick"}));
    case.bootstrap();
    case.sql("CREATE TABLE late PARTITION OF tick FOR VALUES FROM (10) TO (20)");
    case.run(&["run", "--once"])
        .succeeds()
        .never_says("reconciling");
    case.sql("INSERT INTO tick VALUES (11)");
    case.run(&["run", "--once"])
        .succeeds()
        .never_says("reconciling");
    case.expect_now("SELECT id, to_jsonb(tick) FROM tick");
}
