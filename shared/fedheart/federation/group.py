"""The sites of a run with secure aggregation, as a hospital approves them."""

import base64
import textwrap
from collections.abc import Iterable
from typing import Annotated, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import StringConstraints, model_validator

from fedheart.core.config import Record
from fedheart.federation.protocol.secure import Key
from fedheart.federation.secure_aggregation import keys
from fedheart.study.federation_settings import SiteName

FINGERPRINT_BYTES = 20
"""A coordinator who makes up two groups needs 2^80 tries for their fingerprints to agree."""

Endorsement = Annotated[str, StringConstraints(pattern=r"^([0-9a-f]{2})+$", max_length=256)]
_ECDSA = ec.ECDSA(hashes.SHA384())


class Member(Record):
    """A site, known by the key with which it enrolled, so that it need not be connected.

    Where the server keeps no register, as in a simulation, its identity stands in for that key.
    """

    name: SiteName
    enrolment_key: Annotated[str, StringConstraints(max_length=1000)] | None = None
    """As PEM."""
    identity: Key | None = None
    """The key with which it signs in sums, once it has told that."""
    endorsement: Endorsement | None = None
    """The enrolment key's signature on the identity."""

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not (self.enrolment_key or self.identity):
            raise ValueError("a member needs a key")
        return self

    @property
    def pin(self) -> str:
        """What an approval holds it to."""
        return keys.digest("member", self.enrolment_key or self.identity)

    def is_genuine(self) -> bool:
        """Whether its identity, if it has one, is that of the holder of the pinned key."""
        if not (self.enrolment_key and self.identity):
            return True
        try:
            key = serialization.load_pem_public_key(self.enrolment_key.encode())
            if not isinstance(key, ec.EllipticCurvePublicKey):
                return False
            key.verify(bytes.fromhex(self.endorsement or ""), _claim(self.identity), _ECDSA)
        except (ValueError, UnsupportedAlgorithm, InvalidSignature):
            return False
        return True


def endorse(identity: str, enrolment_key: ec.EllipticCurvePrivateKey) -> str:
    return enrolment_key.sign(_claim(identity), _ECDSA).hex()


def group_fingerprint(group: Iterable[Member]) -> str:
    """Eight words of four characters, which hospitals that hold the same names and keys share."""
    digest = keys.digest("group", sorted((member.name, member.pin) for member in group))
    letters = base64.b32encode(bytes.fromhex(digest)[:FINGERPRINT_BYTES]).decode()
    return "-".join(textwrap.wrap(letters, 4))


def _claim(identity: str) -> bytes:
    return keys.statement("identity", identity)
