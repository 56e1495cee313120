"""FedAvg: the mean of the sites' model updates, weighted by their training patients."""

from fedheart.federation.rules.rule import Rule


class FedAvg(Rule):
    works_on_secure_sum = True
