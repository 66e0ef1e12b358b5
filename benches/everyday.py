"""A backlog like an application's: nine updates in ten change no document."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from .catalogue import PUBLISHERS
from .following import ALBUM, MARKS, TRACK, Drain, first
from .judge import judge
from .plain import hidden_track
from .servers import Engine
from .trial import Trial
from .workload import Json

QUIET_SECONDS = 1
# Of a hundred updates, the ninety that change no document.
IDLE_MIX = {
    "UPDATE album SET views = views + 1 WHERE id = {album}": 42,
    "UPDATE album SET stock = CASE stock WHEN 1 THEN 9 ELSE stock - sign(stock) END WHERE id = {album}": 15,
    "UPDATE album SET title = title WHERE id = {album}": 10,
    "UPDATE track SET plays = plays + 1 WHERE id = {album}": 10,
    "UPDATE track SET minutes = minutes + 1 WHERE id = {hidden}": 10,
    "UPDATE publisher SET last_seen = now() WHERE id = {publisher}": 3,
}


@dataclass(frozen=True)
class Update:
    statement: str
    albums: Sequence[int]
    """Those whose documents are built from the row."""
    shows: bool = False


def beacons(albums: int, changes: int) -> range:
    """Albums of one publisher, which tell how far a program has come.

    Documents are read afresh, so any other may show a change early, through an update before it.
    """
    return range(1, albums + 1, PUBLISHERS)[: changes // 10]


def mix(albums: int, changes: int, mark: int) -> tuple[list[Update], list[int]]:
    """The updates, the same in every run, and how many are done at each beacon. The last is a beacon."""
    chance, lights = random.Random(1), beacons(albums, changes)
    others = [album for album in first(albums) if album % PUBLISHERS != 1]
    chance.shuffle(others)
    updates = [
        Update(chance.choices((ALBUM, TRACK), (6, 4))[0].of(album, mark), [album], True)
        for album in chance.sample(others, changes // 10 - len(lights))
    ]
    for statement in chance.choices(
        list(IDLE_MIX), list(IDLE_MIX.values()), k=changes - changes // 10
    ):
        # Half of the traffic goes to an eighth of the albums.
        album = others[int(len(others) * chance.random() ** 3)]
        publisher = album % PUBLISHERS + 1
        siblings = range(publisher - 1 or PUBLISHERS, albums + 1, PUBLISHERS)
        updates.append(
            Update(
                statement.format(
                    album=album, hidden=hidden_track(albums, album), publisher=publisher
                ),
                siblings if "{publisher}" in statement else [album],
            )
        )
    chance.shuffle(updates)
    places = [changes * passed // len(lights) for passed in first(len(lights))]
    for place, album in zip(places, lights, strict=True):
        updates.insert(place - 1, Update(ALBUM.of(album, mark), [album], True))
    return updates, places


def last_work(drain: Drain) -> float:
    """The seconds at which the engine last wrote or fetched a document, if that is still to come.

    Fresh changes may overtake a fan-out, whose cost must count although no search waits for it.
    """
    engine, index, last = Engine(), drain.trial.index, drain.seconds()

    def work() -> int:
        return engine.writes(index) + engine.counter(index, "get", "total")

    seen = work()
    while drain.seconds() < last + QUIET_SECONDS:
        time.sleep(0.02)
        if (now := work()) != seen:
            seen, last = now, drain.seconds()
    return last


def everyday(trial: Trial, pid: int, albums: int, changes: int) -> Json:
    engine, mark, index = Engine(), next(MARKS), trial.index
    updates, places = mix(albums, changes, mark)
    marked = {
        "bool": {
            "should": [{"term": {change.field: mark}} for change in (ALBUM, TRACK)]
        }
    }
    before = engine.writes(index)
    drain = Drain(trial, pid, ";\n".join(update.statement for update in updates))
    finished = drain.until_found(
        lambda engine: ALBUM.shows(engine, index, updates[-1].albums[0], mark),
        marked,
        changes // 10,
    )
    found = drain.seconds()
    seconds = last_work(drain) if finished else found
    costs, writes = drain.costs(), engine.writes(index) - before
    if finished:
        judge(trial)
    else:
        ids = {"ids": {"values": [str(album) for album in beacons(albums, changes)]}}
        passed = engine.count(index, {"bool": {"filter": [ids, marked]}})
        updates = updates[: [0, *places][passed]]
    changed = {update.albums[0] for update in updates if update.shows}
    unchanged = {album for update in updates for album in update.albums} - changed
    return {
        "changes": len(updates),
        "changes_per_s": round(len(updates) / seconds),
        "seconds": round(seconds, 3),
        "found_s": round(found, 3),
        "writes": writes,
        "needless_percent": round(
            100 * (writes - len(changed)) / max(1, len(unchanged)), 2
        ),
        **costs,
        "finished": finished,
    }
