"""Runs a pg2search binary on empty throwaway servers, and prints all that it stored. See README.md."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

HERE = Path(__file__).parent
SERVER, ENGINE = os.environ["TEST_PG_URL"], os.environ["TEST_SEARCH_URL"]
SHOP = SERVER.rsplit("/", 1)[0] + "/shop"
ENGINES_OWN = (
    "index.uuid",
    "index.creation_date",
    "index.provided_name",
    "index.version.",
    "index.replication.",
)
SET_UP = """
SELECT format('ALTER TABLE %I REPLICA IDENTITY FULL', relname) FROM pg_class WHERE relreplident = 'f' ORDER BY oid;
SELECT format('CREATE PUBLICATION %I FOR TABLE %s WITH (publish = %L, publish_via_partition_root = %L)', pubname,
    (SELECT string_agg(prrelid::regclass::text, ', ' ORDER BY prrelid) FROM pg_publication_rel),
    concat_ws(', ', CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
        CASE WHEN pubdelete THEN 'delete' END, CASE WHEN pubtruncate THEN 'truncate' END), pubviaroot::text)
FROM pg_publication;
SELECT format('COMMENT ON PUBLICATION %I IS %L', pubname, obj_description(oid, 'pg_publication')) FROM pg_publication;
"""


def sql(script, url=SHOP):
    command = ["psql", "-XAtq", "--set=ON_ERROR_STOP=1", url]
    return subprocess.run(
        command, input=script, text=True, stdout=subprocess.PIPE, check=True
    ).stdout.splitlines()


def engine(method, path, body=None):
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(
        ENGINE + path, data, {"content-type": "application/json"}, method=method
    )
    with urllib.request.urlopen(request) as answer:
        return json.load(answer)


def pg2search(*arguments):
    env = {"PG_URL": SHOP, "ELASTICSEARCH_URL": ENGINE}
    command = [Path(sys.argv[1]).resolve(), *arguments, "-c", "schema.json"]
    subprocess.run(command, cwd=HERE, env=env, stdout=sys.stderr, check=True)


def tables_of(record):
    """Finds the entry by its revision, which also proves that revision.sql is this release's."""
    for entry in json.loads((HERE / "schema.json").read_text()):
        nodes = [entry["nodes"], *entry["nodes"].get("children", [])]
        tables = "{" + ",".join(node["table"] for node in nodes) + "}"
        query = f"SELECT pg_temp.revision('{record['fingerprint']}', '{tables}')"
        if sql((HERE / "revision.sql").read_text() + query) == [record["revision"]]:
            return tables
    sys.exit(f"revision.sql does not give the revision of {record}")


def stored():
    yield from ({"sql": statement} for statement in sql(SET_UP))
    patterns = "books*,items*,pets*,devices*,pg2search*"
    indices = engine("GET", f"/{patterns}?expand_wildcards=all&flat_settings=true")
    names = {about["settings"]["index.uuid"]: name for name, about in indices.items()}
    for name, about in sorted(indices.items()):
        about["settings"] = {
            key: value
            for key, value in about["settings"].items()
            if not key.startswith(ENGINES_OWN)
        }
        yield {"create": name, "body": about}
    for name in sorted(indices):
        engine("POST", f"/{name}/_refresh")
        for hit in engine("GET", f"/{name}/_search?size=1000&version=true&sort=_doc")[
            "hits"
        ]["hits"]:
            line = {
                "index": name,
                "id": hit["_id"],
                "version": hit["_version"],
                "source": hit["_source"],
            }
            if hit["_id"].startswith("record:"):
                line["about"] = {
                    "index": names[hit["_source"]["uuid"]],
                    "tables": tables_of(hit["_source"]),
                }
            yield line


sql("CREATE DATABASE shop", SERVER)
sql((HERE / "shop.sql").read_text())
engine("PUT", "/pets", {"mappings": {"properties": {"age": {"type": "integer"}}}})
engine("PUT", "/pets/_doc/theirs", {"age": "1"})
pg2search("bootstrap")
# Leaves documents and lists that a change wrote, beside those of the load.
sql(
    "UPDATE book SET id = id WHERE id = 2; UPDATE basket SET id = id WHERE id = 34; UPDATE cat SET id = id WHERE id = 1"
)
pg2search("run", "--once")
for line in stored():
    print(json.dumps(line))
