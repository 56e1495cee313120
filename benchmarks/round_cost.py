"""The CPU time and memory of a round apart from training and transport, for a large model.

python -m benchmarks.round_cost --weights 25_000_000 --sites 3
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fedheart.protocol import codec, sizes
from fedheart.protocol.settings import FederationSettings
from fedheart.protocol.store import Stored, write_arrays
from fedheart_server.rounds import aggregation

TENSORS = 100


@contextmanager
def timed(what: str) -> Iterator[None]:
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    print(
        f"{what:34}{time.process_time() - cpu:7.3f} s CPU{time.perf_counter() - wall:7.3f} s wall"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=int, default=25_000_000)
    parser.add_argument("--sites", type=int, default=3)
    options = parser.parse_args()
    settings, rng = FederationSettings(), np.random.default_rng(0)
    part = codec.Part({f"layer{n}": (options.weights // TENSORS,) for n in range(TENSORS)}, {})
    weights = {name: rng.standard_normal(shape, "f4") for name, shape in part.parameters.items()}
    residual: codec.Tensors = {}
    with timed("site: encode a change"):
        change = codec.encode(part, weights.items(), settings.quantisation_step, residual)
    changes = [(bytes(bytearray(change)), 10) for _ in range(options.sites)]
    with timed("server: screen all changes"):
        for payload, _ in changes:
            sizes.measure(part, payload, settings)
    with timed("server: combine and encode"):
        combined = aggregation.combine(part, changes, settings, {})
        down = codec.encode(part, combined, settings.quantisation_step, residual)
    with timed("both: apply and hash"):
        weights = codec.apply(part, weights, down)
        codec.digest(weights)
    with tempfile.TemporaryDirectory() as scratch, timed("server: checkpoint"):
        write_arrays(Path(scratch, "state.npz"), Stored(), weights=weights, residual=residual)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{8 * len(change) / part.size:.2f} bits a weight (Gaussian); peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
