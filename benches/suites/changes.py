"""Following where it is hard: a large index, searches, many indices, a join with no index."""

import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import cycle

from ..catalogue import catalogue, tickets
from ..following import (
    ALBUM,
    EVERY_ALBUM,
    TICKET,
    backlog,
    caught_up_daemon,
    first,
    trickle,
    until_readable,
    until_searchable,
)
from ..judge import judge
from ..loading import REQUEST_SIZES, load, overwrite
from ..servers import Engine, cpu_seconds, postgres_cpu, sql, wait_for
from ..trial import Bench, Trial, peak_mb
from ..workload import Json, entry, medians
from . import Cases, Rows, single

IDLE_SECONDS = 15


def large_index(bench: Bench) -> Rows:
    """Backlogs and the ceiling's overwrites take turns, each on its own documents from all over the index."""
    albums, engine = bench.share(10), Engine()
    step = albums // bench.share(0.2)
    slices = cycle(first(albums)[start::step] for start in range(step))
    with bench.trial(catalogue(albums)) as trial:
        yield "load", load(trial)
        pid = caught_up_daemon(trial)
        wait_for(
            "the load's merges",
            lambda: not engine.counter(trial.index, "merges", "current"),
            600,
            pause=0.5,
        )
        backlogs = []
        rates: dict[int, list[float]] = {size: [] for size in REQUEST_SIZES}
        for _ in range(bench.rounds):
            backlogs.append(backlog(trial, pid, ALBUM, next(slices)))
            for size, found in rates.items():
                found.append(overwrite(trial.index, next(slices), size))
        figures, ceiling = (
            medians(backlogs),
            max(map(statistics.median, rates.values())),
        )
        percent = round(100 * figures["docs_per_s"] / ceiling)
        yield (
            "backlog",
            figures | {"ceiling_per_s": round(ceiling), "percent_of_ceiling": percent},
        )
        yield "commit to readable", until_readable(trial, albums)
        yield "commit to searchable", until_searchable(trial, albums)


@contextmanager
def searches(index: str) -> Iterator[None]:
    """Ten cheap searches a second, so that what they cost is mostly the refreshes that they cause."""
    over = threading.Event()

    def search() -> None:
        engine = Engine()
        while not over.wait(0.1):
            engine.found(index, {"term": {"id": 1}})

    with ThreadPoolExecutor(1) as pool:
        searcher = pool.submit(search)
        try:
            yield
        finally:
            over.set()
        searcher.result()


def searched_backlog(bench: Bench) -> Rows:
    """One transaction that changes every document, with refreshes off and with searches, in turns."""
    workload, engine = catalogue(bench.documents), Engine()
    rounds: dict[bool, list[Json]] = {False: [], True: []}
    with bench.trial(workload) as trial:
        load(trial)
        pid = caught_up_daemon(trial)
        for _ in range(bench.rounds):
            for searched, rows in rounds.items():
                interval = {"index.refresh_interval": None if searched else "-1"}
                engine.call("PUT", f"/{trial.index}/_settings", interval)
                with searches(trial.index) if searched else nullcontext():
                    time.sleep(2.5)
                    before = engine.counter(trial.index, "refresh", "external_total")
                    figures = backlog(
                        trial, pid, EVERY_ALBUM, first(bench.documents), not searched
                    )
                after = engine.counter(trial.index, "refresh", "external_total")
                rows.append(figures | {"refreshes": after - before})
    alone, beside = medians(rounds[False]), medians(rounds[True])
    yield "refreshed once", alone
    percent = round(100 * beside["docs_per_s"] / alone["docs_per_s"])
    yield "ten a second", beside | {"percent_of_unrefreshed": percent}


def idle_indices(bench: Bench) -> Json:
    small, engine = tickets(10), Engine()
    suffixes = [f"_{number:03}" for number in range(bench.share(0.003))]
    workload = replace(
        small,
        entries=[entry(small.entries[0]["nodes"], suffix) for suffix in suffixes],
        expect=dict.fromkeys(suffixes, small.expect[""]),
    )
    with bench.trial(workload) as trial:
        trial.load()
        pid = caught_up_daemon(trial, TICKET)
        judge(trial, patience=60)
        # The change's own checkpoints are not idle writes.
        time.sleep(2)
        writes, cpu = engine.writes("pg2search-state"), cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        writes = engine.writes("pg2search-state") - writes
        return {
            "indices": len(suffixes),
            "seconds": IDLE_SECONDS,
            "state_writes_per_s": round(writes / IDLE_SECONDS, 1),
            "own_cpu_s": round(cpu_seconds(pid) - cpu, 2),
            "peak_mb": peak_mb(pid),
        }


def track_scans(trial: Trial) -> int:
    """Stops the daemon first, since a connection may keep its counts to itself until it ends."""
    trial.stop()
    connections = f"""SELECT count(*) FROM pg_stat_activity
                      WHERE datname = '{trial.name}' AND backend_type = 'client backend'"""
    wait_for("the connections to end", lambda: sql("postgres", connections) == "0", 60)
    time.sleep(1)
    return int(
        sql(
            trial.name,
            "SELECT seq_scan FROM pg_stat_user_tables WHERE relname = 'track'",
        )
    )


def unindexed_join(bench: Bench) -> Json:
    """Forty albums change each second, and their tracks can be found only by a scan."""
    workload, changes = catalogue(bench.documents), min(600, bench.documents)
    # A parallel scan would be counted once for each worker.
    setup = f"""{workload.setup}
    DROP INDEX track_album_id_idx;
    ALTER TABLE track SET (parallel_workers = 0);"""
    with bench.trial(replace(workload, setup=setup)) as trial:
        trial.load()
        scans = track_scans(trial)
        caught_up_daemon(trial)
        cpu, start = postgres_cpu(), time.monotonic()
        waits = trickle(trial, changes, 40)
        seconds, cpu = time.monotonic() - start, postgres_cpu() - cpu
        scans = track_scans(trial) - scans
        # The judge's query would scan once for each document.
        sql(trial.name, "CREATE INDEX ON track (album_id)")
        judge(trial)
    return waits | {
        "changes": changes,
        "seconds": round(seconds, 1),
        "scans": scans,
        "postgres_cpu_s": round(cpu, 2),
        "postgres_percent": round(100 * cpu / seconds),
    }


def cases(bench: Bench) -> Cases:
    return {
        "large index": lambda: large_index(bench),
        "backlog with searches": lambda: searched_backlog(bench),
        "idle indices": single(idle_indices, bench),
        "unindexed join": single(unindexed_join, bench),
    }
