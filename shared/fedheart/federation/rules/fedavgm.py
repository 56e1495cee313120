"""FedAvgM (Hsu et al., 2019): the server takes a step of SGD with Nesterov momentum."""

import numpy as np

from fedheart.federation.protocol.codec import blocks
from fedheart.federation.rules.rule import Rule, State


class FedAvgM(Rule):
    server_momentum: float
    """0, at a learning rate of 1, gives FedAvg."""
    server_learning_rate: float

    works_on_secure_sum = True

    def step(self, update: np.ndarray, state: State) -> np.ndarray:
        if "momentum" not in state:
            state["momentum"] = np.zeros_like(update)
        for values, momentum in zip(blocks(update), blocks(state["momentum"]), strict=True):
            momentum *= self.server_momentum
            momentum += values
            values += self.server_momentum * momentum
            values *= self.server_learning_rate
        return update
