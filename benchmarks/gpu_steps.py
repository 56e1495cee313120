"""What `benchmarks.gpu` asks of a single training step. Each check gives a line of its table."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from benchmarks.learners import seconds
from fedheart.models.hardware import memory_bytes, pick_devices
from fedheart.recipe import SEGMENTER
from fedheart.study.plan import Plan
from fedheart.training.cohort import Cohort
from fedheart.training.ddp import DdpGroup
from fedheart.training.learner import Learner
from fedheart.training.memory_estimate import least_memory_gb

Finding = tuple[str, str, bool | None]
"""What was asked, what was found, and whether that meets its target, if it has one."""

MEMORY_SHARE = 0.5
"""Of what a whole batch took, that the smaller device is left."""


@dataclass(frozen=True)
class Steps:
    plan: Plan
    cohort: Cohort
    device: torch.device
    scratch: Path

    @property
    def main(self) -> int:
        return self.plan.stages.index(self.plan.main_stage)

    def timed(self, learner: Learner) -> tuple[float, float]:
        """The seconds that a first round takes beyond a second one, and a step's milliseconds."""
        learner.stage(self.main)
        first, second = (seconds(partial(learner.train, self.main, 0, seed)) for seed in range(2))
        return first - second, 1000 * second / self.plan.main_stage.steps_per_round

    def learner(self, memory_gb: float = math.inf, ddp: DdpGroup | None = None) -> Learner:
        return Learner(self.plan, self.cohort, self.device, memory_gb=memory_gb, ddp=ddp)

    def compiling(self, backend: str) -> Iterator[Finding]:
        start_s, step_ms = self.timed(self.learner())
        learner = self.learner()
        learner.model.networks[SEGMENTER].compile(backend=backend)
        compiled_start_s, compiled_ms = self.timed(learner)
        stage = self.plan.main_stage
        gain_s = stage.rounds * stage.steps_per_round * (step_ms - compiled_ms) / 1000
        cost_s = compiled_start_s - start_s
        found = (
            f"A step takes {compiled_ms:.1f} ms, against {step_ms:.1f}. It gains {gain_s:.0f} s "
            f"in the stage and takes {cost_s:.0f} s, so it "
            f"{'repays' if gain_s > cost_s else 'does not repay'} its start"
        )
        yield f"torch.compile ({backend})", found, None

    def synchronising(self) -> Iterator[Finding]:
        if self.device.type != "cuda":
            yield "Waits for the device in a step", "A CPU has none to count", None
            return
        learner = self.learner()
        for index, plan in enumerate(self.plan.stages):
            if not learner.patients(index):
                continue
            learner.train(index, 0, seed=0)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                torch.cuda.set_sync_debug_mode("warn")
                try:
                    learner.stage(index).step()
                finally:
                    torch.cuda.set_sync_debug_mode("default")
            waits = [each for each in caught if "called a synchronizing" in str(each.message)]
            places = sorted({f"{Path(each.filename).name}:{each.lineno}" for each in waits})
            found = ", ".join(places) or "None"
            yield f"Waits for the device in a step of {plan.name}", found, not waits

    def accumulating(self) -> Iterator[Finding]:
        """A GPU is capped and must find its split by itself. A CPU can only be told a limit."""
        device, limit_gb = self.device, least_memory_gb(self.plan)
        whole = self.learner()
        if device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
        _, whole_ms = self.timed(whole)
        whole.stage(self.main).release()
        del whole
        try:
            if device.type == "cuda":
                resting = torch.cuda.memory_allocated(device) + 2**27
                peak = max(torch.cuda.max_memory_allocated(device), resting)
                limit_gb = (resting + MEMORY_SHARE * (peak - resting)) / 1e9
                torch.cuda.empty_cache()
                _cap(device, 1e9 * limit_gb / memory_bytes(device))
            learner = self.learner(math.inf if device.type == "cuda" else limit_gb)
            _, step_ms = self.timed(learner)
            validated, passes = learner.validate(self.main), learner.stage(self.main).passes
        finally:
            if device.type == "cuda":
                _cap(device, 1.0)
        found = f"Passes of {passes}: a step takes {step_ms:.1f} ms, against {whole_ms:.1f}"
        yield f"Accumulation within {limit_gb:.2g} GB", found, len(passes) > 1 and bool(validated)

    def sharing(self) -> Iterator[Finding]:
        devices = pick_devices("auto" if self.device.type == "cuda" else "cpu,cpu")
        if len(devices) == 1:
            yield "Several devices", "Not run: there is one GPU of its model", None
            return
        _, alone_ms = self.timed(self.learner())
        learner = self.learner(ddp=DdpGroup(devices, self.scratch / "team"))
        start_s, step_ms = self.timed(learner)
        workers = getattr(learner.stage(self.main), "workers", None)
        found = f"A step takes {step_ms:.1f} ms, against {alone_ms:.1f}, after {start_s:.0f} s"
        yield f"Workers on {len(devices)} devices", found, workers is not None


def _cap(device: torch.device, share: float) -> None:
    torch.cuda.set_per_process_memory_fraction(share, device.index or 0)
