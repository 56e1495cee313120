"""What stands between a hospital and the server: a bad line, and three kinds of proxy."""

import base64
import contextlib
import selectors
import shutil
import signal
import socket
import ssl
import subprocess
import threading
import time

import pytest

from fedheart.core.process import free_port
from fedheart.federation.transport.enrolment import trusting
from fedheart_server.link.certificates import Authority

SQUID = shutil.which("squid") or shutil.which("squid", path="/usr/sbin")
needs_squid = pytest.mark.skipif(not SQUID, reason="needs Squid: apt-get install squid")


class Line:
    """Forwards a loopback port to the server's, and can slow or cut what passes."""

    def __init__(self, server_port):
        self.server_port = server_port
        self.bytes_up = 0
        self.cut_after_bytes_up = None
        self.cuts = 0
        self.bytes_per_second_up = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.cuts += 1
        for each in list(self._sockets):
            _hang_up(each)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                site, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(site,), daemon=True).start()

    def _connect(self, site):
        return site, socket.create_connection(("127.0.0.1", self.server_port))

    def _serve(self, site):
        with site, contextlib.suppress(OSError):
            site, server = self._connect(site)
            with site, server:
                self._sockets += [site, server]
                self._pump(site, server)

    def _pump(self, site, server):
        with selectors.DefaultSelector() as selector:
            selector.register(site, selectors.EVENT_READ, server)
            selector.register(server, selectors.EVENT_READ, site)
            site.setblocking(False)
            server.setblocking(False)
            while True:
                for key, _ in selector.select():
                    try:
                        piece = key.fileobj.recv(1 << 16)
                    except ssl.SSLWantReadError:
                        continue
                    if not piece:
                        return
                    if key.fileobj is site:
                        self._count(len(piece))
                    key.data.setblocking(True)
                    key.data.sendall(piece)
                    key.data.setblocking(False)

    def _count(self, size):
        self.bytes_up += size
        if self.bytes_per_second_up:
            time.sleep(size / self.bytes_per_second_up)
        if self.cut_after_bytes_up is not None and self.bytes_up > self.cut_after_bytes_up:
            self.cut_after_bytes_up = None
            self.cut()


class Proxy(Line):
    """An HTTP proxy that leads to the server alone, whatever name it is asked for."""

    def __init__(self, server_port, password=None):
        self.password = password
        self.asked_for = []
        super().__init__(server_port)
        self.url = f"http://127.0.0.1:{self.port}"

    def _connect(self, site):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += site.recv(1) or b"\r\n\r\n"
        if self.password and base64.b64encode(self.password.encode()) not in head:
            site.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            raise ConnectionRefusedError
        self.asked_for.append(head.partition(b" HTTP")[0].decode())
        site.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return super()._connect(site)


class InspectingProxy(Proxy):
    """Ends TLS with a certificate from its own authority, as hospital proxies do."""

    def __init__(self, server_port, server_authority, folder, name="127.0.0.1", **life):
        self.authority = Authority(folder)
        self.authority.create()
        self.authority.issue([name], folder / "proxy.pem", **life)
        self._as_server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._as_server.load_cert_chain(folder / "proxy.pem")
        self._as_site = trusting(server_authority)
        super().__init__(server_port)

    def _connect(self, site):
        site, server = super()._connect(site)
        server = self._as_site.wrap_socket(server, server_hostname="127.0.0.1")
        try:
            return self._as_server.wrap_socket(site, server_side=True), server
        except OSError:
            server.close()
            raise


class Squid:
    """The real proxy, on loopback. It leads from there to one port there, and writes no file."""

    def __init__(self, server_port, folder):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._config = folder / "squid.conf"
        self._config.write_text(f"""\
http_port 127.0.0.1:{self.port}
acl here src 127.0.0.1
acl there dst -n 127.0.0.1
acl server port {server_port}
http_access allow CONNECT here there server
http_access deny all
visible_hostname localhost
dns_nameservers 127.0.0.1
pinger_enable off
cache deny all
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
""")
        self.start()

    def start(self):
        # Under a name of its own, it shares no memory with another Squid on this machine.
        command = [SQUID, "-N", "-n", f"test{self.port}", "-f", self._config]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + 60
        while True:
            with contextlib.suppress(ConnectionRefusedError):
                return socket.create_connection(("127.0.0.1", self.port)).close()
            assert self._process.poll() is None and time.monotonic() < deadline, "Squid is not up"
            time.sleep(0.02)

    def close(self):
        self._process.send_signal(signal.SIGINT)  # At once, and it frees its shared memory.
        self._process.wait()


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
