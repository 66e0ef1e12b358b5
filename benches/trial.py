"""One workload in a database of its own, with the program that indexes it."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.parse
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .servers import (
    PG_URL,
    SEARCH_URL,
    Engine,
    Failure,
    database_url,
    engine_version,
    sql,
    wait_for,
)
from .workload import WORDS, Workload


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def peak_mb(pid: int) -> float:
    """The most memory that a living process has had resident; 0 once it has ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return round(int(line.split()[1]) / 1024, 1)
    return 0


class Trial:
    """pg2search, with default settings."""

    exact = True
    load_arguments = ("bootstrap",)
    follow_arguments = ("run",)

    def __init__(
        self, program: str, workload: Workload, name: str, folder: Path, sample: int
    ):
        self.program, self.workload, self.name, self.folder = (
            program,
            workload,
            name,
            folder,
        )
        self.sample = sample
        self.env = {
            "BENCH": name,
            "PG_URL": database_url(name),
            "ELASTICSEARCH_URL": SEARCH_URL,
        }
        self.processes: list[subprocess.Popen[bytes]] = []
        for path, text in (
            workload.files | {"schema.json": json.dumps(workload.entries)}
        ).items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)

    def spawn(self, *command: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "PYTHONPATH": str(self.folder)}
                | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def said(self) -> str:
        log = self.folder / "log"
        return log.read_text(errors="replace")[-800:] if log.exists() else ""

    def time(self, *arguments: str, schema: str = "schema.json") -> Usage:
        """Runs one command to its end, which must be a success."""
        start = time.monotonic()
        process = self.spawn(self.program, *arguments, "-c", schema)
        ended, peaks = threading.Event(), [peak_mb(process.pid)]

        # ru_maxrss would include this interpreter's memory, which the child has until it execs.
        def watch() -> None:
            while not ended.wait(0.02):
                peaks.append(peak_mb(process.pid))
                if time.monotonic() - start > 1800:
                    os.killpg(process.pid, signal.SIGKILL)

        threading.Thread(target=watch, daemon=True).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            ended.set()
        seconds = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise Failure(f"{' '.join(arguments)} exited with {process.returncode}")
        return Usage(seconds, usage.ru_utime + usage.ru_stime, max(peaks))

    def follow(self) -> int:
        """Starts the daemon and returns its process id once it listens for changes."""
        daemon = self.spawn(self.program, *self.follow_arguments, "-c", "schema.json")
        listeners = f"""SELECT count(*) FROM pg_stat_activity WHERE datname = '{self.name}'
                        AND (backend_type = 'walsender' OR query ILIKE 'listen%')"""

        def listening() -> bool:
            if daemon.poll() is not None:
                raise Failure(f"the daemon exited with {daemon.returncode}")
            return sql("postgres", listeners) != "0"

        wait_for("the daemon to start", listening, 120, pause=0.1)
        return daemon.pid

    def stop(self) -> None:
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


class PGSyncTrial(Trial):
    """PGSync in its faster mode: triggers, with a Redis of its own."""

    exact = False
    load_arguments = ("--bootstrap",)
    follow_arguments = ("--daemon",)

    def __init__(
        self, program: str, workload: Workload, name: str, folder: Path, sample: int
    ):
        super().__init__(program, workload, name, folder, sample)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        server = urllib.parse.urlsplit(PG_URL)
        del self.env["PG_URL"]
        self.env |= {
            "PG_HOST": server.hostname or "localhost",
            "PG_PORT": str(server.port or 5432),
            "PG_USER": server.username or "postgres",
            "PG_PASSWORD": urllib.parse.unquote(server.password or ""),
            "PGTZ": "UTC",
            "OPENSEARCH": str(engine_version().startswith("OpenSearch")),
            "REDIS_URL": f"redis://127.0.0.1:{port}/0",
        }
        self.spawn(
            "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""
        )
        wait_for("Redis to start", lambda: "Ready to accept" in self.said(), 30)


def fresh_name() -> str:
    return f"bench_{uuid.uuid4().hex[:8]}"


def drop_database(name: str) -> None:
    slots = f"FROM pg_replication_slots WHERE database = '{name}'"
    sql(
        "postgres",
        f"""SELECT pg_terminate_backend(active_pid, 10000) {slots} AND active;
            SELECT pg_drop_replication_slot(slot_name) {slots};
            DROP DATABASE IF EXISTS {name} WITH (FORCE);""",
    )


@dataclass
class Bench:
    """What the suites are given: the programs, the sizes, and databases to order."""

    binary: str
    pgsync: str | None
    documents: int
    sample: int
    outage_seconds: float
    rounds: int
    templates: dict[str, str] = field(default_factory=dict)

    def share(self, fraction: float) -> int:
        return max(2, round(self.documents * fraction))

    def template(self, setup: str) -> str:
        """Each set of tables is made once, and copied for every trial."""
        if setup not in self.templates:
            name = fresh_name()
            sql("postgres", f"CREATE DATABASE {name}")
            try:
                sql(
                    name,
                    f"SET maintenance_work_mem = '256MB'; {WORDS} {setup}\nVACUUM ANALYZE;",
                )
            except BaseException:
                drop_database(name)
                raise
            self.templates[setup] = name
        return self.templates[setup]

    @contextmanager
    def trial(self, workload: Workload, pgsync: str | None = None) -> Iterator[Trial]:
        name, template = fresh_name(), self.template(workload.setup)
        # Copying files writes no WAL, and ends in a checkpoint. PostgreSQL 14 knows no other way.
        has_strategy = int(sql("postgres", "SHOW server_version_num")) >= 150000
        strategy = "STRATEGY file_copy" if has_strategy else ""
        with tempfile.TemporaryDirectory() as folder:
            kind = PGSyncTrial if pgsync else Trial
            trial = kind(
                pgsync or self.binary, workload, name, Path(folder), self.sample
            )
            try:
                sql(
                    "postgres", f"CREATE DATABASE {name} TEMPLATE {template} {strategy}"
                )
                yield trial
            except Failure as failure:
                raise Failure(f"{failure}\n{trial.said()}") from None
            finally:
                trial.stop()
                drop_database(name)
                Engine().delete_indices(name)

    def close(self) -> None:
        for name in self.templates.values():
            drop_database(name)
