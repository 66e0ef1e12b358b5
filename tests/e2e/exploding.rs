//! Exploded rows in loads that are large enough to leave their first items unlisted.

use pg2search::search::generation::items_index;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::*;

const BASKETS: u32 = 400;
const KEPT_ITEMS: &str = "SELECT id || '|' || position, jsonb_build_object('value', item)
    FROM basket, unnest(items) WITH ORDINALITY each (item, position) WHERE item % 5 > 0";

/// Most baskets have up to three items, and a few many more. The filter leaves gaps.
fn baskets(label: &str, rows: u32) -> Case {
    let case = Case::new(label);
    case.sql(&format!(
        "CREATE TABLE basket (id int PRIMARY KEY, items int[]);
         INSERT INTO basket SELECT i, ARRAY(SELECT generate_series(i, i + CASE i % 30 WHEN 0 THEN 20 ELSE i % 3 END))
         FROM generate_series(1, {rows}) i"
    ));
    let fifths: Vec<String> = (0..=BASKETS + 20)
        .step_by(5)
        .map(|n| format!("@.value != {n}"))
        .collect();
    case.entries([json!({"nodes": {"table": "basket", "columns": ["items"]},
        "flow": [{"explode": {"on": "items"}}, {"filter": fifths.join(" && ")}]})]);
    case
}

fn refill_some(case: &Case, rng: &mut StdRng, rows: u32) {
    let mut change = || {
        let (id, first) = (rng.random_range(1..rows + 20), rng.random_range(1..100));
        match [0, 1, 2, 3, 4, 12][rng.random_range(0..6)] {
            0 => format!("DELETE FROM basket WHERE id = {id};"),
            count => format!(
                "INSERT INTO basket VALUES ({id}, ARRAY(SELECT generate_series({first}, {first} + {count} - 1)))
                 ON CONFLICT (id) DO UPDATE SET items = excluded.items;"
            ),
        }
    };
    case.sql(&String::from_iter((0..rows / 2).map(|_| change())));
}

fn lists(case: &Case) -> u64 {
    let index = items_index(&case.generation());
    case.engine.refresh(&index).unwrap();
    case.engine.count(&index).unwrap()
}

#[test]
fn few_rows_are_listed_and_no_item_outlives_its_source() {
    let (case, rng) = (baskets("unlisted", BASKETS), &mut StdRng::seed_from_u64(1));
    case.bootstrap();
    case.expect_now(KEPT_ITEMS);
    assert!(lists(&case) < u64::from(BASKETS) / 3);
    for _ in 0..3 {
        refill_some(&case, rng, BASKETS);
        case.run(&["run", "--once"]).succeeds();
        case.expect_now(KEPT_ITEMS);
        case.run(&["verify"]).succeeds();
    }
}

#[test]
fn rows_that_shrink_after_a_load_half_wrote_them_leave_no_orphans() {
    let (case, rng) = (
        baskets("half_written", BASKETS),
        &mut StdRng::seed_from_u64(2),
    );
    let proxy = case.proxy_engine();
    let is_second = |item: &BulkItem| item.id.ends_with("|2");
    let gaps = proxy.intercept(
        |request| request.items().len() > 100,
        move |request| request.fail_items(429, "rejected_execution_exception", is_second),
    );
    let daemon = case.start(&["run"]);
    gaps.wait_for_hits(1);
    wait_until("items are written", || {
        let mut generations = case.engine.indices(&format!("{}-*", case.name)).into_iter();
        generations.any(|index| {
            case.engine.refresh(&index).is_ok() && case.engine.count(&index).unwrap() > 100
        })
    });
    daemon.kill();
    drop(gaps);
    case.sql("UPDATE basket SET items = items[:1] WHERE id % 2 = 0");
    refill_some(&case, rng, BASKETS);
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(KEPT_ITEMS);
}

#[test]
fn an_item_added_by_hand_is_drift_at_any_position() {
    let case = baskets("stray_items", BASKETS);
    case.bootstrap();
    let strays = ["3|2", "3|40", "999|1"];
    for id in strays {
        let path = format!("/{}/_doc/{}", case.generation(), id.replace('|', "%7C"));
        case.engine.put(&path, json!({"value": 1}));
    }
    let report = case.run(&["verify", "--json"]).exits(1).json();
    assert_eq!(report["indices"][0]["extra"]["examples"], json!(strays));
    case.run(&["verify", "--repair"]).succeeds();
    case.expect_now(KEPT_ITEMS);
}

/// Format 1 lists every row, as a load of this size still does.
#[test]
fn a_generation_of_format_1_carries_on() {
    let (case, rng) = (baskets("format_1", 20), &mut StdRng::seed_from_u64(3));
    case.bootstrap();
    assert_eq!(
        lists(&case),
        case.db
            .value("SELECT count(*) FROM basket WHERE items <> '{15}'")
            .parse::<u64>()
            .unwrap()
    );
    let generation = case.generation();
    let mut meta = case.engine.mappings(&generation)["_meta"].take();
    meta["pg2search"]["format"] = json!(1);
    case.engine
        .put(&format!("/{generation}/_mapping"), json!({"_meta": meta}));
    refill_some(&case, rng, 20);
    case.run(&["run", "--once"]).succeeds();
    case.expect_now(KEPT_ITEMS);
    assert_eq!(case.generation(), generation);
}
