"""Invitations, and the two requests that a hospital can make before it has a key."""

import base64
import json
import re
import ssl
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, StringConstraints

from fedheart.core.config import Record
from fedheart.core.errors import FedheartError

_PREFIX = "fedheart1_"
_WORD = re.compile(rf"{_PREFIX}(eyJ(?:(?!{_PREFIX})[\w-])+)", re.ASCII)  # eyJ is {" in base64.

ServerUrl = Annotated[str, StringConstraints(pattern=r"^https://[\w.:\[\]-]+/?$")]


class Invitation(Record):
    site: str
    urls: tuple[ServerUrl, ...] = Field(min_length=1)
    """One for each of the server's public names, to be tried in order."""

    authority: str
    """The PEM certificate that must have signed the server's."""

    token: str
    expires: AwareDatetime

    def encode(self) -> str:
        """One word that survives a shell and an e-mail."""
        return _PREFIX + base64.urlsafe_b64encode(self.model_dump_json().encode()).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        """From the word, or from a whole e-mail, whose lines may be wrapped and quoted."""
        words = _WORD.findall(re.sub(r"[\s>]", "", text))
        try:
            found = {cls._from_word(word) for word in words}
        except (ValueError, RecursionError, ssl.SSLError):
            found = set()
        if len(found) > 1:
            sites = ", ".join(sorted(repr(invitation.site) for invitation in found))
            raise FedheartError(f"This holds invitations for {sites}. Give only your own.")
        if not found:
            raise FedheartError(
                "This is not a whole invitation, nor a file that holds one. Give all the text "
                f"that `fedheart server invite` printed: it starts with {_PREFIX}."
            )
        return found.pop()

    @classmethod
    def _from_word(cls, word: str) -> Self:
        # The letters of a mail's next lines run on from the word, so the JSON says where it ends.
        content = base64.urlsafe_b64decode(word + "A" * (-len(word) % 4)).decode(errors="replace")
        invitation = cls.model_validate(json.JSONDecoder().raw_decode(content)[0])
        trusting(invitation.authority)
        return invitation


class EnrolRequest(Record):
    token: str
    public_key: str


class Hello(Record, extra="ignore"):
    """What the server tells anyone who asks. Later releases may add to it."""

    version: str
    protocols: tuple[int, ...]
    time: AwareDatetime


class EnrolmentRefusal(Record):
    """The body of each error that the server sends."""

    code: Literal[
        "not-found",
        "malformed",
        "too-large",
        "too-many-requests",
        "invitation",
        "not-enrolled",
        "signature",
        "not-yours",
        "stale",
    ]


def trusting(authority_pem: str) -> ssl.SSLContext:
    """A client's TLS context that trusts this authority, and none of the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # It may be an intermediate.
    context.load_verify_locations(cadata=authority_pem)
    return context
