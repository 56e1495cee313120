"""Turning a stored folder into a working one: its paths, and the keys that are not committed."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedheart.core.process import free_port
from fedheart.models.networks import layout_of
from fedheart_server.link.certificates import Authority

HERE_MARK = "/STORED"
"""Stands for the folder's own path."""
VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))


def text_files(root):
    return [path for path in root.rglob("*") if path.suffix in (".json", ".toml", ".csv")]


def layout_sha256(plan):
    """Of the names and shapes that a model file of this plan holds."""
    tensors = sorted((tensor.name, tensor.shape) for tensor in layout_of(plan).tensors)
    return hashlib.sha256(json.dumps(tensors).encode()).hexdigest()


def unpack(stored, root):
    """A version's folder holds what changed format in it. The rest is as in the one before."""
    for version in VERSIONS[: VERSIONS.index(stored) + 1]:
        for part in version.iterdir():
            shutil.rmtree(root / part.name, ignore_errors=True)
        shutil.copytree(version, root, dirs_exist_ok=True)
    for path in text_files(root):
        path.write_text(path.read_text().replace(HERE_MARK, str(root)))
    site, server = root / "site", root / "server"
    name = hashlib.sha256(bytes((root / "data").resolve())).hexdigest()[:16]
    (site / "reported" / "groups.json").rename(site / "reported" / f"{name}.json")

    Authority(server / "tls").create()
    assert {path.name for path in (server / "tls").iterdir()} == {"authority.key", "authority.pem"}
    key, pem = ec.generate_private_key(ec.SECP384R1()), serialization.Encoding.PEM
    (site / "site.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (site / "signing.key").write_text(json.dumps({"format": 1, "ed25519": "07" * 32}))
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    register = json.loads((server / "sites" / "register.json").read_text())
    register["entries"][0]["public_key"] = public.decode()
    (server / "sites" / "register.json").write_text(json.dumps(register))

    port, settings = free_port(), server / "server.toml"
    settings.write_text(
        re.sub(r"(port = |127\.0\.0\.1:)\d+", rf"\g<1>{port}", settings.read_text())
    )
    change_json(
        site / "enrolment.json",
        url=f"https://127.0.0.1:{port}",
        authority=(server / "tls" / "authority.pem").read_text(),
    )
    return root


def change_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def label_counts(frame):
    """Of a frame as review serves it: in its labels, and in its automatic labels."""
    stacks = np.frombuffer(frame, np.uint8).reshape(4, -1)
    return [np.bincount(labels, minlength=4).tolist() for labels in stacks[1:3]]
