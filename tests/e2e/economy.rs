//! Work that is saved, counted in writes.

use serde_json::json;

use crate::support::*;

fn shelves(label: &str) -> Case {
    let case = Case::new(label);
    case.sql(
        "CREATE TABLE shelf (id int PRIMARY KEY);
         CREATE TABLE jar (id int PRIMARY KEY, shelf_id int REFERENCES shelf, filling text, views int);
         INSERT INTO shelf VALUES (1), (2); INSERT INTO jar VALUES (1, 1, 'plum', 0), (2, 2, 'fig', 0)",
    );
    case.nodes(json!({"table": "shelf", "children": [
        {"table": "jar", "columns": ["filling"], "relationship": {"type": "one_to_many", "variant": "scalar"}}]}));
    case.bootstrap();
    case
}

/// The writes that catching up with `sql` takes.
fn writes_for(case: &Case, sql: &str) -> usize {
    let proxy = case.proxy_engine();
    case.sql(sql);
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(
        "SELECT shelf_id, jsonb_build_object('id', shelf_id, 'jar', ARRAY[filling]) FROM jar",
    );
    let bulks = proxy.take_requests().into_iter().filter(Request::is_bulk);
    bulks.map(|bulk| bulk.items().len()).sum()
}

#[test]
fn an_update_of_a_column_that_no_document_uses_writes_nothing() {
    let sql = "UPDATE jar SET views = 1 WHERE id = 1; UPDATE jar SET filling = 'pear' WHERE id = 2";
    assert_eq!(writes_for(&shelves("unused"), sql), 1);
}

#[test]
fn the_first_change_of_a_session_is_written_in_few_requests() {
    let case = library::case("first_round", 12);
    case.sql("INSERT INTO book SELECT i, 'more', 1, 1 FROM generate_series(100, 600) i");
    case.bootstrap();
    case.sql("UPDATE author SET name = 'other' WHERE id = 1");
    let proxy = case.proxy_engine();
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(library::BOOKS);
    let bulks = proxy.take_requests().into_iter().filter(Request::is_bulk);
    assert!(bulks.count() < 20);
}

#[test]
fn many_changes_to_one_document_cost_one_write() {
    let sql = "DO $$ BEGIN FOR n IN 1..1000 LOOP UPDATE jar SET filling = n WHERE id = 1; END LOOP; END $$";
    assert_eq!(writes_for(&shelves("hot"), sql), 1);
}
