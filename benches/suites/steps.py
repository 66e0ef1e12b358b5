"""Each reshaping feature and flow step, against the ceiling for the documents that it makes."""

from ..loading import against_ceiling
from ..trial import Bench
from ..workload import Json, Workload, entry, many, node
from . import Cases, single

PROGRAM = """
import json, sys
for line in sys.stdin:
    doc = json.loads(line)["doc"]
    print(json.dumps(doc | {"body": doc["body"].upper()}), flush=True)
"""

PLUGIN = """
from pgsync.plugin import Plugin
class Upper(Plugin):
    name = "Upper"
    def transform(self, doc, **kwargs):
        return doc | {"body": doc["body"].upper()}
"""

FILES = {"upper.py": PROGRAM, "plugins/__init__.py": "", "plugins/upper.py": PLUGIN}


def tables(kits: int, size: int) -> str:
    """Kits of `size` parts, which are held as rows, as arrays, and as JSON, XML and CSV."""
    return f"""
    CREATE TABLE tag AS SELECT i AS id, words(i, 1) AS name FROM generate_series(0, 999) i;
    CREATE TABLE part AS
      SELECT i AS id, i / {size} AS kit_id, i % {size} AS place, words(i, 3) AS name
      FROM generate_series(0, {kits * size - 1}) i;
    CREATE TABLE kit AS
      SELECT kit_id AS id, nullif(kit_id / 10, kit_id) AS parent_id, kit_id % 90 + 0.5 AS price, words(kit_id, {size * 5}) AS body,
        array_agg(id % 1000 ORDER BY id) AS tag_ids, array_agg(place % 3 ORDER BY id) AS grades,
        json_agg(json_build_object('name', name) ORDER BY id)::text AS as_json,
        '<kit>' || string_agg('<part><name>' || name || '</name></part>', '' ORDER BY id)
          || '</kit>' AS as_xml,
        E'name\\n' || string_agg('"' || name || '"', E'\\n' ORDER BY id) AS as_csv
      FROM part GROUP BY kit_id;
    ALTER TABLE kit ADD PRIMARY KEY (id), ADD as_levels text
      GENERATED ALWAYS AS ('{{"box": [{{"lid": "on", "part": ' || as_json || '}}]}}') STORED;
    ALTER TABLE kit ADD as_document jsonb GENERATED ALWAYS AS (as_json::jsonb) STORED;
    CREATE INDEX ON kit (parent_id);
    ALTER TABLE tag ADD PRIMARY KEY (id);
    ALTER TABLE part ADD PRIMARY KEY (id), ADD FOREIGN KEY (kit_id) REFERENCES kit;
    CREATE INDEX ON part (kit_id);
    """


def documents(fields: str, where: str = "true") -> str:
    return f"SELECT k.id, jsonb_build_object({fields}) FROM kit k WHERE {where}"


def parts(
    value: str = "jsonb_build_object('name', name)", rest: str = "ORDER BY id"
) -> str:
    return f"(SELECT jsonb_agg({value}) FROM (SELECT * FROM part WHERE kit_id = k.id {rest}) p)"


def with_parts(columns: str = "name", **keys: object) -> Json:
    child = node("part", columns, relationship=many(), **keys)
    if not columns:
        del child["columns"]
    return node("kit", "id body", children=[child])


def parsed(column: str, kind: str, **keys: str) -> Json:
    return entry(
        node("kit", column, transform={"parse": {"on": column, "format": kind, **keys}})
    )


