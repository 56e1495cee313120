"""A ClientApp that trains nothing, and a way to drive it, for testing the transport.

`python -m tests.echo site start --dir SITE` runs it on the real node.
"""

import sys
import time
from pathlib import Path

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp

from fedheart.core.errors import FedheartError
from fedheart.core.process import begin_service
from fedheart_client.home import SiteHome
from fedheart_client.link.node import Node
from tests.federation import wait_until

COMMAND = [sys.executable, "-m", "tests.echo"]

app = ClientApp()


@app.query()
def _echo(message, context):
    """Send the array back. `hold` names a file to wait for, and `fail` an error."""
    orders = message.content["orders"]
    site = Path(context.node_config["site-dir"])
    if "hold" in orders:
        (site / "holding").touch()
        while not Path(orders["hold"]).exists():
            time.sleep(0.05)
    if "fail" in orders:
        raise RuntimeError(orders["fail"])
    records = {"arrays": message.content["arrays"], "orders": ConfigRecord({"site": site.name})}
    return Message(RecordDict(records), reply_to=message)


def content(array, **orders):
    arrays = ArrayRecord({"array": Array(array)})
    return RecordDict({"arrays": arrays, "orders": ConfigRecord(orders)})


def array_of(message):
    return message.content["arrays"]["array"].numpy()


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, size, dtype=np.uint8)


def node_of(grid, name):
    return wait_until(lambda: {node.name: node.node_id for node in grid.get_nodes()}.get(name))


def ask(grid, name, array, **orders):
    (sent,) = grid.push_messages([Message(content(array, **orders), node_of(grid, name), "query")])
    return sent


def answer(grid, sent):
    (reply,) = wait_until(lambda: grid.pull_messages([sent]))
    return reply


if __name__ == "__main__":
    home = SiteHome(Path(sys.argv[-1]))
    begin_service(home.path, home.log_file, simulated=False)
    try:
        Node(home, app).serve()
    except FedheartError as error:
        sys.exit(f"Error: {error}")
