//! The application is never harmed: the ways in which publishing a table can break its writes or lose its changes.

use serde_json::json;

use crate::support::library::{self, BOOKS};
use crate::support::*;

const SHELVES: &str = "SELECT id, jsonb_build_object('id', id, 'box', (SELECT jsonb_agg(size ORDER BY size) FROM box WHERE shelf_id = shelf.id)) FROM shelf";
const PLAIN_BOX: &str = "CREATE TABLE box (id int PRIMARY KEY, shelf_id int NOT NULL, size int)";
const MOVE: &str =
    "UPDATE box SET shelf_id = shelf_id % 3 + 1 WHERE size = (SELECT min(size) FROM box)";

/// Shelves with the sizes of their boxes. `box_table` makes `box`, which has at least `id`, `shelf_id` and `size`.
fn shelves(label: &str, box_table: &str) -> Case {
    let case = Case::new(label);
    case.sql(&format!(
        "CREATE TABLE shelf (id int PRIMARY KEY); INSERT INTO shelf VALUES (1), (2), (3);
         {box_table};
         INSERT INTO box (id, shelf_id, size) SELECT n, n % 3 + 1, n * 10 FROM generate_series(1, 9) n"
    ));
    join_boxes_on(&case, "shelf_id");
    case
}

fn join_boxes_on(case: &Case, column: &str) {
    let relationship = json!({"type": "one_to_many", "variant": "scalar", "foreign_key": {"parent": "id", "child": column}});
    case.nodes(json!({"table": "shelf", "children": [{"table": "box", "columns": ["size"], "relationship": relationship}]}));
}

/// Loads, then checks that the application can move and delete a box, and that both show.
#[track_caller]
fn follow(case: &Case) -> Daemon {
    let daemon = case.daemon();
    case.expect(SHELVES);
    move_and_delete(case);
    daemon
}

#[track_caller]
fn move_and_delete(case: &Case) {
    for change in [
        MOVE,
        "DELETE FROM box WHERE size = (SELECT max(size) FROM box)",
    ] {
        case.sql(change);
        case.expect(SHELVES);
    }
}

#[track_caller]
fn assert_refused(case: &Case, naming: &str) {
    case.run(&["bootstrap"]).fails().says(naming);
    case.assert_nothing_left_behind();
    case.sql(MOVE);
}

#[test]
fn tables_without_a_usable_key_can_be_written_throughout_the_set_up() {
    let case = library::case("keyless", 30);
    case.sql(
        "ALTER TABLE book_tag DROP CONSTRAINT book_tag_pkey;
         ALTER TABLE review DROP CONSTRAINT review_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
    );
    let writer = library::writer(&case, 30);
    let daemon = case.daemon();
    writer.wait_for_rounds(16);
    writer.finish();
    case.expect(BOOKS);
    daemon.stop();
}

#[test]
fn a_root_with_a_deferrable_key_can_swap_keys() {
    let case = Case::new("deferrable");
    case.sql("CREATE TABLE seat (id int PRIMARY KEY DEFERRABLE, guest text); INSERT INTO seat VALUES (1, 'a'), (2, 'b')");
    case.nodes(json!({"table": "seat"}));
    case.bootstrap();
    case.sql("UPDATE seat SET id = id + 1");
    case.run(&["run", "--once"]).succeeds();
    case.expect_now("SELECT id, to_jsonb(seat) FROM seat");
}

#[test]
fn writes_work_again_soon_after_a_key_or_an_identity_index_is_dropped() {
    let case = shelves(
        "dropped_key",
        &format!(
            "{PLAIN_BOX}; CREATE UNIQUE INDEX place ON box (id, shelf_id); ALTER TABLE box REPLICA IDENTITY USING INDEX place"
        ),
    );
    let daemon = follow(&case);
    case.sql("DROP INDEX place");
    eventually("boxes can be updated", || case.db.try_rows(MOVE));
    case.expect(SHELVES);

    // Without this key the index no longer resolves, and the application must still be able to write.
    case.sql("ALTER TABLE shelf DROP CONSTRAINT shelf_pkey");
    eventually("shelves can be updated", || {
        case.db.try_rows("UPDATE shelf SET id = 4 WHERE id = 3")
    });
    case.sql("ALTER TABLE shelf ADD PRIMARY KEY (id)");
    case.expect(SHELVES);
    daemon.stop();
}

