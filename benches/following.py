"""Times a running daemon: backlogs, and the wait from a commit to its document."""

import os
import signal
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count

from .judge import judge
from .servers import Engine, Failure, Session, postgres_cpu, sql, wait_for
from .trial import Trial, peak_mb
from .workload import Json

MARKS = count(1001)


@dataclass(frozen=True)
class Change:
    """An update that sets `field` to `{mark}`: in the document `{id}`, or without that in all."""

    field: str
    statement: str

    def of(self, key: int | str, mark: int) -> str:
        return self.statement.format(id=key, mark=mark)

    def shows(self, engine: Engine, index: str, key: int, mark: int) -> bool:
        hit = engine.call("GET", f"/{index}/_doc/{key}?_source_includes={self.field}")
        return hit is not None and f"'mark': {mark}" in str(hit["_source"])


ALBUM = Change("mark", "UPDATE album SET mark = {mark} WHERE id = {id}")


def wait_until_readable(
    index: str, change: Change, key: int, mark: int, since: float
) -> float:
    """Milliseconds from `since` until a GET by id shows the mark, to within a tenth."""
    engine = Engine()
    while not change.shows(engine, index, key, mark):
        waited = time.monotonic() - since
        if waited > 300:
            raise Failure(f"a change to {key} did not show in five minutes")
        time.sleep(max(0.001, waited / 10))
    return (time.monotonic() - since) * 1000


def caught_up_daemon(trial: Trial, change: Change = ALBUM) -> int:
    """Starts the daemon and returns its process id once a change has gone all the way through."""
    pid, mark = trial.follow(), next(MARKS)
    sql(trial.name, change.of(1, mark))
    wait_until_readable(trial.name, change, 1, mark, time.monotonic())
    return pid


def one_by_one(change: Change, documents: int, mark: int) -> str:
    return f"""DO $$ BEGIN FOR turn IN 1..{documents} LOOP
               {change.of("turn", mark)}; COMMIT; END LOOP; END $$"""


def backlog(
    trial: Trial, pid: int, change: Change, documents: int, patience: float
) -> Json:
    """Writes while the daemon is paused, then times it until a search finds every change.

    Past `patience` seconds the rate is that of the documents done by then.
    """
    engine, mark = Engine(), next(MARKS)
    each = "{id}" in change.statement
    writes = one_by_one(change, documents, mark) if each else change.of("", mark)
    os.killpg(pid, signal.SIGSTOP)
    sql(trial.name, f"SET synchronous_commit = off; {writes}; CHECKPOINT")
    before, start = postgres_cpu(), time.monotonic()
    os.killpg(pid, signal.SIGCONT)

    def late() -> bool:
        return time.monotonic() - start > patience

    # A count needs a refresh, which slows indexing, so first watch the last document alone.
    while not change.shows(engine, trial.name, documents, mark) and not late():
        time.sleep(0.02)
    while True:
        seconds = time.monotonic() - start
        done = engine.count(trial.name, {"term": {change.field: mark}})
        if done == documents or late():
            break
        time.sleep(0.02)
    figures = {
        "documents": done,
        "docs_per_s": round(done / seconds),
        "postgres_cpu_s": round(postgres_cpu() - before, 2),
        "peak_mb": peak_mb(pid),
        "finished": done == documents,
    }
    if done == documents:
        judge(trial)
    elif trial.exact:
        raise Failure(f"only {done} of {documents} changes showed in {patience} s")
    return figures


def percentiles(waits: list[float]) -> Json:
    return {
        "probes": len(waits),
        "p50_ms": round(statistics.median(waits), 1),
        "p95_ms": round(sorted(waits)[len(waits) * 95 // 100], 1),
        "max_ms": round(max(waits), 1),
    }


def latency(trial: Trial, changes: int) -> Json:
    """Commits 200 changes a second and follows every fifteenth to the index."""
    mark, probes = next(MARKS), []
    with closing(Session(trial.name)) as session, ThreadPoolExecutor(100) as pool:
        start = time.monotonic()
        for key in range(1, changes + 1):
            time.sleep(max(0, start + key / 200 - time.monotonic()))
            at = session.commit(ALBUM.of(key, mark))
            if key % 15 == 0 or key == changes:
                probes.append(
                    pool.submit(wait_until_readable, trial.name, ALBUM, key, mark, at)
                )
    engine, marked = Engine(), {"term": {"mark": mark}}
    wait_for(
        "every change",
        lambda: engine.count(trial.name, marked) == changes,
        120,
        pause=0.2,
    )
    judge(trial)
    return percentiles([probe.result() for probe in probes])


def freshness(trial: Trial, documents: int, busy: Callable[[], bool]) -> Json:
    """Follows one change after another to the index, for as long as other work keeps it busy."""
    waits: list[float] = []
    with closing(Session(trial.name)) as session:
        while not waits or busy():
            key, mark = documents - len(waits) * 7919 % documents, next(MARKS)
            at = session.commit(ALBUM.of(key, mark))
            waits.append(wait_until_readable(trial.name, ALBUM, key, mark, at))
            time.sleep(0.2)
    return percentiles(waits)
