"""FedProx (Li et al., 2020): sites add mu / 2 * |weights - start|^2 to their loss."""

from fedheart.federation.rules.rule import Rule, Tensor


class FedProx(Rule):
    proximal_mu: float
    """0 gives FedAvg."""

    works_on_secure_sum = True

    def add_penalty(self, gradient: Tensor, weights: Tensor, start: Tensor) -> None:
        if self.proximal_mu:
            gradient.add_(weights - start, alpha=self.proximal_mu)