#[test]
fn a_column_list_in_another_publication_is_respected() {
    let case = shelves("column_list", PLAIN_BOX);
    if case.db.major_version() >= 15 {
        case.sql("CREATE PUBLICATION audit_feed FOR TABLE box (id, size)");
        assert_refused(&case, "audit_feed");
        case.sql("DROP PUBLICATION audit_feed");
    }
    case.sql("CREATE PUBLICATION audit_feed FOR TABLE box");
    follow(&case).stop();
}

const WITH_VOLUME: &str = "CREATE TABLE box (id int PRIMARY KEY, shelf_id int NOT NULL, size int, volume int GENERATED ALWAYS AS (size * size)";

#[test]
fn a_stored_generated_column_does_not_break_updates() {
    let case = shelves("stored", &format!("{WITH_VOLUME} STORED)"));
    follow(&case).stop();
}

#[test]
fn a_stored_generated_column_that_another_publication_leaves_out_is_refused_from_18() {
    let case = shelves(
        "stored_shared",
        &format!("{WITH_VOLUME} STORED); CREATE PUBLICATION audit_feed FOR TABLE box"),
    );
    if case.db.major_version() >= 18 {
        assert_refused(&case, "audit_feed");
        case.sql("ALTER PUBLICATION audit_feed SET (publish_generated_columns = stored)");
    }
    follow(&case).stop();
}

#[test]
fn an_identity_index_is_kept_and_is_the_way_out_for_a_virtual_column() {
    let case = shelves("virtual", PLAIN_BOX);
    if case.db.major_version() >= 18 {
        case.sql("ALTER TABLE box ADD volume int GENERATED ALWAYS AS (size * size) VIRTUAL");
        assert_refused(&case, "USING INDEX");
    }
    case.sql("CREATE UNIQUE INDEX place ON box (id, shelf_id); ALTER TABLE box REPLICA IDENTITY USING INDEX place");
    follow(&case).stop();
    assert_eq!(
        case.db
            .value("SELECT relreplident FROM pg_class WHERE relname = 'box'"),
        "i"
    );
}

#[test]
fn a_generated_join_column_is_refused_where_it_is_not_streamed() {
    let case = shelves(
        "generated_join",
        &format!(
            "{PLAIN_BOX}; ALTER TABLE box ADD place int GENERATED ALWAYS AS (shelf_id) STORED"
        ),
    );
    join_boxes_on(&case, "place");
    if case.db.major_version() >= 18 {
        follow(&case).stop();
    } else {
        assert_refused(&case, "generated");
    }
}

#[test]
fn setting_an_identity_does_not_queue_writers_behind_a_long_reader() {
    let case = library::case("queue", 30);
    let reader = case.session();
    reader.sql("BEGIN; SELECT FROM review");
    let writer = library::writer(&case, 30);
    let daemon = case.start(&["run"]);
    daemon.wait_for_line(&["waiting for", &reader.pid()]);
    writer.wait_for_rounds(16);
    writer.finish();
    reader.sql("COMMIT");
    case.expect(BOOKS);
    daemon.stop();
}

const PARTITIONED_BOX: &str = "
    CREATE TABLE box (id int PRIMARY KEY, shelf_id int, size int) PARTITION BY RANGE (id);
    CREATE TABLE small PARTITION OF box FOR VALUES FROM (0) TO (4);
    CREATE TABLE large PARTITION OF box FOR VALUES FROM (4) TO (10) PARTITION BY HASH (id);
    CREATE TABLE large_0 PARTITION OF large FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE large_1 PARTITION OF large FOR VALUES WITH (MODULUS 2, REMAINDER 1)";

