use serde_json::{Value, json};

use crate::support::*;

fn found(case: &Case, field: &str, value: Value) -> Value {
    let query = json!({"query": {"term": {field: value}}});
    case.engine.post(&format!("/{}/_count", case.name), query)["count"].take()
}

#[test]
fn a_term_finds_a_uuid_and_an_enum() {
    let (case, id) = (
        Case::new("keywords"),
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    );
    case.sql(&format!(
        "CREATE TYPE state AS ENUM ('In Stock', 'Sold Out');
         CREATE TABLE item (id uuid PRIMARY KEY, states state[]);
         INSERT INTO item VALUES ('{id}', '{{In Stock}}'), (gen_random_uuid(), '{{Sold Out}}')"
    ));
    case.nodes(json!({"table": "item"}));
    case.bootstrap();
    for (field, value) in [("id", id), ("states", "In Stock")] {
        assert_eq!(found(&case, field, json!(value)), 1);
        assert_eq!(found(&case, &format!("{field}.keyword"), json!(value)), 1);
    }
}

#[test]
fn a_term_tells_large_integers_in_json_apart_and_fractions_still_work() {
    let case = Case::new("wide_integers");
    case.sql(
        r#"CREATE TABLE post (id int PRIMARY KEY, data jsonb); INSERT INTO post VALUES
        (1, '{"by": {"id": 9007199254740992}, "hash": 18446744073709551614, "n": 1}'),
        (2, '{"by": {"id": 9007199254740993}, "hash": 18446744073709551615, "n": 2.5}')"#,
    );
    case.nodes(json!({"table": "post"}));
    case.bootstrap();
    case.expect_now("SELECT id, to_jsonb(post) FROM post");
    assert_eq!(
        found(&case, "data.by.id", json!(9_007_199_254_740_993_u64)),
        1
    );
    assert_eq!(found(&case, "data.hash", json!(u64::MAX.to_string())), 1);
    assert_eq!(found(&case, "data.n", json!(2.5)), 1);
    assert_eq!(found(&case, "data.n", json!(2)), 0);
    case.run(&["verify"]).succeeds();
}
