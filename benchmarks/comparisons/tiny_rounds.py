"""A round of a model so small that only the framework's own delays count."""

from collections.abc import Iterator
from functools import partial

from benchmarks.peers import flare, flower, timing
from benchmarks.peers.changes import TINY
from benchmarks.side_by_side import Bench, Row

# Inside the process of FLARE's client, a training script is polled only twice a second.
BEST = {"short_polls": True, "launch_external_process": True}


def compare(bench: Bench) -> Iterator[Row]:
    peers = {
        "Stock Flower": flower.start,
        "FLARE": flare.start,
        "FLARE, short polls": partial(flare.start, **BEST),
    }
    costs = timing.alternate(bench, TINY, peers)
    targets = dict(zip(peers, (50, 10, 1), strict=True))
    yield from timing.rows("A round of a tiny model", costs, "round_s", targets)
