"""pg2search, PGSync and the engine's ceiling on the catalogue."""

from functools import partial

from ..catalogue import SHAPES, catalogue
from ..following import ALBUM, Change, backlog, caught_up_daemon, latency
from ..loading import load, load_and_ceiling
from ..trial import Bench
from . import Cases, Rows

TRACK = Change("tracks.mark", "UPDATE track SET mark = {mark} WHERE id = {id}")
EVERY_ALBUM = Change("mark", "UPDATE album SET mark = {mark}")


def race(bench: Bench, shape: str, pgsync: str | None) -> Rows:
    with bench.trial(catalogue(bench.documents, shape), pgsync) as trial:
        yield "load", load(trial) if pgsync else load_and_ceiling(trial)
        pid = caught_up_daemon(trial)
        if shape == "nested":
            yield "latency", latency(trial, min(1500, bench.documents))
        yield "root", backlog(trial, pid, ALBUM, bench.share(0.2), 600)
        if shape == "nested":
            yield "child", backlog(trial, pid, TRACK, bench.share(0.2), 600)
            yield (
                "bulk",
                backlog(
                    trial, pid, EVERY_ALBUM, bench.documents, 30 if pgsync else 600
                ),
            )


def cases(bench: Bench) -> Cases:
    found: Cases = {}
    for shape in SHAPES:
        found[f"{shape} pg2search"] = partial(race, bench, shape, None)
        if bench.pgsync:
            found[f"{shape} PGSync"] = partial(race, bench, shape, bench.pgsync)
    return found
