"""What a site and the server keep for each other, so that neither is restored unnoticed.

The server keeps the head of a site's audit log, and each site a copy of the server's revocations.
Each is sealed by its owner: whoever keeps it can neither read nor alter it.
"""

import base64
import hashlib
from pathlib import Path
from typing import Annotated, Self, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from pydantic import StringConstraints

from fedheart.core.config import Record
from fedheart.core.store import Stored, parse

MAX_SEALED_CHARACTERS = 1 << 20
MAX_DEPOSIT_BYTES = 3 * MAX_SEALED_CHARACTERS
KEY_HEADER = "fedheart-public-key"
"""In base64. It comes first, so that the server reads no body from a stranger."""

_PADDED_TO_BYTES = 2048
_PURPOSE = b"fedheart sealed records\n"
_ECDSA = ec.ECDSA(hashes.SHA384())

S = TypeVar("S", bound=Stored)
Sealed = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9+/=]+$", max_length=MAX_SEALED_CHARACTERS)
]


class Seal:
    """AES-SIV. The same record gives the same text, so a keeper writes only what is new."""

    def __init__(self, secret: bytes) -> None:
        self._cipher = AESSIV(hashlib.sha512(_PURPOSE + secret).digest())

    def close(self, record: Stored) -> str:
        text = record.model_dump_json().encode()
        padded = text + b" " * (-len(text) % _PADDED_TO_BYTES)
        return base64.b64encode(self._cipher.encrypt(padded, None)).decode()

    def open(self, kind: type[S], sealed: str) -> S | None:
        """None unless it was closed with this secret."""
        try:
            text = self._cipher.decrypt(base64.b64decode(sealed), None)
        except (InvalidTag, ValueError):
            return None
        return parse(kind, text, Path("A sealed record"))


class SealedHead(Record):
    sealed: Sealed
    binding: bool
    """Whether the site has any opt-out, withdrawal or spent budget. A new folder under the same
    name cannot open the seal, and must know that much."""

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.sealed.encode()).hexdigest()


class Deposit(Record):
    head: SealedHead | None
    """None only asks."""
    replaces: str | None
    """The hash of the head that the site has compared with its log. No other is replaced, so
    neither a restored site nor a replayed request can put an older one in its place."""
    revocations: Sealed | None


class Kept(Record):
    """The server's answer: what each is to keep from now on."""

    head: SealedHead | None
    revocations: Sealed


class SignedDeposit(Record):
    deposit: str
    signature: str

    @classmethod
    def of(cls, deposit: Deposit, key: ec.EllipticCurvePrivateKey) -> Self:
        text = deposit.model_dump_json()
        signature = key.sign(_PURPOSE + text.encode(), _ECDSA)
        return cls(deposit=text, signature=signature.hex())

    def verified(self, public_key_pem: bytes) -> Deposit:
        """Raises `InvalidSignature` or `ValueError`."""
        key = serialization.load_pem_public_key(public_key_pem)
        assert isinstance(key, ec.EllipticCurvePublicKey), "no other kind is enrolled"
        key.verify(bytes.fromhex(self.signature), _PURPOSE + self.deposit.encode(), _ECDSA)
        return Deposit.model_validate_json(self.deposit)