def features() -> dict[str, tuple[Json, str | dict[str, str]]]:
    """By name: the entry of schema.json, and the query for its documents."""
    plain, price, body = node("kit", "price body"), "'price', price", "'body', body"
    both, upper = f"{price}, {body}", documents(f"{price}, 'body', upper(body)")

    def transformed(**transform: object) -> Json:
        return entry(plain | {"transform": transform})

    calculated = ["body", {"name": "cost", "sql": "price * length(body)"}]
    by_array = many("scalar", foreign_key={"parent": ["tag_ids"], "child": ["id"]})
    link = {
        "table": "part",
        "where": "place <> 1",
        "parent": {"kit_id": "id"},
        "child": {"place": "id"},
    }
    tags = node("tag", "name", relationship=many("scalar", through_tables=[link]))
    upward = {
        "type": "one_to_one",
        "variant": "scalar",
        "recursive": True,
        "foreign_key": {"parent": ["parent_id"], "child": ["id"]},
    }
    ancestors = node("kit", "price", label="within", relationship=upward)
    shape = {
        "kit": {"number": "$.id", "text": "$.body"},
        "list": {"$each": "$.part", "$as": {"name": "$.name"}},
    }
    grades = {"grades": {"map": {"0": "low", "1": "fair"}, "default": "high"}}
    branches = [
        [{"output": {"index": "${BENCH}" + suffix}}] for suffix in ("", "_copy")
    ]
    return {
        "none": (entry(plain), documents(both)),
        "where": (
            entry(plain | {"where": "price < 80"}),
            documents(both, "price < 80"),
        ),
        "calculated column": (
            entry(plain | {"columns": calculated}),
            documents(f"{body}, 'cost', price * length(body)"),
        ),
        "order_by and limit": (
            entry(with_parts(order_by="place DESC", limit=2)),
            documents(
                f"'id', id, {body}, 'part', {parts(rest='ORDER BY place DESC LIMIT 2')}"
            ),
        ),
        "aggregate": (
            entry(
                with_parts("", aggregate={"count": "count(*)", "last": "max(place)"})
            ),
            documents(f"""'id', id, {body}, 'part', (SELECT jsonb_build_object('count', count(*),
                         'last', max(place)) FROM part WHERE kit_id = k.id)"""),
        ),
        "array join": (
            entry(
                node(
                    "kit",
                    "id body",
                    children=[node("tag", "name", relationship=by_array)],
                )
            ),
            documents(f"""'id', id, {body}, 'tag',
                (SELECT jsonb_agg(name ORDER BY id) FROM tag WHERE id = ANY (k.tag_ids))"""),
        ),
        "link with a condition": (
            entry(node("kit", "body", children=[tags])),
            documents(f"""{body}, 'tag', (SELECT jsonb_agg(t.name ORDER BY t.id)
                FROM tag t JOIN part p ON t.id = place WHERE kit_id = k.id AND place <> 1)"""),
        ),
        "required": (
            entry(with_parts(required=True)),
            documents(f"'id', id, {body}, 'part', {parts()}"),
        ),
        "recursive": (
            entry(node("kit", "body", children=[ancestors])),
            documents(f"""{body}, 'within', (WITH RECURSIVE up AS (
                SELECT parent_id, price, 1 AS depth FROM kit WHERE id = k.parent_id UNION ALL
                SELECT p.parent_id, p.price, depth + 1 FROM kit p JOIN up ON p.id = up.parent_id)
                SELECT jsonb_agg(price ORDER BY depth) FROM up)"""),
        ),
        "id template": (
            entry(plain, id="kit-{id}"),
            documents(both).replace("k.id", "'kit-' || k.id", 1),
        ),
        "JSON as text": (
            entry(
                node("kit", "body as_document"),
                mapping={"as_document": {"type": "text"}},
            ),
            documents(f"{body}, 'as_document', as_document::text"),
        ),
        "replace": (
            transformed(replace={"body": {"a": "x", "00": "zero"}}),
            documents(
                f"{price}, 'body', replace(replace(body, 'a', 'x'), '00', 'zero')"
            ),
        ),
        "rename": (
            transformed(rename={"body": "text"}),
            documents(f"{price}, 'text', body"),
        ),
        "concat": (
            transformed(concat={"columns": ["price", "body"], "destination": "all"}),
            documents(f"{both}, 'all', price || body"),
        ),
        "shape": (
            entry(with_parts() | {"transform": {"shape": shape}}),
            documents(
                f"'kit', jsonb_build_object('number', id, 'text', body), 'list', {parts()}"
            ),
        ),
        "value_map": (
            entry(node("kit", "body grades", transform={"value_map": grades})),
            documents(
                f"{body}, 'grades', "
                + parts("('{low,fair,high}'::text[])[place % 3 + 1]")
            ),
        ),
        "parse JSON": (parsed("as_json", "json"), documents(f"'as_json', {parts()}")),
        "parse JSON with a join": (
            parsed("as_levels", "json", path="box || part"),
            documents(
                "'as_levels', " + parts("jsonb_build_object('lid', 'on', 'name', name)")
            ),
        ),
        "parse XML": (
            parsed("as_xml", "xml", path="//part"),
            documents(f"'as_xml', {parts()}"),
        ),
        "parse CSV": (
            parsed("as_csv", "csv", options="headers:1"),
            documents(f"'as_csv', {parts()}"),
        ),
        "filter": (
            entry(plain, flow=[{"filter": "@.price < 80"}]),
            documents(both, "price < 80"),
        ),
        "explode": (
            entry(with_parts(), flow=[{"explode": {"on": "part", "keep": ["id"]}}]),
            """SELECT kit_id || '|' || place + 1, jsonb_build_object('id', kit_id, 'name', name)
               FROM part""",
        ),
        "split": (
            entry(plain, flow=[{"split": branches}]),
            {"": documents(both), "_copy": documents(both)},
        ),
        "exec": (entry(plain, flow=[{"exec": ["python3", "upper.py"]}]), upper),
        "plugin": (entry(plain, plugins=["Upper"]), upper),
    }


def cases(bench: Bench) -> Cases:
    """Each load lasts some seconds. `explode` makes many documents of a row, so it gets fewer."""
    found: Cases = {}
    for name, (definition, expect) in features().items():
        queries = {"": expect} if isinstance(expect, str) else expect
        scale = 1 if name == "explode" else 2
        for size, share, items in (("small", 1, 3), ("large", 0.03, 200)):
            setup = tables(bench.share(share * scale), items)
            workload = Workload(setup, [definition], queries, FILES)
            found[f"{name}, {size}"] = single(against_ceiling, bench, workload)
    return found
