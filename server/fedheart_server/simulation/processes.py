"""The server and the sites of a simulation, as child processes that cannot outlive it."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

from fedheart.cli.output import tell
from fedheart.core.errors import FedheartError
from fedheart.core.process import thread_limits

_FATAL = "Error: "


class _Child:
    def __init__(self, name: str, process: subprocess.Popen[str], log_file: Path) -> None:
        self.name = name
        self.process = process
        self.log_file = log_file
        self.lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.last_words: deque[str] = deque(maxlen=1)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        dying = False
        with self.process.stdout as output:
            for line in map(str.rstrip, output):
                dying = dying or line.startswith((_FATAL, "Traceback"))
                if dying:
                    self.last_words.append(line.removeprefix(_FATAL))
                elif line:
                    self.lines.put(line)


class Children:
    def __init__(self, is_known: Callable[[str], bool]) -> None:
        """A warning that `is_known` is not passed on."""
        self._is_known = is_known
        self._children: list[_Child] = []
        self._said: set[tuple[str, str]] = set()

    def start(
        self, name: str, arguments: list[str], log_file: Path, threads: int, first_line: str = ""
    ) -> None:
        """Run a `fedheart` command that ends when its standard input closes."""
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fedheart", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **thread_limits(threads), "PYTHONIOENCODING": "utf-8"},
            start_new_session=True,  # Ctrl-C is for the parent alone.
        )
        self._children.append(_Child(name, process, log_file))
        assert process.stdin
        print(first_line, file=process.stdin, flush=True)

    def relay(self) -> None:
        """Pass on each warning once."""
        for child in self._children:
            while not child.lines.empty():
                said = (child.name, child.lines.get())
                if said not in self._said and not self._is_known(said[1]):
                    self._said.add(said)
                    tell(": ".join(said))

    def first_fault(self) -> FedheartError | None:
        for child in self._children:
            if (code := child.process.poll()) is None:
                continue
            child.reader.join()
            if code < 0:
                cause = f"It was ended by {signal.Signals(-code).name}"
                cause += ", as happens when memory runs out." if -code == signal.SIGKILL else "."
            else:
                cause = "".join(child.last_words) or f"It ended with status {code}."
            return FedheartError(
                f"The process of {child.name} has stopped. {cause} Its log is {child.log_file}. "
                "Repeat the command to resume."
            )
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.process.kill()
        for child in self._children:
            child.process.wait()
            child.reader.join(1)
            assert child.process.stdin
            child.process.stdin.close()
        self.relay()


def threads_for_each(sites: int) -> int:
    """Share the cores out. Threads beyond the cores would spin while waiting for each other."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if (allowed := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = min(cores, int(allowed))
    return max(1, cores // sites)
