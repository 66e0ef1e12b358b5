"""What is indexed: tables, a schema.json, and the SQL that says what the documents must be."""

import statistics
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# words(seed, count) cuts text out of one long passage, which is far quicker than drawing each word.
# The passage has a skewed vocabulary, as real text has, and a word starts at every 35th byte.
WORDS = """
SELECT setseed(0.5);
CREATE TABLE passage AS
  SELECT string_agg(left(md5(floor(20000 * random() ^ 3)::text), 4 + w % 5), ' ')::bytea AS text
  FROM generate_series(1, 200000) w;
CREATE FUNCTION passage() RETURNS bytea LANGUAGE sql IMMUTABLE AS 'SELECT text FROM passage';
CREATE FUNCTION words(seed bigint, count int) RETURNS text LANGUAGE sql AS $$
  SELECT rtrim(encode(substr(passage(), 1 + 35 * (hashint8(seed) & 32767), 7 * count - 1), 'escape'))
$$;
"""


@dataclass(frozen=True)
class Workload:
    setup: str
    entries: list[Json]
    """schema.json. `${BENCH}` is the name of the database and the start of each index's name."""
    expect: dict[str, str]
    """By the rest of the index's name: a query that gives each document's id and content."""
    files: dict[str, str] = field(default_factory=dict)


def medians(rounds: list[Json]) -> Json:
    """Each figure's median over the rounds."""
    return {
        key: round(
            statistics.median(figures[key] for figures in rounds),
            None if isinstance(value, int) else 3,
        )
        for key, value in rounds[0].items()
        if not isinstance(value, bool)
    }


def entry(root: Json, suffix: str = "", **keys: object) -> Json:
    return {"database": "${BENCH}", "index": "${BENCH}" + suffix, "nodes": root, **keys}


def node(table: str, columns: str = "", **keys: object) -> Json:
    return {"table": table, "columns": columns.split(), **keys}


def one(variant: str = "object", **keys: object) -> Json:
    return {"type": "one_to_one", "variant": variant, **keys}


def many(variant: str = "object", **keys: object) -> Json:
    return {"type": "one_to_many", "variant": variant, **keys}
