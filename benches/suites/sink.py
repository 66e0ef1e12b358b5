"""The daemon's own limit: loads into an engine that discards the documents."""

import time
from contextlib import closing

from ..catalogue import SHAPES, catalogue
from ..loading import load
from ..proxies import Sink
from ..servers import Failure
from ..trial import Bench, Trial
from ..workload import Json
from . import Cases, single


def discarded(bench: Bench, shape: str) -> Json:
    # At these rates a smaller load would mostly time the start of the process.
    documents = bench.share(10)
    with closing(Sink()) as sink, bench.trial(catalogue(documents, shape)) as trial:

        def received(_: Trial) -> int:
            if sum(sink.lines) != 2 * documents:
                raise Failure(
                    f"the sink got {sum(sink.lines)} lines for {documents} documents"
                )
            return documents

        trial.env["ELASTICSEARCH_URL"] = sink.url
        before = time.process_time()
        return load(trial, received) | {
            "sink_cpu_s": round(time.process_time() - before, 2)
        }


def cases(bench: Bench) -> Cases:
    return {shape: single(discarded, bench, shape) for shape in SHAPES}
