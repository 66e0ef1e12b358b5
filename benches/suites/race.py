"""pg2search, its peers and the engine's ceiling on the catalogue."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from ..catalogue import catalogue
from ..everyday import everyday
from ..following import (
    ALBUM,
    EVERY_ALBUM,
    TRACK,
    backlog,
    caught_up_daemon,
    first,
    until_readable,
    until_searchable,
)
from ..judge import judge
from ..loading import load, load_and_ceiling
from ..plain import MAPPING, plain
from ..servers import Engine, Failure
from ..trial import Bench, Contestant, Trial
from ..workload import Json, medians
from . import Cases, Rows

# For each shape, the peer that can build its documents, and what is timed after the load.
# The everyday mix comes before the backlogs, which would show the daemon every row.
SHAPES = {
    "nested": ("PGSync", ("searchable", "latency", "root", "child", "bulk")),
    "flat": ("PGSync", ("root",)),
    "plain": ("flusso", ("searchable", "everyday", "root", "child", "bulk")),
}


def judge_plain(trial: Trial) -> int:
    """Also proves that a search found the load as it ended, and that the mapping is the common one."""
    engine = Engine()
    found, documents = engine.found(trial.index), judge(trial)
    if found != documents:
        raise Failure(f"a search found {found} of {documents} documents after the load")
    (index,) = engine.call("GET", f"/{trial.index}/_mapping").values()
    if index["mappings"]["properties"] != MAPPING["properties"]:
        raise Failure(
            f"{trial.title} made another mapping: {index['mappings']['properties']}"
        )
    return documents


def lap(bench: Bench, shape: str, who: Contestant) -> Rows:
    """One program's turn at every figure of a shape."""
    albums = max(10, bench.share(0.4)) if shape == "plain" else bench.documents
    workload = plain(albums) if shape == "plain" else catalogue(albums, shape)
    some, changes = first(bench.share(0.2)), max(10, bench.share(0.3))
    parts: dict[str, Callable[[Trial, int], Json]] = {
        "searchable": lambda trial, _: until_searchable(trial, albums),
        "latency": lambda trial, _: until_readable(trial, albums),
        "everyday": partial(everyday, albums=albums, changes=changes),
        "root": partial(backlog, change=ALBUM, keys=some),
        "child": partial(backlog, change=TRACK, keys=some),
        "bulk": partial(backlog, change=EVERY_ALBUM, keys=first(albums)),
    }
    waiting = ["load", *SHAPES[shape][1]]
    # A peer that was stopped still has work to do, so it gets a new trial for the other figures.
    while waiting:
        with bench.trial(workload, who) as trial:
            if shape == "plain":
                figures = load(trial, judge_plain)
            else:
                figures = load_and_ceiling(trial) if who == bench.ours else load(trial)
            if waiting[0] == "load":
                yield waiting.pop(0), figures
            pid = caught_up_daemon(trial)
            while waiting and figures.get("finished", True):
                figures = parts[waiting[0]](trial, pid)
                yield waiting.pop(0), figures


def race(bench: Bench, shape: str, contestants: list[Contestant]) -> Rows:
    """The programs take turns, and take turns to go first."""
    rounds: defaultdict[str, list[Json]] = defaultdict(list)
    for number in first(bench.rounds):
        for who in contestants if number % 2 else reversed(contestants):
            for part, figures in lap(bench, shape, who):
                rounds[f"{who.kind.title} {part}"].append(figures)
                yield f"{who.kind.title} {part}, round {number}", figures
    for name, rows in rounds.items():
        yield name, medians(rows)


def cases(bench: Bench) -> Cases:
    """With peers, only the shapes that one of them can build."""
    found: Cases = {}
    for shape, (title, _) in SHAPES.items():
        peers = [peer for peer in bench.peers if peer.kind.title == title]
        if peers or not bench.peers:
            found[shape] = partial(race, bench, shape, [bench.ours, *peers])
    return found
