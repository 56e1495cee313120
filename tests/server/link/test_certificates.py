import shutil
import socket
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from fedheart.core.errors import FedheartError
from fedheart.federation.transport.enrolment import trusting
from fedheart_client.home import NetworkSettings
from fedheart_client.link.route import Route
from fedheart_server.link import listener
from fedheart_server.link.certificates import Authority, ServerCertificate
from fedheart_server.link.listener import listening
from tests.federation import Federation, wait_until

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")


def days_left(site):
    """On the certificate that a new connection is shown."""
    enrolment = site.enrolment()
    route = Route(enrolment.url, enrolment.authority, NetworkSettings(proxy="none"))
    expires = route.hello()[2]
    route.http.close()
    return round((expires - datetime.now(UTC)) / timedelta(days=1))


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


class Institution:
    """A root and an intermediate, made by OpenSSL with RSA keys."""

    def __init__(self, folder):
        self.folder = folder
        authority = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign"
        self._make("root", 900, authority)
        self._make("middle", 800, f"{authority} -CA root.pem -CAkey root.key")
        self.files = {
            "certificate": folder / "chain.pem",
            "key": folder / "leaf.key",
            "authority": folder / "root.pem",
        }

    def issue(self, days, name="IP:127.0.0.1", chain=("leaf", "middle"), key="rsa:2048"):
        signed = "-CA middle.pem -CAkey middle.key -addext basicConstraints=CA:FALSE"
        self._make("leaf", days, f"{signed} -addext subjectAltName={name}", key)
        pems = [(self.folder / f"{part}.pem").read_text() for part in chain]
        self.files["certificate"].write_text("".join(pems))

    def _make(self, name, days, options, key="rsa:2048"):
        new = f"-newkey {key} -nodes -keyout {name}.key -out {name}.pem -subj /CN={name}"
        openssl(self.folder, f"req -x509 -days {days} {new} {options}")


@needs_openssl
def test_our_certificate_passes_openssl_at_its_strictest(tmp_path):
    federation = Federation(tmp_path, names=["fed.example.org", "127.0.0.1"])
    ServerCertificate(federation.server, federation.settings).refresh()
    checks = "-x509_strict -purpose sslserver -verify_hostname fed.example.org -verify_ip 127.0.0.1"
    openssl(federation.server.tls, f"verify {checks} -CAfile authority.pem server.pem")


def test_our_certificate_is_renewed_under_a_running_server(tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "_CERTIFICATE_EVERY_S", 0)
    federation = Federation(tmp_path)
    authority, file = Authority(federation.server.tls), federation.server.tls / "server.pem"
    authority.issue(["127.0.0.1"], file, timedelta(days=31))
    with listening(federation.server):
        site = federation.join("north")
        assert days_left(site) == 31
        authority.issue(["127.0.0.1"], file, timedelta(days=29))
        wait_until(lambda: days_left(site) == 90)


def test_a_new_public_name_needs_no_new_invitation(tmp_path):
    federation = Federation(tmp_path)
    with listening(federation.server):
        federation.join("north")
    file = federation.server.settings_file
    file.write_text(file.read_text().replace('"127.0.0.1",', '"localhost",'))
    moved = f"https://localhost:{federation.settings.port}"
    federation.configure("north", network={"proxy": "none", "server": moved})
    with listening(federation.server):
        assert f"{moved} answers" in federation.hospital("north", "check", "--network-only").stdout


@needs_openssl
def test_an_institutions_certificate_serves_and_is_replaced_live(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(listener, "_CERTIFICATE_EVERY_S", 0)
    institution = Institution(tmp_path)
    institution.issue(days=20)
    federation = Federation(tmp_path, **institution.files)
    assert not federation.server.tls.exists()
    with listening(federation.server):
        site = federation.join("north")
        assert days_left(site) == 20
        institution.issue(days=300, name="DNS:elsewhere.example.org")
        wait_until(lambda: "would refuse" in caplog.text)
        assert days_left(site) == 20
        institution.issue(days=400)
        wait_until(lambda: days_left(site) == 400)


@needs_openssl
def test_a_renewal_may_change_the_type_of_key(tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "_CERTIFICATE_EVERY_S", 0)
    institution, names = Institution(tmp_path), "IP:127.0.0.1,DNS:localhost"
    institution.issue(20, names)
    federation = Federation(tmp_path, **institution.files)

    def shown(name, version):
        context = trusting(institution.files["authority"].read_text())
        context.minimum_version = context.maximum_version = version
        line = socket.create_connection(("127.0.0.1", federation.settings.port))
        with context.wrap_socket(line, server_hostname=name) as tls:
            return x509.load_der_x509_certificate(tls.getpeercert(binary_form=True))

    with listening(federation.server):
        for key in ("ec -pkeyopt ec_paramgen_curve:P-256", "rsa:2048", "ed25519"):
            institution.issue(30, names, key=key)
            new = x509.load_pem_x509_certificate((tmp_path / "leaf.pem").read_bytes())
            wait_until(lambda new=new: shown("127.0.0.1", ssl.TLSVersion.TLSv1_3) == new, 20)
            assert shown("127.0.0.1", ssl.TLSVersion.TLSv1_2) == new
            assert shown("localhost", ssl.TLSVersion.TLSv1_3) == new


@needs_openssl
def test_a_certificate_that_sites_would_refuse_makes_no_server(tmp_path):
    institution = Institution(tmp_path)
    institution.issue(days=20, chain=["leaf"])
    with pytest.raises(FedheartError, match="intermediates"):
        Federation(tmp_path, **institution.files)
    with pytest.raises(FedheartError, match="not a PEM certificate and its key"):
        Federation(tmp_path, **institution.files | {"key": tmp_path / "root.key"})
    assert not (tmp_path / "server").exists()
