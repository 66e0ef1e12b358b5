//! One row that SQL cannot handle costs no more than it has to.

use serde_json::json;

use crate::support::*;

#[test]
fn a_where_that_fails_on_an_unrelated_row_costs_no_document() {
    let case = Case::new("unrelated");
    case.sql(
        "CREATE TABLE pot (id int PRIMARY KEY, name text); CREATE TABLE seed (id int PRIMARY KEY, grams text);
         CREATE TABLE sown (pot_id int REFERENCES pot, seed_id int REFERENCES seed);
         INSERT INTO pot VALUES (1, 'a'), (2, 'b'); INSERT INTO seed VALUES (1, '5'), (2, 'n/a');
         INSERT INTO sown VALUES (1, 1), (2, 1); ANALYZE",
    );
    case.nodes(json!({"table": "pot", "columns": ["name"], "children": [
        {"table": "seed", "columns": ["grams"], "where": "grams::int > 0",
         "relationship": {"type": "one_to_many", "variant": "scalar", "through_tables": ["sown"]}}]}));
    case.bootstrap();
    case.expect_now("SELECT id, jsonb_build_object('name', name, 'seed', ARRAY['5']) FROM pot");
}

#[test]
fn documents_that_another_row_made_unreadable_come_back_with_its_correction() {
    let case = Case::new("collateral");
    case.sql(
        "CREATE TABLE pot (id int PRIMARY KEY, name text); CREATE TABLE scale (id int PRIMARY KEY, grams text);
         CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(grams::int) FROM public.scale';
         CREATE VIEW card AS SELECT id, name, CASE WHEN id > 0 THEN total() END AS total FROM pot;
         ALTER FUNCTION total STABLE; INSERT INTO pot VALUES (1, 'a'); INSERT INTO scale VALUES (1, 'n/a')",
    );
    case.nodes(json!({"table": "card", "primary_key": ["id"]}));
    let daemon = case.daemon();
    daemon.wait_for("rejected the document");
    case.sql("UPDATE scale SET grams = '5'");
    case.expect("SELECT id, to_jsonb(card) FROM card");
    daemon.stop();
}

#[test]
fn a_view_that_fails_on_one_row_holds_up_neither_the_slot_nor_other_indices() {
    let case = Case::new("failing_view");
    case.sql(
        "CREATE TABLE scale (id int PRIMARY KEY, grams text); INSERT INTO scale VALUES (1, '5');
         CREATE VIEW heavy AS SELECT id, rank() OVER (ORDER BY id) FROM scale WHERE grams::int > 0",
    );
    let heavy = case.named("heavy");
    case.entries([
        json!({"nodes": {"table": "scale"}}),
        json!({"index": heavy, "nodes": {"table": "heavy", "primary_key": ["id"]}}),
    ]);
    let heavies = "SELECT id, to_jsonb(heavy) FROM heavy";
    let daemon = case.daemon();
    case.expect_in(&heavy, heavies);
    case.sql("INSERT INTO scale VALUES (2, 'n/a')");
    daemon.wait_for("listing the rows");
    case.sql("INSERT INTO scale VALUES (3, '7')");
    case.expect("SELECT id, to_jsonb(scale) FROM scale");
    case.wait_until_confirmed();
    case.sql("UPDATE scale SET grams = '6' WHERE id = 2");
    case.expect_in(&heavy, heavies);
    daemon.stop();
}

#[test]
fn a_view_whose_function_reads_other_rows_is_not_traced_by_key() {
    let case = Case::new("view_function");
    case.sql(
        "CREATE TABLE folder (id int PRIMARY KEY, name text, parent_id int); INSERT INTO folder VALUES (1, 'top', NULL), (2, 'sub', 1);
         CREATE FUNCTION name_of(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT name FROM public.folder WHERE id = $1';
         CREATE VIEW placed AS SELECT id, name_of(parent_id) AS parent FROM folder;
         CREATE VIEW due AS SELECT id FROM folder WHERE id < extract(year FROM current_date)",
    );
    case.entries([
        json!({"nodes": {"table": "placed", "primary_key": ["id"]}}),
        json!({"index": case.named("due"), "nodes": {"table": "due", "primary_key": ["id"]}}),
    ]);
    case.run(&["check"])
        .succeeds()
        .says("\"due\" reads the clock");
    let placed = "SELECT id, to_jsonb(placed) FROM placed";
    let daemon = case.daemon();
    case.expect(placed);
    case.sql("UPDATE folder SET name = 'root' WHERE id = 1");
    case.expect(placed);
    daemon.stop();
}

#[test]
fn bytes_that_are_no_text_do_not_block_the_stream_for_good() {
    let case = Case::new("sql_ascii");
    let database = case.named("bytes");
    case.psql(&format!(
        "CREATE DATABASE {database} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0;
         \\c {database}
         CREATE TABLE memo (id int PRIMARY KEY, title text, raw text); INSERT INTO memo VALUES (1, 'a', '');"
    ));
    case.entries([json!({"database": database, "index": case.name, "nodes": {"table": "memo", "columns": ["title"]}})]);
    let daemon = case.daemon();
    case.expect(r#"SELECT 1, '{"title": "a"}'::jsonb"#);
    case.psql(&format!(
        "\\c {database}\nUPDATE memo SET title = 'b', raw = convert_from('\\xe9', 'SQL_ASCII');"
    ));
    case.expect(r#"SELECT 1, '{"title": "b"}'::jsonb"#);
    daemon.stop();
}
