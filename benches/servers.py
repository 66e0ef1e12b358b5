"""The two servers under test, named by TEST_PG_URL and TEST_SEARCH_URL."""

import http.client
import json
import os
import subprocess
import time
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import Any

PG_URL = os.environ.get("TEST_PG_URL", "")
SEARCH_URL = os.environ.get("TEST_SEARCH_URL", "").rstrip("/")


class Failure(Exception):
    """A case could not be measured, or its result was wrong."""


def wait_for(
    what: str, done: Callable[[], bool], seconds: float, pause: float = 0.02
) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds} s for {what}")
        time.sleep(pause)


def database_url(database: str, server: str = PG_URL) -> str:
    return urllib.parse.urlsplit(server)._replace(path=f"/{database}").geturl()


def psql(database: str) -> list[str]:
    return ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", database_url(database)]


def sql(database: str, script: str) -> str:
    done = subprocess.run(
        psql(database),
        input=script,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PGTZ": "UTC"},
        check=False,
    )
    if done.returncode:
        raise Failure(f"SQL failed: {done.stderr.strip()[:400]}")
    return done.stdout.strip()


class Session:
    """One open psql, for statements whose moment of commit matters."""

    def __init__(self, database: str) -> None:
        self.process = subprocess.Popen(
            psql(database), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def commit(self, statement: str) -> float:
        """Runs the statement and returns the time at which it was committed."""
        assert self.process.stdin and self.process.stdout
        print(f"{statement}; SELECT 'committed';", file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            raise Failure(f"SQL failed: {statement}")
        return time.monotonic()

    def close(self) -> None:
        self.process.communicate()


class Engine:
    """One kept-alive connection to the search engine; not to be shared between threads."""

    def __init__(self) -> None:
        self.connection = http.client.HTTPConnection(
            urllib.parse.urlsplit(SEARCH_URL).netloc, timeout=600
        )

    def call(self, method: str, path: str, body: object = None) -> Any:
        """The parsed answer, or None for a 404."""
        data = (
            body
            if body is None or isinstance(body, bytes)
            else json.dumps(body).encode()
        )
        self.connection.request(
            method, path, data, {"Content-Type": "application/json"}
        )
        reply = self.connection.getresponse()
        text = reply.read()
        if reply.status == 404:
            return None
        if reply.status >= 300:
            raise Failure(f"{method} {path}: {reply.status} {text[:300]!r}")
        return json.loads(text)

    def count(self, index: str, query: object = None) -> int:
        self.call("POST", f"/{index}/_refresh")
        return self.found(index, query)

    def found(self, index: str, query: object = None) -> int:
        """How many documents a search finds now, with no refresh of ours."""
        answer = self.call(
            "POST", f"/{index}/_count", {"query": query or {"match_all": {}}}
        )
        return int(answer["count"]) if answer else 0

    def counter(self, index: str, group: str, name: str) -> int:
        """One of the engine's statistics, such as `indexing` `index_total`, over primary shards."""
        path = f"/{index}/_stats?expand_wildcards=all&filter_path=_all.primaries.{group}.{name}"
        answer = self.call("GET", path)
        if not answer:
            raise Failure(f"the engine has no {group}.{name} for {index}")
        return int(answer["_all"]["primaries"][group][name])

    def writes(self, index: str) -> int:
        return self.counter(index, "indexing", "index_total")

    def delete_indices(self, prefix: str) -> None:
        listing = f"/_cat/indices/{prefix}*?format=json&h=index&expand_wildcards=all"
        for row in self.call("GET", listing) or []:
            self.call("DELETE", f"/{row['index']}")


def engine_version() -> str:
    version = Engine().call("GET", "/")["version"]
    name = (
        "OpenSearch" if version.get("distribution") == "opensearch" else "Elasticsearch"
    )
    return f"{name} {version['number']}"


def process_stat(pid: int | str) -> list[str]:
    """The fields of /proc/PID/stat from the state on, as proc(5) lists them."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pid: int | str) -> float:
    """User and system time of a process and of the children that it has waited for."""
    return sum(map(int, process_stat(pid)[11:15])) / os.sysconf("SC_CLK_TCK")


def postgres_cpu() -> float:
    """CPU seconds that the whole PostgreSQL server has used. It must run on this machine."""
    pid = sql(
        "postgres",
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'",
    )
    command = Path(f"/proc/{pid}/comm")
    if not command.exists() or command.read_text().strip() != "postgres":
        raise Failure(
            "PostgreSQL's processes are not in /proc: run it here, outside a container"
        )
    postmaster = process_stat(pid)[1]
    total = cpu_seconds(postmaster)
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if process_stat(entry.name)[1] == postmaster:
                total += cpu_seconds(entry.name)
        except OSError:
            continue  # It ended while we looked.
    return total
