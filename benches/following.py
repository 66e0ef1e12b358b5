"""Times a running daemon: backlogs, and the wait from a commit to its document."""

import os
import random
import signal
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count

from .judge import judge
from .servers import Engine, Failure, Session, cpu_seconds, postgres_cpu, sql, wait_for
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
TRACK = Change("tracks.mark", "UPDATE track SET mark = {mark} WHERE id = {id}")
EVERY_ALBUM = Change("mark", "UPDATE album SET mark = {mark}")
TICKET = Change("mark", "UPDATE ticket SET mark = {mark} WHERE id = {id}")


def waited_ms(shows: Callable[[Engine], bool], since: float) -> float:
    """Milliseconds from `since` until the engine shows a change, to within a tenth."""
    engine = Engine()
    while not shows(engine):
        waited = time.monotonic() - since
        if waited > 300:
            raise Failure("a change did not show in five minutes")
        time.sleep(max(0.001, waited / 10))
    return (time.monotonic() - since) * 1000


def wait_until_readable(
    index: str, change: Change, key: int, mark: int, since: float
) -> float:
    return waited_ms(lambda engine: change.shows(engine, index, key, mark), since)


def wait_until_searchable(index: str, mark: int, since: float) -> float:
    marked = {"term": {"mark": mark}}
    return waited_ms(lambda engine: engine.found(index, marked) > 0, since)


def caught_up_daemon(trial: Trial, change: Change = ALBUM) -> int:
    """Starts the daemon and returns its process id once a change has gone all the way through."""
    pid, mark = trial.follow(), next(MARKS)
    sql(trial.name, change.of(1, mark))
    wait_until_readable(trial.index, change, 1, mark, time.monotonic())
    return pid


def one_by_one(change: Change, keys: range, mark: int) -> str:
    return f"""DO $$ BEGIN FOR turn IN {keys[0]}..{keys[-1]} BY {keys.step} LOOP
               {change.of("turn", mark)}; COMMIT; END LOOP; END $$"""


class Drain:
    """Writes while the daemon is paused. The clock starts when it is let go."""

    def __init__(self, trial: Trial, pid: int, writes: str) -> None:
        self.trial, self.pid = trial, pid
        os.killpg(pid, signal.SIGSTOP)
        sql(trial.name, f"SET synchronous_commit = off; {writes}; CHECKPOINT")
        self.own_cpu, self.postgres_cpu = cpu_seconds(pid), postgres_cpu()
        self.start = time.monotonic()
        os.killpg(pid, signal.SIGCONT)

    def seconds(self) -> float:
        return time.monotonic() - self.start

    def until_found(
        self, last: Callable[[Engine], bool], query: Json, documents: int
    ) -> bool:
        """Waits until a search finds the documents. False if a peer had to be stopped first."""
        engine, trial = Engine(), self.trial
        # Searches make an idle index refresh, which slows indexing, so first watch the last change by id.
        for done in (last, lambda _: engine.found(trial.index, query) == documents):
            while not done(engine):
                if self.seconds() > trial.patience:
                    if not trial.may_be_stopped:
                        found = engine.found(trial.index, query)
                        raise Failure(
                            f"only {found} of {documents} changes showed in {trial.patience} s"
                        )
                    os.killpg(self.pid, signal.SIGSTOP)
                    return False
                time.sleep(0.01)
        return True

    def costs(self) -> Json:
        return {
            "own_cpu_s": round(cpu_seconds(self.pid) - self.own_cpu, 2),
            "postgres_cpu_s": round(postgres_cpu() - self.postgres_cpu, 2),
            "peak_mb": peak_mb(self.pid),
        }


def first(documents: int) -> range:
    return range(1, documents + 1)


def backlog(
    trial: Trial, pid: int, change: Change, keys: range, refresh: bool = False
) -> Json:
    """Changes these documents while the daemon is paused, then times it until a search finds them all.

    A peer that is stopped gets the rate of the documents done by then. With `refresh`, we refresh
    the index once it has every change.
    """
    mark = next(MARKS)
    each = "{id}" in change.statement
    marked = {"term": {change.field: mark}}
    writes = Engine().writes(trial.index)
    drain = Drain(
        trial, pid, one_by_one(change, keys, mark) if each else change.of("", mark)
    )

    def is_written(engine: Engine) -> bool:
        if refresh:
            due = engine.writes(trial.index) - writes >= len(keys)
            return due and engine.count(trial.index, marked) == len(keys)
        return change.shows(engine, trial.index, keys[-1], mark)

    finished = drain.until_found(is_written, marked, len(keys))
    seconds, costs = drain.seconds(), drain.costs()
    done = Engine().count(trial.index, marked)
    if finished:
        judge(trial)
    return {
        "documents": done,
        "docs_per_s": round(done / seconds),
        **costs,
        "finished": finished,
    }


def percentiles(waits: list[float]) -> Json:
    return {
        "probes": len(waits),
        "p50_ms": round(statistics.median(waits), 1),
        "p95_ms": round(sorted(waits)[len(waits) * 95 // 100], 1),
        "max_ms": round(max(waits), 1),
    }


def trickle(trial: Trial, changes: int, per_second: int) -> Json:
    """Commits changes at a steady rate, and follows every fifteenth until a GET by id shows it."""
    mark, probes = next(MARKS), []
    with closing(Session(trial.name)) as session, ThreadPoolExecutor(100) as pool:
        start = time.monotonic()
        for key in first(changes):
            time.sleep(max(0, start + key / per_second - time.monotonic()))
            at = session.commit(ALBUM.of(key, mark))
            if key % 15 == 0 or key == changes:
                probes.append(
                    pool.submit(wait_until_readable, trial.index, ALBUM, key, mark, at)
                )
    engine, marked = Engine(), {"term": {"mark": mark}}
    wait_for(
        "every change",
        lambda: engine.count(trial.index, marked) == changes,
        120,
        pause=0.2,
    )
    return percentiles([probe.result() for probe in probes])


def until_readable(trial: Trial, documents: int) -> Json:
    """From a commit until a GET by id shows it, at 200 changes a second."""
    figures = trickle(trial, min(1500, documents), 200)
    judge(trial)
    return figures


def until_searchable(trial: Trial, documents: int) -> Json:
    """From a commit until a search finds it, at about three changes a second.

    The gaps are random and do not wait for the probes, so they keep step with no program's timer.
    """
    chance, probes = random.Random(1), []
    keys = chance.sample(first(documents), min(40, max(2, documents // 100)))
    with closing(Session(trial.name)) as session, ThreadPoolExecutor(40) as pool:
        for key in keys:
            time.sleep(chance.uniform(1 / 6, 1 / 2))
            mark = next(MARKS)
            at = session.commit(ALBUM.of(key, mark))
            probes.append(pool.submit(wait_until_searchable, trial.index, mark, at))
    judge(trial)
    return percentiles([probe.result() for probe in probes])


def freshness(trial: Trial, documents: int, busy: Callable[[], bool]) -> Json:
    """Follows one change after another to the index, for as long as other work keeps it busy."""
    waits: list[float] = []
    with closing(Session(trial.name)) as session:
        while not waits or busy():
            key, mark = documents - len(waits) * 7919 % documents, next(MARKS)
            at = session.commit(ALBUM.of(key, mark))
            waits.append(wait_until_readable(trial.index, ALBUM, key, mark, at))
            time.sleep(0.2)
    return percentiles(waits)
