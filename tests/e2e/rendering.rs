//! Values are rendered from the binary wire format, and must come out as `to_jsonb` gives them.

use serde_json::json;

use crate::support::*;

#[test]
fn seeded_numbers_and_times_of_every_magnitude_match_to_jsonb() {
    let case = Case::new("rendering");
    case.sql(
        "SELECT setseed(0.31);
         CREATE FUNCTION scaled(low int, high int) RETURNS float8 LANGUAGE sql
           AS 'SELECT (random() - 0.5) * 10 ^ (low + floor(random() * (high - low)))';
         CREATE TABLE sample AS SELECT id, scaled(-30, 38)::real AS single, scaled(7, 11)::real AS large_single,
           scaled(-300, 300) AS twice, scaled(16, 24) AS large_twice, (id || 'e' || id % 9 + 15)::float8 AS round_twice,
           round(scaled(-12, 40)::numeric, id % 23 - 3) AS exact,
           date '2000-01-01' + (scaled(0, 7) / 3)::int AS day,
           timestamp '2000-01-01' + scaled(-3, 12) / 2 * interval '1 second' AS moment,
           timestamptz '1970-01-01Z' + id * id * interval '1 day 0.25 seconds' AS instant
         FROM generate_series(1, 3000) id",
    );
    case.nodes(json!({"table": "sample", "primary_key": ["id"]}));
    case.bootstrap();
    case.expect_now("SELECT id, to_jsonb(sample) FROM sample");
}
