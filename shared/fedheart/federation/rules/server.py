"""The server's part of a study's rules. A plug-in's mistake is reported under its name."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedheart.federation.rules.registry import RULES, load_rules, responsible
from fedheart.federation.rules.rule import Rule, State
from fedheart.study.federation_settings import FederationSettings


class ServerRule:
    """Takes `combine` and `step` each from the rule that overrides it, and checks their results."""

    def __init__(self, settings: FederationSettings) -> None:
        self.rules = load_rules(settings)
        self._combining = responsible(self.rules, "combine")
        self._stepping = responsible(self.rules, "step")

    def combine(
        self,
        updates: Iterable[np.ndarray],
        patients: Sequence[int],
        *,
        shape: tuple[int, ...],
        buffer: bool = False,
    ) -> np.ndarray:
        name, rule = self._combining, self.rules[self._combining]
        if buffer and not rule.combines_buffers:
            return np.asarray(Rule().combine(updates, patients), order="C")
        with RULES.blamed(name, "combine the model updates"):
            return _checked(name, rule.combine(updates, patients), shape)

    def step(self, update: np.ndarray, state: State) -> np.ndarray:
        name = self._stepping
        with RULES.blamed(name, "take the server's step"):
            stepped = _checked(name, self.rules[name].step(update, state), update.shape)
            for key, value in state.items():
                # As it would come back from a checkpoint, so that a resumed run goes the same way.
                state[key] = np.asarray(value)
                if not str.isidentifier(key) or state[key].dtype.kind not in "biuf":
                    raise TypeError(f"state[{key!r}] must be numbers, under a name such as 'mean'")
        return stepped

    def try_out(self) -> None:
        """Run two rounds on made-up updates, so that a fault shows before any site works."""
        random = np.random.default_rng(0)
        for shape in ((4, 2, 3, 3), (4,)):
            state: State = {}
            for _ in range(2):
                updates = iter(random.standard_normal((3, *shape), np.float32) / 100)
                self.step(self.combine(updates, [5, 20, 10], shape=shape), state)


def _checked(name: str, result: object, shape: tuple[int, ...]) -> np.ndarray:
    if not isinstance(result, np.ndarray | np.generic):
        raise TypeError(f"it returned {type(result).__name__}, not a NumPy array")
    if result.shape != shape:
        raise ValueError(f"it returned the shape {result.shape} for a tensor of {shape}")
    update = np.asarray(result, np.float32, order="C")
    if name not in RULES.built_in and not np.isfinite(update).all():
        raise ValueError("it returned values that are not finite")
    return update
