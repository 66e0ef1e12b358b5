"""How long each command takes, on a small database and on a large one."""

import statistics
from functools import partial

from ..catalogue import tickets
from ..loading import load
from ..trial import Bench
from . import Cases, Rows

REPEATS = 3


def timed(bench: Bench, rows: int, tables: int) -> Rows:
    with bench.trial(tickets(rows, other_tables=tables - 2)) as trial:
        size = {"tables": tables, "documents": rows}
        yield "bootstrap", size | {"seconds": load(trial)["seconds"]}
        # verify exits with 0 only if it finds no drift.
        yield "verify", size | {"seconds": round(trial.time("verify").seconds, 3)}
        for command in (["check"], ["preview"], ["status"], ["init", "ticket"]):
            schemas = [
                f"new{n}.json" if "init" in command else "schema.json"
                for n in range(REPEATS)
            ]
            seconds = [
                trial.time(*command, schema=schema).seconds for schema in schemas
            ]
            yield command[0], size | {"seconds": round(statistics.median(seconds), 3)}


def cases(bench: Bench) -> Cases:
    return {
        "small": partial(timed, bench, 100, 2),
        "large": partial(timed, bench, bench.share(10), bench.share(0.01)),
    }
