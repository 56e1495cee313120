"""The lasting key with which a site signs its keys for each round of secure aggregation."""

import fcntl
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedheart.core.store import Stored, read_record, write_record
from fedheart.federation.protocol.secure import Key


class _Key(Stored):
    ed25519: Key


def signing_key(site: Path) -> Ed25519PrivateKey:
    """Made at its first use."""
    path = site / "signing.key"
    with (site / "signing.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            write_record(path, _Key(ed25519=Ed25519PrivateKey.generate().private_bytes_raw().hex()))
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(read_record(_Key, path).ed25519))
