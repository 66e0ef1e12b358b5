//! Migrations and edits of the file come in any order.

use serde_json::json;

use crate::support::library::{self, BOOKS};
use crate::support::*;

#[test]
fn renamed_columns_and_tables_are_followed_under_their_old_names() {
    let case = library::case("renamed", 12);
    let mut nodes = library::nodes();
    nodes["where"] = json!("book.price IS NOT NULL AND title <> 'hidden'");
    nodes["children"][1]["relationship"]["foreign_key"] =
        json!({"parent": "id", "child": "book_id"});
    case.nodes(nodes);
    // Views keep their names, so the judge and the writer go on as before.
    let tables = ["book", "author", "review", "tag", "book_tag"];
    case.sql("CREATE SCHEMA judge; CREATE SCHEMA moved");
    for table in tables {
        case.sql(&format!("CREATE VIEW judge.{table} AS TABLE {table}"));
    }
    case.sql("SET search_path = judge");
    let mut daemon = case.daemon();
    case.expect(BOOKS);
    case.wait_until_confirmed();
    let generation = case.generation();
    for (change, is_offline, said) in [
        ("public.review RENAME stars TO score", false, "\"stars\""),
        ("public.book RENAME title TO \"Name\"", true, "\"title\""),
        (
            "public.review RENAME book_id TO about",
            false,
            "\"book_id\"",
        ),
        ("public.book RENAME TO volume", false, "\"volume\""),
        ("public.book_tag SET SCHEMA moved", true, "\"moved\""),
        ("public.review RENAME score TO points", false, "\"points\""),
    ] {
        if is_offline {
            daemon.kill();
        }
        case.sql(&format!("ALTER TABLE {change}"));
        library::change_everything(&case);
        if is_offline {
            daemon = case.daemon();
        }
        daemon.wait_for_line(&[said, "renamed"]);
        library::change_everything(&case);
        case.expect(BOOKS);
    }
    assert_eq!(case.generation(), generation);
    case.run(&["check"])
        .succeeds()
        .says("followed under its old name");
    case.run(&["verify"]).succeeds();

    case.nodes(json!({"table": "volume", "columns": ["Name"]}));
    daemon.signal("HUP");
    case.expect("SELECT id, jsonb_build_object('Name', title) FROM book");
    daemon.stop();
}

#[test]
fn an_excluded_column_stays_out_under_its_new_name() {
    let case = Case::new("renamed_excluded");
    case.sql(
        "CREATE TABLE member (id int PRIMARY KEY, notes text) PARTITION BY HASH (id);
              CREATE TABLE everyone PARTITION OF member FOR VALUES WITH (MODULUS 1, REMAINDER 0);
              INSERT INTO member VALUES (1, 'private')",
    );
    case.nodes(json!({"table": "member", "exclude": ["notes"]}));
    case.bootstrap();
    case.sql(
        "ALTER TABLE member RENAME notes TO remarks; INSERT INTO member VALUES (2, 'private')",
    );
    case.run(&["run", "--once"]).succeeds().says("remarks");
    case.expect_now("SELECT id, jsonb_build_object('id', id) FROM member");
}

#[test]
fn a_file_that_is_shipped_before_its_migration_applies_once_that_lands() {
    let case = library::case("file_first", 12);
    let daemon = case.daemon();
    case.expect(BOOKS);
    case.nodes(json!({"table": "book", "columns": ["name"]}));
    daemon.signal("HUP");
    daemon.wait_for("is not used");
    library::change_everything(&case);
    case.expect(BOOKS);
    case.sql("ALTER TABLE book RENAME title TO name");
    case.expect("SELECT id, jsonb_build_object('name', name) FROM book");
    assert_eq!(daemon.stop().stderr.matches("is not used").count(), 1);
}

