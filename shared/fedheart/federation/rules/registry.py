"""From the names and options in a study to its rules."""

from fedheart.core.config import unknown, validate
from fedheart.core.errors import FedheartError
from fedheart.core.plugins import Registry
from fedheart.federation.rules.rule import Rule, overrides
from fedheart.study.federation_settings import FederationSettings

RULES = Registry(
    noun="rule",
    group="fedheart.rules",
    kind=type,
    built_in={
        "fedavg": f"{__package__}.fedavg:FedAvg",
        "fedprox": f"{__package__}.fedprox:FedProx",
        "fedavgm": f"{__package__}.fedavgm:FedAvgM",
        "median": f"{__package__}.median:Median",
        "trimmed-mean": f"{__package__}.trimmed_mean:TrimmedMean",
    },
)

_METHODS = {
    "add_penalty": "add a term to the sites' loss",
    "combine": "combine the sites' model updates",
    "step": "take the server's step",
}


def load_rule(name: str, settings: FederationSettings) -> Rule:
    """A built-in rule's options are keys of `[federation]`. Another's are in `rule_options`."""
    kind = RULES.get(name)
    given = dict(settings) if name in RULES.built_in else settings.rule_options
    with RULES.blamed(name, "be loaded"):
        if not issubclass(kind, Rule):
            raise TypeError("it is no subclass of fedheart.federation.rules.Rule")
        own = {key: value for key, value in given.items() if key in kind.model_fields}
        return validate(kind, own, f"[federation.rule_options], for the rule {name!r}")


def load_rules(settings: FederationSettings) -> dict[str, Rule]:
    """All that the study names, by name, once it is certain that they go together."""
    rules = {name: load_rule(name, settings) for name in settings.rules}
    installed = (rule for name, rule in rules.items() if name not in RULES.built_in)
    options = {key for rule in installed for key in type(rule).model_fields}
    for key in settings.rule_options:
        if key not in options:
            remedy = "Move it to [federation]." if key in type(settings).model_fields else ""
            fault = unknown("option", key, options)
            raise FedheartError(f"[federation.rule_options]: {fault}. {remedy}".strip())
    for method, doing in _METHODS.items():
        if len(rivals := [name for name, rule in rules.items() if overrides(rule, method)]) > 1:
            raise FedheartError(
                f"federation.rule: only one of {' and '.join(rivals)} can {doing}. Choose one."
            )
    return rules


def responsible(rules: dict[str, Rule], method: str) -> str:
    """The name of the rule that overrides `method`. If none does, any serves."""
    return next((name for name in rules if overrides(rules[name], method)), next(iter(rules)))


def site_rule(settings: FederationSettings) -> tuple[str, Rule] | None:
    """The rule that adds a term to a site's loss, with its name. A site loads no other plug-in."""
    for name in settings.rules:
        if name == settings.site_rule or name == "fedprox":
            return name, load_rule(name, settings)
    return None
