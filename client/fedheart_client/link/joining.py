"""Spending an invitation. The site makes its own key, and sends only the public half."""

import hashlib
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.core.process import make_private_folder
from fedheart.core.store import write_record
from fedheart.federation.transport import ENROL_PATH
from fedheart.federation.transport.enrolment import EnrolRequest, Invitation
from fedheart.federation.transport.sealed import Seal
from fedheart_client.home import Enrolment, NetworkSettings, SiteHome
from fedheart_client.link.route import RefusedError, Route, UnreachableError

_PEM = serialization.Encoding.PEM


def join(home: SiteHome, invitation: Invitation, network: NetworkSettings) -> None:
    route = _first_route(invitation, network)
    make_private_folder(home.path)
    # Kept until the end, so that an attempt whose answer was lost can be repeated.
    pending = home.path / "joining.key"
    if not pending.exists():
        pem = ec.generate_private_key(ec.SECP384R1()).private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_atomically(pending, pem, private=True)
    public_key = read_key(pending).public_key()
    public_pem = public_key.public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    request = EnrolRequest(token=invitation.token, public_key=public_pem.decode())
    try:
        with closing(route.http), route.explained():
            route.http.post(route.url + ENROL_PATH, json=request.model_dump()).raise_for_status()
    except RefusedError:
        pending.unlink()
        why = "has been used, replaced or revoked"
        if invitation.expires < datetime.now(UTC):
            why = f"expired on {invitation.expires:%Y-%m-%d at %H:%M} UTC"
        raise FedheartError(
            f"The server refused this invitation: it {why}. Ask the coordinator for a new one. "
            "If someone else may have used it, ask them to revoke it too."
        ) from None
    if home.enrolment_file.exists():
        with suppress(FedheartError):  # The old key may be what was lost.
            seal_of(home)
        if home.enrolment().authority != invitation.authority:
            home.revocations_file.unlink(missing_ok=True)  # A resumed simulation has a new server.
    write_atomically(home.key_file, pending.read_bytes(), private=True)
    enrolment = Enrolment(
        site=invitation.site,
        url=route.url,
        authority=invitation.authority,
        joined=datetime.now(UTC),
    )
    write_record(home.enrolment_file, enrolment)
    pending.unlink()


def read_key(file: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except (FileNotFoundError, ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise FedheartError(
            f"{file} is missing or damaged. Restore it from a backup, or ask the coordinator to "
            "revoke this site and invite it again."
        )
    return key


def seal_of(home: SiteHome) -> Seal:
    """Its secret follows from the site's first key, so every backup has it, and outlasts that."""
    if not home.seal_key_file.exists():
        key = read_key(home.key_file).private_numbers().private_value.to_bytes(48)
        write_atomically(home.seal_key_file, hashlib.sha256(key).hexdigest(), private=True)
    return Seal(home.seal_key_file.read_bytes().strip())


def _first_route(invitation: Invitation, network: NetworkSettings) -> Route:
    faults = []
    for url in invitation.urls:
        route = Route(url, invitation.authority, network)
        try:
            route.hello()
        except UnreachableError as error:
            route.http.close()
            faults.append(error)
        else:
            return route
    raise faults[0]
