"""Many fedheart sites in one process: real keys, TLS and messages, but no data and no model.

light_sites.py INVITATION...    Each answers every round with a recorded change, encoded once.
"""

import sys
import threading
from functools import cache

import numpy as np
import work
from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from safetensors.numpy import load_file

from fedheart.federation.operations.check import Checked, CheckRequest
from fedheart.federation.operations.train import Trained, TrainingStatistics
from fedheart.federation.protocol import codec, wire
from fedheart.federation.transport.enrolment import Invitation
from fedheart.models.networks import layout_of
from fedheart.study.federation_settings import FederationSettings
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.plan import Plan
from fedheart_client.home import SiteHome
from fedheart_client.link.node import Node
from fedheart_client.setup import set_up_site

VARIANTS = 7
"""Of the change. Sites take them in turn, so that their mean differs from round to round."""
FINGERPRINT = Fingerprint(
    train_patients=20,
    validation_patients=0,
    test_patients=0,
    diagnosed_patients=0,
    left_out=0,
    annotated=("rv", "myo", "lv"),
    geometry=None,
    device="cpu",
)

app = ClientApp()
encoding = threading.Lock()


@cache
def change(plan_json: str, variant: int) -> bytes:
    part = codec.Part.of(layout_of(Plan.model_validate_json(plan_json)))
    recorded = load_file(work.job()["change"])
    tensors = [(name, np.roll(recorded[name], 1001 * variant)) for name in part.parameters]
    tensors += [(name, np.ones(shape)) for name, shape in part.buffers.items()]
    return codec.encode(part, tensors, FederationSettings().quantisation_step, {})


@app.query("check")
@app.train()
def respond(message: Message, context: Context) -> Message:
    request = wire.unpack(wire.REQUEST, message.content)[0]
    if isinstance(request, CheckRequest):
        content = wire.pack(Checked(ticket=request.ticket, fingerprint=FINGERPRINT))
    else:
        with encoding:
            payload = change(request.plan.model_dump_json(), request.seed % VARIANTS)
        effort = TrainingStatistics(patients=20, steps=10, loss=1)
        reply = Trained(ticket=request.ticket, effort=effort, figures={}, seconds=0)
        content = wire.pack(reply, payload)
    return Message(content, reply_to=message)


for invitation in map(Invitation.decode, sys.argv[1:]):
    home = SiteHome(work.folder() / invitation.site)
    set_up_site(home, invitation, {})
    threading.Thread(target=Node(home, app).serve).start()
