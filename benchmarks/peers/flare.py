"""NVIDIA FLARE as it is deployed: provisioned kits, mutual TLS, and a job sent by an admin."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers.hosts import ADDRESS, APPS, PORT, ROOT, SERVER, SITES, Hosts

ENVIRONMENT = ROOT / "benchmarks" / ".flare"
ADMIN = "admin@example.org"
BUILDERS = (
    "workspace.WorkspaceBuilder",
    "static_file.StaticFileBuilder",
    "cert.CertBuilder",
    "signature.SignatureBuilder",
)


@cache
def programs() -> Path:
    """FLARE's own environment, with the torch and MONAI of this one."""
    if not (ENVIRONMENT / "bin" / "nvflare").exists():
        subprocess.run([ROOT / "scripts" / "install-torch", ENVIRONMENT], check=True)
        wanted = ["nvflare==2.9.*", "bitsandbytes", f"monai=={version('monai')}", "nibabel"]
        pip = [ENVIRONMENT / "bin" / "pip", "install", "--quiet"]
        subprocess.run([*pip, *wanted], check=True, stdout=sys.stderr)
    return ENVIRONMENT / "bin"


def start(hosts: Hosts, **settings: object) -> None:
    """Return when the job has been handed in. `settings` are those of `apps/flare_job.py`."""
    kits = _provision(hosts.folder)
    env = {"PATH": f"{programs()}{os.pathsep}{os.environ['PATH']}"}
    hosts.start(SERVER, kits / SERVER / "startup" / "sub_start.sh", "--once", env=env)
    hosts.wait_for_server()
    for site in SITES:
        hosts.start(site, kits / site / "startup" / "sub_start.sh", "--once", env=env)
    hosts.wait(lambda: all("Successfully registered" in hosts.log(site) for site in SITES))
    job = [programs() / "python", APPS / "flare_job.py", kits / ADMIN, json.dumps(settings)]
    hosts.start(SERVER, *job, env=env, name="admin")
    hosts.wait(lambda: hosts.processes["admin"].poll() == 0)


def _provision(folder: Path) -> Path:
    server = {"name": SERVER, "type": "server", "default_host": ADDRESS, "fed_learn_port": PORT}
    admin = {"name": ADMIN, "type": "admin", "role": "project_admin"}
    members = [server, admin, *({"name": site, "type": "client"} for site in SITES)]
    project = {
        "api_version": 3,
        "name": "bench",
        "description": "",
        "participants": [member | {"org": "bench"} for member in members],
        "builders": [{"path": f"nvflare.lighter.impl.{name}"} for name in BUILDERS],
    }
    (folder / "project.yml").write_text(json.dumps(project))
    command = [programs() / "nvflare", "provision", "-p", "project.yml"]
    env = os.environ | {"HOME": str(folder)}
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    kits = folder / "workspace" / "bench" / "prod_00"
    local = kits / SERVER / "local"
    resources = (local / "resources.json.default").read_text()
    (local / "resources.json").write_text(resources.replace("/tmp/nvflare", str(folder)))
    return kits
