"""The other programs in the race."""

import json
import socket
import time
import urllib.parse
from pathlib import Path

from .servers import (
    PG_URL,
    SEARCH_URL,
    Failure,
    cpu_seconds,
    database_url,
    engine_version,
    wait_for,
)
from .trial import Trial, Usage, peak_mb
from .workload import Workload


class PeerTrial(Trial):
    patience = 30
    may_be_stopped = True


class PGSyncTrial(PeerTrial):
    """PGSync in its faster mode: triggers, with a Redis of its own."""

    title = "PGSync"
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


class FlussoTrial(PeerTrial):
    """flusso with its defaults, but for the subfields that would make its mapping heavier."""

    title = "flusso"
    configuration = "flusso.toml"

    def __init__(
        self, program: str, workload: Workload, name: str, folder: Path, sample: int
    ):
        super().__init__(program, workload, name, folder, sample)
        # The prefix also goes before flusso's own state index, which is then removed with the trial.
        prefix = f"{name}_"
        self.env = {
            "FLUSSO_INDEX_PREFIX": prefix,
            "FLUSSO_SLOT": name,
            "FLUSSO_PUBLIC_ADDRESS": "127.0.0.1:0",
            "FLUSSO_PRIVATE_ADDRESS": "127.0.0.1:0",
            "NO_COLOR": "1",
        }
        (folder / self.configuration).write_text(f"""
            [source]
            type = "postgres"
            connection_url = {json.dumps(database_url(name))}

            [sinks.primary]
            type = "opensearch"
            url = {json.dumps(SEARCH_URL)}
            auto_subfields = false

            [[index]]
            name = "{self.index.removeprefix(prefix)}"
            schema = "flusso.schema.yml"
            enabled = true
            """)

    def load(self) -> Usage:
        """flusso has no command that only loads, so it is stopped when it says that it has."""
        start = time.monotonic()
        process = self.spawn(self.program, "run", "-c", self.configuration)

        def loaded() -> bool:
            if process.poll() is not None:
                raise Failure(f"flusso exited with {process.returncode}")
            return b"backfill complete" in (self.folder / "log").read_bytes()

        wait_for("flusso's load", loaded, 1800, pause=0.01)
        seconds = time.monotonic() - start
        usage = Usage(seconds, cpu_seconds(process.pid), peak_mb(process.pid))
        # Its slot is made after the load, and must not be half made when the next process starts.
        self.wait_until_listening(process)
        self.stop()
        wait_for("flusso's slot to be free", lambda: not self.has_listener(), 60)
        return usage
