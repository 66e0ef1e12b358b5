"""Compares the indices with the database: every count, and a sample of whole documents."""

import json
import time
from typing import Any

from .servers import Engine, Failure, sql
from .trial import Trial


def expected_count(trial: Trial, query: str) -> int:
    return int(sql(trial.name, f"SELECT count(*) FROM ({query}) AS expected"))


def loosened(value: Any) -> Any:
    """PGSync adds `_meta` to a document and promises no order in its arrays."""
    if isinstance(value, dict):
        return {key: loosened(value[key]) for key in sorted(value) if key != "_meta"}
    if isinstance(value, list):
        return sorted(map(loosened, value), key=repr)
    return value


def compare(trial: Trial, index: str, query: str) -> int:
    engine, total = Engine(), expected_count(trial, query)
    found = engine.count(index)
    if found != total:
        raise Failure(f"{index} has {found} documents, and the database {total}")
    rows = sql(
        trial.name,
        f"""SELECT jsonb_build_array(id::text, doc) FROM ({query}) AS expected (id, doc)
            WHERE hashtext(id::text) % {max(1, total // trial.sample)} = 0""",
    )
    sample = [json.loads(row) for row in rows.split("\n") if row]
    for start in range(0, len(sample), 200):
        page = dict(sample[start : start + 200])
        for hit in engine.call("POST", f"/{index}/_mget", {"ids": list(page)})["docs"]:
            want, have = page[hit["_id"]], hit.get("_source")
            if want != have and (trial.exact or loosened(want) != loosened(have)):
                raise Failure(
                    f"{index}/{hit['_id']} is {have!s:.400}, not {want!s:.400}"
                )
    return total


def judge(trial: Trial, patience: float = 0) -> int:
    """The number of documents, once all indices are right; they get `patience` seconds for that."""
    deadline = time.monotonic() + patience
    while True:
        try:
            queries = trial.workload.expect.items()
            return sum(
                compare(trial, trial.name + suffix, query) for suffix, query in queries
            )
        except Failure:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.5)
