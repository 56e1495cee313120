"""One round of aggregation, with no run around it."""

from fedheart.federation.protocol.sizes import Size
from fedheart.federation.rules.server import ServerRule
from fedheart_server.rounds.aggregation import Update, aggregate
from tests.learning import plan_of, tiny_study


def aggregated(part, sites, settings, state, plan=None):
    """Each site is its payload, its patients and, if need be, the structures that it labels."""
    updates = [
        Update(payload=payload, size=Size(1, 1, 1), patients=n, annotated=next(iter(rest), None))
        for payload, n, *rest in sites
    ]
    plan = plan or plan_of(tiny_study())
    return dict(aggregate(updates, plan=plan, part=part, rule=ServerRule(settings), state=state))
