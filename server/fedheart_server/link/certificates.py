"""The server's certificate: one from our own authority, or an institution's."""

import contextlib
import ipaddress
import logging
import secrets
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.federation.transport.enrolment import trusting
from fedheart_server.home import ServerHome, ServerSettings

log = logging.getLogger(__name__)

AUTHORITY_LIFE = timedelta(days=20 * 365)
CERTIFICATE_LIFE = timedelta(days=90)
RENEW_WITHIN = timedelta(days=30)
_PEM = serialization.Encoding.PEM


class Authority:
    """A certificate authority of our own, kept in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.certificate_file = folder / "authority.pem"
        self._key_file = folder / "authority.key"

    def create(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _common_name(f"fedheart {secrets.token_hex(4)}")
        signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        certificate = (
            _draft(name, name, key, datetime.now(UTC) + AUTHORITY_LIFE)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_only, critical=True)
            .sign(key, hashes.SHA256())
        )
        write_atomically(self._key_file, _key_pem(key), private=True)
        write_atomically(self.certificate_file, certificate.public_bytes(_PEM))

    def issue(self, names: Sequence[str], file: Path, life: timedelta = CERTIFICATE_LIFE) -> None:
        """Write a new key and its certificate to one file, so that they always match."""
        signer = serialization.load_pem_private_key(self._key_file.read_bytes(), None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        issuer = x509.load_pem_x509_certificate(self.certificate_file.read_bytes()).subject
        key = ec.generate_private_key(ec.SECP256R1())
        signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
        certificate = (
            _draft(_common_name("fedheart server"), issuer, key, datetime.now(UTC) + life)
            .add_extension(x509.SubjectAlternativeName(map(_general_name, names)), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(signer_id, critical=False)
            .sign(signer, hashes.SHA256())
        )
        write_atomically(file, certificate.public_bytes(_PEM) + _key_pem(key), private=True)


class ServerCertificate:
    """The certificate that the server shows. Sites pin its authority, so it can be renewed."""

    def __init__(self, home: ServerHome, settings: ServerSettings) -> None:
        self._names = settings.names
        own = Authority(home.tls)
        self._own = None if settings.certificate else own
        self._file = home.path / (settings.certificate or home.tls / "server.pem")
        self._key_file = home.path / (settings.key or self._file)
        self._authority_file = home.path / (settings.authority or own.certificate_file)
        self._loaded = b""
        self._current = self.context = _server_context()
        """For the listener. Each handshake is handed to the context of the latest certificate."""
        self.context.sni_callback = self._hand_over

    def authority_pem(self) -> str:
        try:
            certificates = x509.load_pem_x509_certificates(self._authority_file.read_bytes())
        except ValueError:
            raise FedheartError(f"{self._authority_file} holds no PEM certificate.") from None
        return "".join(each.public_bytes(_PEM).decode() for each in certificates)

    def refresh(self) -> None:
        """Renew our own certificate when it is due, and load whichever has changed."""
        if self._own and self._is_due():
            self._own.issue(self._names, self._file)
            log.info("Issued a certificate for %s.", ", ".join(self._names))
        content = self._file.read_bytes() + self._key_file.read_bytes()
        if content != self._loaded:
            self._current, self._loaded = self._checked(), content

    def _hand_over(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        """A context keeps one certificate for each type of key, so none can be used twice.

        OpenSSL calls this for a site that dials an address, and so names no server, as well.
        """
        connection.context = self._current

    def _is_due(self) -> bool:
        try:
            certificate = x509.load_pem_x509_certificate(self._file.read_bytes())
        except (FileNotFoundError, ValueError):
            return True
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        left = certificate.not_valid_after_utc - datetime.now(UTC)
        return left < RENEW_WITHIN or list(names) != list(map(_general_name, self._names))

    def _checked(self) -> ssl.SSLContext:
        """Shake hands in memory as a site would, so that a bad file never replaces a good one."""
        trial = _server_context()
        try:
            trial.load_cert_chain(self._file, self._key_file, password="")
        except ssl.SSLError:
            raise FedheartError(
                f"{self._file} and {self._key_file} are not a PEM certificate and its key. "
                "The key must have no passphrase."
            ) from None
        for name in self._names:
            to_server, to_site = ssl.MemoryBIO(), ssl.MemoryBIO()
            site = trusting(self.authority_pem()).wrap_bio(to_site, to_server, server_hostname=name)
            server = trial.wrap_bio(to_server, to_site, server_side=True)
            try:
                for end in (site, server, site):
                    with contextlib.suppress(ssl.SSLWantReadError):
                        end.do_handshake()
            except ssl.SSLCertVerificationError as error:
                raise FedheartError(
                    f"Sites that dial {name} would refuse {self._file}: "
                    f"{error.verify_message.rstrip('.')}. It must be in date, name {name}, and be "
                    "followed by the intermediates that lead to the authority."
                ) from None
        return trial


def _server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2  # Some inspecting proxies lack 1.3.
    return context


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, until: datetime
) -> x509.CertificateBuilder:
    # Starting early lets a site with a wrong clock get far enough to be told so.
    since = min(datetime.now(UTC), until) - timedelta(days=2)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(since)
        .not_valid_after(until)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
