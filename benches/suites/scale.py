"""The ends of the range: much data, hardly any, no work, and fresh changes amid heavy work."""

import time

from ..catalogue import catalogue
from ..following import caught_up_daemon, freshness
from ..judge import judge
from ..loading import load
from ..servers import Engine, Failure, cpu_seconds, sql
from ..trial import Bench, peak_mb
from ..workload import Json
from . import Cases, Rows, single

IDLE_SECONDS = 10


def loaded(bench: Bench, documents: int) -> Json:
    with bench.trial(catalogue(documents)) as trial:
        return load(trial)


def tenfold(bench: Bench) -> Rows:
    once = loaded(bench, bench.documents)
    yield "once", once
    large = loaded(bench, bench.share(10))
    yield (
        "ten times",
        large | {"times_as_long": round(large["seconds"] / once["seconds"], 1)},
    )


def daemon(bench: Bench) -> Rows:
    with bench.trial(catalogue(bench.documents)) as trial:
        load(trial)
        pid = caught_up_daemon(trial)
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        used = round(cpu_seconds(pid) - before, 2)
        yield (
            "idle",
            {"seconds": IDLE_SECONDS, "own_cpu_s": used, "peak_mb": peak_mb(pid)},
        )

        rebuild = trial.spawn(trial.program, "bootstrap", "-c", "schema.json")
        figures = freshness(trial, bench.documents, lambda: rebuild.poll() is None)
        if rebuild.returncode:
            raise Failure(
                f"bootstrap beside the daemon exited with {rebuild.returncode}"
            )
        judge(trial, patience=10)
        yield "with a change during a load", figures

        sql(trial.name, "UPDATE region SET name = 'renamed'")
        engine, renamed = Engine(), {"match": {"publisher.region": "renamed"}}
        deadline = time.monotonic() + 600

        def spreading() -> bool:
            # No forced refresh: the index's own is soon enough to tell that the work is over.
            done = engine.call("POST", f"/{trial.name}/_count", {"query": renamed})[
                "count"
            ]
            return bool(done < bench.documents) and time.monotonic() < deadline

        figures = freshness(trial, bench.documents, spreading)
        judge(trial)
        yield "with a change during a fan-out", figures


def cases(bench: Bench) -> Cases:
    return {
        "ten rows": single(loaded, bench, 10),
        "daemon": lambda: daemon(bench),
        "the data": lambda: tenfold(bench),
    }