#[test]
fn every_partition_is_followed_and_so_is_one_that_was_just_made() {
    let case = shelves("leaves", PARTITIONED_BOX);
    let daemon = follow(&case);
    for change in [
        "TRUNCATE small",
        "CREATE TABLE huge PARTITION OF box FOR VALUES FROM (10) TO (20); INSERT INTO box VALUES (10, 1, 100), (11, 2, 110)",
        // The new partition may not have its identity yet, and then these lack their old shelf.
        "DELETE FROM box WHERE id = 10; UPDATE box SET shelf_id = 3 WHERE id = 11",
    ] {
        case.sql(change);
        case.expect(SHELVES);
    }
    daemon.stop();
}

#[test]
fn inheritance_children_can_be_written_and_are_followed() {
    let case = shelves(
        "inherits",
        &format!("{PLAIN_BOX}; CREATE TABLE crate () INHERITS (box)"),
    );
    case.sql("INSERT INTO crate VALUES (0, 1, 0), (10, 2, 100)");
    let daemon = follow(&case);
    case.sql(
        "CREATE TABLE chest () INHERITS (box); INSERT INTO chest VALUES (-1, 3, -10), (11, 3, 110)",
    );
    case.expect(SHELVES);
    move_and_delete(&case);
    case.sql("ALTER TABLE crate NO INHERIT box");
    case.expect(SHELVES);
    daemon.stop();
}

#[test]
fn unlogged_tables_and_partitions_are_refused() {
    let table = shelves("unlogged", &PLAIN_BOX.replace("TABLE", "UNLOGGED TABLE"));
    assert_refused(&table, "unlogged");
    let partition = shelves(
        "unlogged_leaf",
        &PARTITIONED_BOX.replace("TABLE large_1", "UNLOGGED TABLE large_1"),
    );
    assert_refused(&partition, "large_1");
}

#[test]
fn an_unchanged_toasted_join_value_is_still_traced() {
    let case = Case::new("toasted");
    case.sql(
        "CREATE TABLE shelf (id int PRIMARY KEY, label text);
         CREATE TABLE box (id int PRIMARY KEY, label text, size int);
         ALTER TABLE box ALTER label SET STORAGE EXTERNAL;
         INSERT INTO shelf VALUES (1, repeat('a', 5000)); INSERT INTO box VALUES (1, repeat('a', 5000), 10)",
    );
    let relationship = json!({"type": "one_to_one", "variant": "scalar", "foreign_key": {"parent": "label", "child": "label"}});
    case.nodes(json!({"table": "shelf", "columns": ["id"], "children": [{"table": "box", "columns": ["size"], "relationship": relationship}]}));
    case.bootstrap();
    case.sql("UPDATE box SET size = 20");
    case.run(&["run", "--once"]).succeeds();
    case.expect_now("SELECT 1, jsonb_build_object('id', 1, 'box', size) FROM box");
}

#[test]
fn the_database_gets_no_objects_or_open_transactions_and_teardown_restores_it() {
    let case = library::case("footprint", 12);
    case.sql("ALTER TABLE tag REPLICA IDENTITY FULL");
    let objects = "SELECT oid::text FROM pg_class UNION ALL SELECT oid::text FROM pg_trigger UNION ALL SELECT oid::text FROM pg_proc
                   UNION ALL SELECT oid::text FROM pg_event_trigger UNION ALL SELECT oid::text FROM pg_namespace ORDER BY 1";
    let identities = "SELECT relname || ' ' || relreplident::text FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1";
    let (objects_before, identities_before) = (case.db.column(objects), case.db.column(identities));

    let daemon = case.daemon();
    library::change_everything(&case);
    case.expect(BOOKS);
    assert!(
        case.db.column(objects) == objects_before,
        "the catalog has new objects"
    );
    case.db.wait_until(
        "NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
                     AND backend_type = 'client backend' AND xact_start IS NOT NULL AND pid <> pg_backend_pid())",
    );
    daemon.stop();

    case.run(&["teardown"]).succeeds();
    assert_eq!(case.db.column(identities), identities_before);
    assert!(case.db.holds("NOT EXISTS (SELECT FROM pg_publication)"));
    assert!(!case.db.holds(&case.confirmed("0/0")), "the slot remains");
    case.expect_now(BOOKS);
}
