"""The server's memory with 25 million weights: at 50 sites, and over 500 rounds.

These have no peer, and are run once. `large_rounds` has the memory beside FLARE's.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.peers import ours
from benchmarks.peers.changes import LARGE, record_change, study_of
from benchmarks.peers.hosts import APPS, SERVER, Hosts
from benchmarks.side_by_side import Bench, Row

LIMIT_MB = 1500


def watch(bench: Bench, sites: int, rounds: int) -> tuple[float, list[float], float]:
    """The server's peak in MB, its size all along, and the seconds of a round."""
    folder = Path(tempfile.mkdtemp(dir=bench.scratch))
    change = record_change(LARGE, bench.real("cmr/acdc"), bench.scratch)
    (folder / "job.json").write_text(json.dumps({"change": str(change)}))
    sizes = []

    def done() -> bool:
        sizes.append(hosts.server_mb("VmRSS"))
        return run.status().round > rounds

    with Hosts(folder) as hosts:
        names = [f"site-{number}" for number in range(sites)]
        invitations = ours.start_server(hosts, names)
        run = ours.start_run(hosts, study_of(LARGE, 2 * rounds), names)
        hosts.start(SERVER, sys.executable, APPS / "light_sites.py", *invitations, name="sites")
        hosts.wait(lambda: run.status().round)
        start = time.monotonic()
        hosts.wait(done, timeout_s=3600)
        return hosts.server_mb(), sizes, (time.monotonic() - start) / rounds


def compare(bench: Bench) -> Iterator[Row]:
    peak, _, round_s = watch(bench, sites=50, rounds=8)
    yield Row(
        f"Server's peak, 50 sites, {round_s:.1f} s a round", "MB", "A limit", [peak], [LIMIT_MB], 1
    )
    sizes = watch(bench, sites=3, rounds=500)[1]
    tenth = len(sizes) // 10
    early, late = median(sizes[tenth : 2 * tenth]), median(sizes[-tenth:])
    yield Row("Server in rounds 450 to 500", "MB", "Itself, in rounds 50 to 100", [late], [early])
