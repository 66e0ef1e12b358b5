"""Loads of other shapes than the catalogue, each against its own ceiling."""

from contextlib import closing
from dataclasses import replace

from ..catalogue import catalogue
from ..loading import against_ceiling, load_and_ceiling
from ..proxies import Relay
from ..servers import SEARCH_URL, database_url
from ..trial import Bench
from ..workload import Json, Workload, entry, many, node
from . import Cases, single


def orders(
    count: int,
    key: dict[str, tuple[str, str]],
    lines: int = 3,
    indexed: bool = True,
    partitions: int = 0,
) -> Workload:
    """Orders and their lines. `key` gives each key column's type, and its value for order `i`."""
    names = ", ".join(key)
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in key.items())
    values = ", ".join(value for _, value in key.values())
    by_hash = "PARTITION BY HASH ({})" if partitions else ""
    setup = f"""
    CREATE TABLE purchase ({columns}, buyer text, remark text, total numeric) {by_hash.format(names)};
    CREATE TABLE line (line_no int, {columns}, article text) {by_hash.format("line_no")};
    SELECT format('CREATE TABLE %s_%s PARTITION OF %1$s
                   FOR VALUES WITH (MODULUS {partitions}, REMAINDER %2$s)', parent, part)
    FROM unnest(ARRAY['purchase', 'line']) parent, generate_series(0, {partitions - 1}) part \\gexec
    INSERT INTO purchase
      SELECT {values}, words(i, 2), words(-i, 20), i % 9000 / 4.0 FROM generate_series(1, {count}) i;
    INSERT INTO line SELECT n, {values}, words(n, 4)
      FROM generate_series(1, {count * lines}) n, LATERAL (SELECT n % {count} + 1) owner (i);
    ALTER TABLE purchase ADD PRIMARY KEY ({names});
    ALTER TABLE line ADD PRIMARY KEY (line_no), ADD FOREIGN KEY ({names}) REFERENCES purchase;
    {f"CREATE INDEX ON line ({names});" if indexed else ""}
    """
    same_key = " AND ".join(f"l.{name} = p.{name}" for name in key)
    expect = f"""
    SELECT concat_ws('|', {", ".join(sorted(key))}), to_jsonb(p) || jsonb_build_object('line',
      (SELECT jsonb_agg(jsonb_build_object('line_no', line_no, 'article', article) ORDER BY line_no)
       FROM line l WHERE {same_key}))
    FROM purchase p"""
    root = node(
        "purchase", children=[node("line", "line_no article", relationship=many())]
    )
    return Workload(setup, [entry(root)], {"": expect})


def table(rows: int, columns: str) -> Workload:
    setup = f"""
    CREATE TABLE record AS SELECT i AS id, {columns} FROM generate_series(1, {rows}) i;
    ALTER TABLE record ADD PRIMARY KEY (id);"""
    return Workload(
        setup, [entry(node("record"))], {"": "SELECT id, to_jsonb(r) FROM record r"}
    )


def wide(rows: int) -> Workload:
    kinds = (
        "i * {0}",
        "left(md5((i % 997 * {0})::text), 12)",
        "round(i / {0}.0, 2)",
        "(i + {0}) % 3 = 0",
        "timestamptz '2020-01-01Z' + (i + {0}) * interval '1 hour'",
    )
    return table(
        rows, ", ".join(f"{kinds[n % 5].format(n)} AS c{n}" for n in range(1, 200))
    )


def twenty_indices(rows: int) -> Workload:
    one_index, suffixes = (
        table(rows, "words(i, 30) AS body"),
        [f"_{n:02}" for n in range(20)],
    )
    setup = one_index.setup + "".join(
        f"""CREATE TABLE record{suffix} (LIKE record INCLUDING ALL);
            INSERT INTO record{suffix} TABLE record;"""
        for suffix in suffixes
    )
    entries = [entry(node(f"record{suffix}"), suffix) for suffix in suffixes]
    return Workload(setup, entries, dict.fromkeys(suffixes, one_index.expect[""]))


def heavy_transforms(rows: int) -> Workload:
    """Six text fields with eight replacements each, all renamed, then joined twice."""
    fields = [f"f{n}" for n in range(6)]
    plain = table(rows, ", ".join(f"words(i * 6 + {f[1]}, 6) AS {f}" for f in fields))
    transform = {
        "replace": {
            field: dict(zip("01234567", "ghijklmn", strict=True)) for field in fields
        },
        "rename": {field: f"new_{field}" for field in fields},
        "concat": [
            {
                "columns": ["new_f0", "new_f1", "new_f2"],
                "destination": "head",
                "delimiter": " ",
            },
            {
                "columns": ["head", "and", "new_f5"],
                "destination": "summary",
                "delimiter": " ",
            },
        ],
    }
    changed = ", ".join(
        f"translate({f}, '01234567', 'ghijklmn') AS new_{f}" for f in fields
    )
    expect = f"""
    SELECT id, to_jsonb(r) || jsonb_build_object('head', head, 'summary', head || ' and ' || new_f5)
    FROM (SELECT id, {changed} FROM record) r, concat_ws(' ', new_f0, new_f1, new_f2) head"""
    root = node("record", transform=transform)
    return replace(plain, entries=[entry(root)], expect={"": expect})


def distant_servers(bench: Bench) -> Json:
    """20 ms are added to each round trip. The ceiling is taken without them."""
    with (
        bench.trial(catalogue(bench.documents)) as trial,
        closing(Relay(database_url(trial.name), 5432, 0.02)) as postgres,
        closing(Relay(SEARCH_URL, 80, 0.02)) as engine,
    ):
        trial.env |= {"PG_URL": postgres.url, "ELASTICSEARCH_URL": engine.url}
        return load_and_ceiling(trial, bench.rounds)


def cases(bench: Bench) -> Cases:
    count, serial = bench.documents, {"id": ("int", "i")}
    workloads = {
        "uuid key": orders(count, {"id": ("uuid", "md5(i::text)::uuid")}),
        "text key": orders(count, {"id": ("text", "'order/' || md5(i::text)")}),
        "composite key": orders(
            count, {"shop": ("text", "'s' || i % 40"), "id": ("int", "i / 40")}
        ),
        "200 columns": wide(bench.share(0.16)),
        "100 kB documents": table(bench.share(0.008), "words(i, 14300) AS body"),
        "50,000 children": orders(16, serial, lines=bench.share(0.5)),
        "unindexed join column": orders(count, serial, indexed=False),
        "partitioned tables": orders(count, serial, partitions=16),
        "twenty indices": twenty_indices(bench.share(0.1)),
        "heavy transforms": heavy_transforms(bench.share(0.6)),
    }
    found = {
        name: single(against_ceiling, bench, load) for name, load in workloads.items()
    }
    return found | {"20 ms to each server": single(distant_servers, bench)}
