"""Seconds for a round with no training: three site processes, over TLS on loopback.

From the project's root: python -m benchmarks.transport
"""

import statistics
import tempfile
import time
from pathlib import Path

from flwr.app import Message

from fedheart_server.link.listener import listening
from tests import echo
from tests.federation import Federation

SITES = ("a", "b", "c")
IDLE_S = 30


def cpu_seconds(pid):
    times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, times)) / 100


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Federation(Path(folder)) as federation,
        listening(federation.server) as link,
        link.open_run({}) as (grid, _),
    ):
        for name in SITES:
            federation.join(name)
            federation.start_site(name, echo.COMMAND)
        nodes = [echo.node_of(grid, name) for name in SITES]
        for size, rounds in ((1_000, 200), (1_000_000, 30), (10_000_000, 7), (100_000_000, 3)):
            seconds = []
            for seed in range(rounds):
                content = echo.content(echo.noise(size, seed))
                start = time.perf_counter()
                replies = grid.send_and_receive([Message(content, n, "query") for n in nodes])
                seconds.append(time.perf_counter() - start)
                assert [echo.array_of(reply).size for reply in replies] == [size] * len(SITES)
            print(f"{size / 1e6:7g} MB each way: {statistics.median(seconds):.3f} s a round")
        pids = {"the server": "self", "a site": federation.processes["a"].pid}
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        time.sleep(IDLE_S)
        for name, pid in pids.items():
            print(f"Idle, {name} uses {(cpu_seconds(pid) - before[name]) / IDLE_S:.2%} of a core")


if __name__ == "__main__":
    main()
