"""Stock Flower: its SuperLink and SuperNodes over TLS, and an app sent by `flwr run`."""

import os
import shutil
import sys
from pathlib import Path

import tomli_w

from benchmarks.peers.hosts import ADDRESS, APPS, PORT, SERVER, SITES, Hosts
from fedheart_server.administration import create_server
from fedheart_server.home import ServerSettings
from fedheart_server.link.certificates import Authority, ServerCertificate


def start(hosts: Hosts) -> None:
    """Return when the run has been handed in."""
    folder = hosts.folder
    settings = ServerSettings(names=(ADDRESS, "127.0.0.1"))
    home = create_server(folder / "certificates", settings)
    ServerCertificate(home, settings).refresh()
    authority, both = Authority(home.tls).certificate_file, home.tls / "server.pem"

    def launch(host: str, *command: object, name: str = "") -> None:
        env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FLWR_HOME": str(folder / (name or host)),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        }
        hosts.start(host, *command, env=env, name=name)

    tls = [f"--ssl-certfile={both}", f"--ssl-keyfile={both}", f"--ssl-ca-certfile={authority}"]
    launch(SERVER, "flower-superlink", *tls, "--host=0.0.0.0", f"--port={PORT}")
    hosts.wait_for_server()
    link = [f"--superlink={ADDRESS}:{PORT}", f"--root-certificates={authority}"]
    for port, site in enumerate(SITES, start=PORT + 1):
        launch(site, "flower-supernode", *link, f"--port={port}")
    hosts.wait(lambda: all("SuperNode ID" in hosts.log(site) for site in SITES))

    connection = {"address": f"{ADDRESS}:{PORT}", "root-certificates": str(authority)}
    _write(folder / "admin" / "config.toml", {"superlink": {"default": "it", "it": connection}})
    components = {"serverapp": "flower_app:server", "clientapp": "flower_app:client"}
    app = {"publisher": "bench", "components": components}
    project = {"name": "bench", "version": "1.0.0", "description": ""}
    _write(folder / "app" / "pyproject.toml", {"project": project, "tool": {"flwr": {"app": app}}})
    for name in ("flower_app.py", "work.py", "acdc.py"):
        shutil.copy(APPS / name, folder / "app")
    launch(SERVER, "flwr", "run", folder / "app", name="admin")
    hosts.wait(lambda: hosts.processes["admin"].poll() == 0)


def _write(path: Path, values: dict) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(tomli_w.dumps(values))
