"""When an exchange closes, on a clock that takes no time."""

import math

import pytest
from flwr.app import Message
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.proto.node_pb2 import NodeInfo
from flwr.supercore.task_identity import TaskIdentity

from fedheart.federation.operations.evaluate import Evaluated
from fedheart.federation.protocol import wire
from fedheart.federation.protocol.messages import Request, Ticket
from fedheart_server.rounds.exchange import Exchange
from fedheart_server.rounds.site_manager import SiteManager
from tests.consortium import tiny_study

RUN = "20270101-000000-abcdef"
NEVER = math.inf


class World:
    """A clock, and a Grid on which each site connects at one time and then takes another."""

    def __init__(self, sites):
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, 1, SUPERLINK_NODE_ID
        self.time, self.sites, self.coming = 0.0, sites, []

    def now(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds

    def get_nodes(self):
        connected = [n for n, (since, _) in enumerate(self.sites) if since <= self.time]
        return [NodeInfo(node_id=100 + n, name=f"site{n}") for n in connected]

    def push_messages(self, messages):
        for message in messages:
            node = message.metadata.dst_node_id
            message.metadata.__dict__["_message_id"] = str(node)
            reply = Message(wire.pack(Evaluated(ticket=self.ticket, figures={})), reply_to=message)
            self.coming.append((self.time + self.sites[node - 100][1], reply))
            yield str(node)

    def pull_messages(self, message_ids):
        return [reply for due, reply in self.coming if due <= self.time]


@pytest.mark.parametrize(
    ("sites", "closes_at", "missing"),
    [
        ([(0, 10), (0, 20), (0, 30)], 30, {}),
        ([(0, 10), (0, 20), (0, 1700)], 1700, {}),
        ([(0, 10), (0, 20), (0, NEVER)], 1800, {"site2": "too-slow"}),
        ([(0, 10), (0, 20), (NEVER, 0)], 80, {"site2": "offline"}),
        ([(0, 10), (0, 20), (70, 500)], 570, {}),
        ([(0, 10), (0, 5000), (0, NEVER)], 5000, {"site2": "too-slow"}),
        ([(0, 10), (4000, 10), (NEVER, 0)], 4070, {"site2": "offline"}),
    ],
)
def test_an_exchange_closes_when_the_manual_says(sites, closes_at, missing):
    world, names, study = World(sites), [f"site{n}" for n in range(3)], tiny_study()
    manager = SiteManager(world, RUN, study, names, dict.fromkeys(names), clock=world)
    world.ticket = Ticket(run=RUN, step="calibrate")
    request = Request(kind="any", ticket=world.ticket, study=study)
    exchange = Exchange(
        manager, world.ticket, lambda: [manager.message(site, request) for site in manager.due]
    )
    exchange.run(lambda awaited: None)
    assert world.time == pytest.approx(closes_at, abs=2)
    assert exchange.codes == missing and set(exchange.replies) == set(names) - set(missing)
