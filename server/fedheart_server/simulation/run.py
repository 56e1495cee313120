"""A run that this program carries out itself."""

import atexit
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from fedheart.study.study import Study
from fedheart_server.run import OnProgress, Run
from fedheart_server.run_folder import RunStatus
from fedheart_server.simulation.attempt import Attempt
from fedheart_server.simulation.folder import SiteSources, claimed, prepare

OnNotice = Callable[[str], object]


class Notices:
    """What a simulation has to say. `on_notice` hears it in its user's thread, never in ours."""

    def __init__(self, on_notice: OnNotice | None) -> None:
        self.all: list[str] = []
        self._on_notice = on_notice
        self._unheard: deque[str] = deque()

    def add(self, notice: str) -> None:
        self.all.append(notice)
        self._unheard.append(notice)

    def say(self, notice: str) -> None:
        self.add(notice)
        self.deliver()

    def deliver(self) -> None:
        while self._on_notice and self._unheard:
            self._on_notice(self._unheard.popleft())


class SimulatedRun(Run):
    """A `Run` whose processes end with `stop`, its `with` block, or Python.

    A `KeyboardInterrupt` in `wait` or `follow` stops it too.
    """

    def __init__(
        self,
        out: Path,
        study: Study,
        sources: SiteSources,
        *,
        device: str,
        initial_model: Path | None,
        notices: Notices,
    ) -> None:
        self._sources, self._device, self._notices = sources, device, notices
        with ExitStack() as claim:
            claim.enter_context(claimed(out, sources))
            prepare(out, study, sources, initial_model, notify=notices.say)
            super().__init__(out)
            self._begin(claim)

    @property
    def notices(self) -> tuple[str, ...]:
        """What the command would have printed, such as each case that a site left out."""
        return tuple(self._notices.all)

    def status(self) -> RunStatus:
        return self._attempt.status()

    def follow(
        self, *, timeout_s: float | None = None, repeat_s: float = math.inf
    ) -> Iterator[RunStatus]:
        with self._stopped_if_interrupted():
            yield from super().follow(timeout_s=timeout_s, repeat_s=repeat_s)

    def wait(
        self, *, on_progress: OnProgress | None = None, timeout_s: float | None = None
    ) -> Self:
        with self._stopped_if_interrupted():
            return super().wait(on_progress=on_progress, timeout_s=timeout_s)

    def stop(self) -> None:
        """Return once no process is left. A run that has ended stays as it is."""
        self._attempt.stop()
        self._notices.deliver()

    def resume(self) -> Self:
        if self._attempt.ended:
            with ExitStack() as claim:
                claim.enter_context(claimed(self.path, self._sources))
                self._begin(claim)
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _begin(self, claim: ExitStack) -> None:
        """The attempt takes the folder's lock over, unless it cannot begin."""
        held = claim.pop_all()
        claim.callback(held.close)
        self._attempt = Attempt(
            self._folder, device=self._device, claim=held, notify=self._notices.add
        )
        claim.pop_all()
        atexit.register(self._attempt.stop)
        with self._stopped_if_interrupted():
            self._notices.deliver()

    def _look(self) -> RunStatus:
        status = self.status()
        self._notices.deliver()
        return status

    def _failure(self, status: RunStatus) -> Exception:
        return self._attempt.error or super()._failure(status)

    @contextmanager
    def _stopped_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.stop()
            raise