#[test]
fn a_blocked_index_still_loses_deleted_rows_and_says_that_it_is_blocked() {
    let case = Case::new("blocked");
    case.sql(
        "CREATE TABLE post (id int PRIMARY KEY, title text, tags text[], is_live boolean DEFAULT true);
         INSERT INTO post SELECT n, 't' || n, '{a,b}' FROM generate_series(1, 9) n",
    );
    let (items, in_place) = (case.named("items"), case.named("by_hand"));
    case.engine.put(&format!("/{in_place}"), json!({}));
    let nodes = json!({"table": "post", "columns": ["title"], "where": "is_live"});
    case.entries([
        json!({"nodes": nodes, "routing": "title", "setting": {"number_of_shards": 3}}),
        json!({"index": in_place, "nodes": nodes}),
        json!({"index": items, "nodes": {"table": "post", "columns": ["title", "tags"], "where": "is_live"},
               "flow": [{"explode": {"on": "tags"}}, {"shape": {"kind": "tag"}}]}),
    ]);
    let port = free_port();
    let daemon = case.start(&["run", "--listen", &format!("127.0.0.1:{port}")]);
    let expect_live_rows = || {
        let titles = "SELECT id, jsonb_build_object('title', 't' || id)";
        case.expect(&format!(
            "{titles}, 't' || id FROM post WHERE is_live AND id < 10"
        ));
        case.expect_in(
            &in_place,
            &format!("{titles} FROM post WHERE is_live AND id < 10"),
        );
        case.expect_in(&items, r#"SELECT id || '|' || n, '{"kind": "tag"}'::jsonb FROM post, generate_series(1, 2) n WHERE is_live AND id < 10"#);
    };
    expect_live_rows();
    case.wait_until_confirmed();

    case.sql(
        "ALTER TABLE post DROP title; DELETE FROM post WHERE id = 1; INSERT INTO post VALUES (10)",
    );
    expect_live_rows();
    case.sql("UPDATE post SET is_live = id <> 2, tags = '{}'");
    expect_live_rows();
    case.run(&["status"]).exits(1).says("blocked").says("title");
    case.run(&["run", "--once"]).exits(1).says("title");
    let (status, _) = Engine::new(&format!("http://127.0.0.1:{port}"))
        .exchange("GET", "/readyz", b"")
        .unwrap();
    assert_eq!(status, 503);
    daemon.stop();

    case.sql("DELETE FROM post WHERE id = 3");
    case.run(&["run", "--once"]).exits(1);
    expect_live_rows();
    case.sql("TRUNCATE post; INSERT INTO post VALUES (4, '{}')");
    case.run(&["run", "--once"]).exits(1);
    expect_live_rows();

    case.sql("ALTER TABLE post ADD title text DEFAULT 'back'");
    case.run(&["run", "--once"]).succeeds();
    case.run(&["verify"]).succeeds();
}

#[test]
fn a_partition_that_lives_for_a_moment_leaves_nothing_behind() {
    for key in [", PRIMARY KEY (post_id, n)", ""] {
        let case = Case::new("brief_partition");
        case.sql(&format!(
            "CREATE TABLE post (id int PRIMARY KEY, edits int); INSERT INTO post VALUES (1, 0);
             CREATE TABLE reply (post_id int REFERENCES post, n int{key}) PARTITION BY LIST (n);
             CREATE TABLE first PARTITION OF reply FOR VALUES IN (1); INSERT INTO reply VALUES (1, 1)"
        ));
        case.nodes(json!({"table": "post", "columns": ["edits"], "children": [
            {"table": "reply", "columns": ["n"], "relationship": {"type": "one_to_many", "variant": "scalar"}}]}));
        let posts = "SELECT id, jsonb_build_object('edits', edits, 'reply', (SELECT jsonb_agg(n ORDER BY n) FROM reply)) FROM post";
        let daemon = case.daemon();
        case.expect(posts);
        for _ in 0..3 {
            case.sql("CREATE TABLE brief PARTITION OF reply FOR VALUES IN (2); INSERT INTO reply VALUES (1, 2); UPDATE post SET edits = edits + 1");
            case.expect(posts);
            case.sql("DROP TABLE brief");
            case.expect(posts);
        }
        daemon.stop();
    }
}

#[test]
fn no_rename_lets_in_a_column_that_was_left_out() {
    let case = Case::new("renamed_left_out");
    case.sql(
        "CREATE TABLE member (id int PRIMARY KEY, notes text, diary text, password text, kept text);
         INSERT INTO member VALUES (1, 'private', 'private', 'private', 'a')",
    );
    let remarks = json!({"name": "loud", "sql": "upper(kept) || ' remarks'"});
    case.nodes(
        json!({"table": "member", "columns": ["*", remarks], "exclude": ["notes", "diary"]}),
    );
    case.bootstrap();
    case.sql(
        "ALTER TABLE member RENAME notes TO remarks; ALTER TABLE member RENAME password TO digest;
         ALTER TABLE member RENAME diary TO diary_old; ALTER TABLE member ADD diary text",
    );
    for kept in ["b", "c"] {
        case.sql(&format!("UPDATE member SET kept = '{kept}'"));
        case.run(&["run", "--once"])
            .succeeds()
            .says("digest")
            .never_says("loading");
        case.expect_now("SELECT id, jsonb_build_object('id', id, 'kept', kept, 'loud', upper(kept) || ' remarks') FROM member");
    }
}

#[test]
fn a_secret_stays_out_of_a_view_when_the_column_behind_it_is_renamed() {
    let case = Case::new("renamed_beneath");
    case.sql(
        "CREATE TABLE member (id int PRIMARY KEY, password text); INSERT INTO member VALUES (1, 'private');
         CREATE VIEW profile AS SELECT id, password AS p FROM member",
    );
    case.nodes(json!({"table": "profile", "primary_key": ["id"]}));
    case.bootstrap();
    case.sql(
        "ALTER TABLE member RENAME password TO digest; INSERT INTO member VALUES (2, 'private')",
    );
    case.run(&["run", "--once"]).succeeds();
    case.expect_now("SELECT id, jsonb_build_object('id', id) FROM member");
}

#[test]
fn what_a_child_excludes_says_nothing_of_its_parents_column() {
    let case = Case::new("excluded_elsewhere");
    case.sql(
        "CREATE TABLE team (id int PRIMARY KEY, notes text); INSERT INTO team VALUES (1, 'open');
         CREATE TABLE member (id int PRIMARY KEY, team int REFERENCES team, notes text)",
    );
    let members = json!({"table": "member", "exclude": ["notes"], "relationship": {"variant": "object", "type": "one_to_many"}});
    case.nodes(json!({"table": "team", "children": [members]}));
    case.bootstrap();
    case.sql("ALTER TABLE team RENAME notes TO remarks");
    case.run(&["run", "--once"]).succeeds();
    case.expect_now("SELECT id, to_jsonb(team) || '{\"member\": null}' FROM team");
}
