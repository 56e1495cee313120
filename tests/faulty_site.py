"""`fedheart`, as a site that misbehaves in the way that the file named by FAULT_FILE says.

The file holds a fault and a round, such as `raise 2`. Every reply is copied to FAULT_FILE.sent.
"""

import os
import time
from pathlib import Path

import numpy as np
import torch
import zstandard

from fedheart.cli.main import main
from fedheart.federation.operations.train import Trained
from fedheart.federation.protocol import wire
from fedheart.training.learner import Learner
from fedheart_client.gate import Gate
from fedheart_client.link.flower import Connection
from tests.consortium import spoiled

FILE = Path(os.environ["FAULT_FILE"])
train, release, pack, send = Learner.train, Gate.release, wire.pack, Connection.send


def fault_in(round_index):
    fault, _, number = FILE.read_text().partition(" ")
    return fault if number == str(round_index + 1) else None


def faulty_train(self, stage, round_index, seed):
    if fault_in(round_index) == "raise":
        raise KeyError(f"{self.cohort.cases[0].files} of {self.cohort.cases[0].patient}")
    if fault_in(round_index) == "memory":
        torch.empty(2**60, dtype=torch.uint8)
    if fault_in(round_index) == "hang":
        FILE.with_suffix(".hanging").touch()
    while fault_in(round_index) == "hang":
        time.sleep(0.05)
    return train(self, stage, round_index, seed)


def faulty_release(self, reply, payload, policy):
    if isinstance(reply, Trained) and fault_in(reply.ticket.round) == "nan":
        payload = spoiled(self.request, payload, np.nan)
    return release(self, reply, payload, policy)


def copying_pack(header, payload=b""):
    content = pack(header, payload)
    with FILE.with_suffix(".sent").open("ab") as copies:
        copies.write(zstandard.decompress(content["header"]["json"]))
        copies.write(zstandard.ZstdDecompressor().stream_reader(payload).read())
    return content


def faulty_send(self, reply, persist):
    send(self, reply, persist)
    if FILE.read_text() == "twice":
        send(self, reply, persist)


Learner.train, Gate.release, Connection.send = faulty_train, faulty_release, faulty_send
wire.pack = copying_pack
main()
