"""A `fedheart` command as a child process, which cannot outlive its parent."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from fedheart.core.errors import FedheartError

READY = "fedheart: ready"
"""The line with which a service tells its parent that it has started."""

_FATAL = "Error: "
_GRACE_S = 5


class ChildProcess:
    """A server or a site in the background. It ends with `stop`, its `with` block, or Python.

    with coordinator.start() as server:
        print(server.pid, server.running, server.log_file)
    """

    def __init__(
        self,
        name: str,
        arguments: Sequence[str],
        *,
        log_file: Path | None,
        environment: Mapping[str, str] | None = None,
        first_line: str = "",
    ) -> None:
        """The command must end when its standard input closes: see `end_with_parent`."""
        self.name, self.log_file = name, log_file
        self._lines: deque[str] = deque(maxlen=10_000)
        self._last_words = ""
        self._ready = False
        self._ready_or_ended = threading.Event()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fedheart", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **(environment or {}), "PYTHONIOENCODING": "utf-8"},
            start_new_session=True,  # Ctrl-C is for the parent alone.
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        with suppress(BrokenPipeError):  # `cause` says why it has ended already.
            print(first_line, file=self._process.stdin, flush=True)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def succeeded(self) -> bool:
        return self._process.poll() == 0

    def new_lines(self) -> Iterator[str]:
        """What it has printed since the last call. A service prints only warnings."""
        while self._lines:
            yield self._lines.popleft()

    def cause(self) -> str | None:
        """Why it has ended, or None while it runs."""
        if (code := self._process.poll()) is None:
            return None
        self._reader.join(1)
        if code >= 0:
            return self._last_words or f"It ended with status {code}."
        memory = ", as happens when memory runs out" if -code == signal.SIGKILL else ""
        return f"It was ended by {signal.Signals(-code).name}{memory}."

    def when_ready(self) -> Self:
        """Wait until the service has started, or raise what kept it from starting."""
        try:
            self._ready_or_ended.wait()
            if not self._ready:
                self._process.wait()
                raise FedheartError(f"Could not start {self.name}. {self.cause()}")
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        """Return once it has ended. A site first tells the server that it is leaving."""
        self._process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_S)
        finally:
            self.kill()

    def kill(self) -> None:
        """End it at once. All that matters is on its disk at every moment."""
        self._process.kill()
        self._process.wait()
        self._reader.join(1)
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _read(self) -> None:
        assert self._process.stdout
        dying = False
        with self._process.stdout as output:
            for line in map(str.rstrip, output):
                dying = dying or line.startswith((_FATAL, "Traceback"))
                if dying:
                    self._last_words = line.removeprefix(_FATAL)
                elif line == READY:
                    self._ready = True
                    self._ready_or_ended.set()
                elif line:
                    self._lines.append(line)
        self._ready_or_ended.set()
