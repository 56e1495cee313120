"""A site's deposits: its head goes to the server, and is compared with the one that comes back."""

import base64
import threading
from contextlib import closing, suppress

from cryptography.hazmat.primitives import serialization
from pydantic import TypeAdapter, ValidationError

from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.federation.transport import DEPOSIT_PATH
from fedheart.federation.transport.sealed import (
    KEY_HEADER,
    Deposit,
    Kept,
    Sealed,
    SealedHead,
    SignedDeposit,
)
from fedheart_client.audit import AuditLog
from fedheart_client.home import SiteHome
from fedheart_client.link.joining import read_key, seal_of
from fedheart_client.link.route import SHORT_TIMEOUT_S, RefusedError, Route, UnreachableError
from fedheart_client.opt_out import enforce_if_idle
from fedheart_client.restore import finding
from fedheart_client.restore.finding import Loss, Standing
from fedheart_client.restore.head import Head, head_of

_ATTEMPTS = 8
_COMMAND_TIMEOUT_S = 3
_SEALED = TypeAdapter[str](Sealed)


class Keeper:
    """Safe to call from any thread, and beside another process of the same folder."""

    def __init__(self, home: SiteHome, route: Route, *, timeout_s: float = SHORT_TIMEOUT_S) -> None:
        self._home, self._route, self._timeout_s = home, route, timeout_s
        self._key, self._seal = read_key(home.key_file), seal_of(home)
        self._log = AuditLog(home.path)
        self._lock = threading.Lock()
        self._theirs: SealedHead | None = None
        self._deposited: tuple[int, str] | None = None

    @property
    def due(self) -> bool:
        """Whether the log has changed since the last deposit."""
        return self._log.tip() != self._deposited

    def held(self) -> str | None:
        """Why the site may send nothing, by what the server last said."""
        self._compare()
        return finding.held(self._home.path)

    def deposit(self) -> str | None:
        """Return None once the server holds the head, or else why the site may send nothing."""
        with self._lock:
            for _ in range(_ATTEMPTS):
                tip, held = self._log.tip(), self.held()
                mine = None if held or not tip[0] else self._sealed_head()
                before, self._theirs = self._theirs, self._post(mine)
                if self._theirs == (mine or before):
                    self._deposited = tip
                    return held
        raise UnreachableError("connection", "The server does not keep this site's log head.")

    def _sealed_head(self) -> SealedHead:
        head = head_of(self._home)
        return SealedHead(sealed=self._seal.close(head), binding=head.binding)

    def _compare(self) -> None:
        if (theirs := self._theirs) is None:
            return
        if head := self._seal.open(Head, theirs.sealed):
            finding.note(self._home.path, Loss(head=head, hash=head.hash))
        elif theirs.binding and not self._log.has_sent():
            # Only a new folder takes the server's word: any other knows its own seal.
            finding.note(self._home.path, Loss(head=None, hash=theirs.sha256))

    def _post(self, head: SealedHead | None) -> SealedHead | None:
        file, route, revocations = self._home.revocations_file, self._route, None
        with suppress(FileNotFoundError, ValidationError):
            revocations = _SEALED.validate_python(file.read_bytes())
        replaces = self._theirs.sha256 if self._theirs else None
        deposit = Deposit(head=head, replaces=replaces, revocations=revocations)
        public_key = self._key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        with route.explained():
            response = route.http.post(
                route.url + DEPOSIT_PATH,
                content=SignedDeposit.of(deposit, self._key).model_dump_json(),
                headers={KEY_HEADER: base64.b64encode(public_key).decode()},
                timeout=self._timeout_s,
            )
            kept = Kept.model_validate_json(response.raise_for_status().content)
        if kept.revocations != revocations:
            with suppress(OSError):  # With a full disk, the site must still be able to say so.
                write_atomically(file, kept.revocations, private=True)
        return kept.head


def standing(home: SiteHome) -> Standing:
    """Make a deposit if the server answers at once, as a command does."""
    compared = False
    with suppress(FedheartError, RefusedError, OSError):
        enrolment = home.enrolment()
        route = Route(enrolment.url, enrolment.authority, home.settings().network)
        with closing(route.http):
            keeper = Keeper(home, route, timeout_s=_COMMAND_TIMEOUT_S)
            enforce_if_idle(home.path)
            keeper.deposit()
        compared = True
    return Standing(held=finding.held(home.path), compared=compared)
