"""A server and its sites as real processes, over real TLS on loopback.

with Federation(tmp_path) as federation:
    federation.start_server()
    federation.join("north", data=folder, policy={"approval": "automatic"})
    federation.start_site("north")
    run = federation.start_run({"task": "cmr", "rounds": 2})
    wait_until(lambda: run.status().state == "finished")
"""

import os
import subprocess
import time
import tomllib
from datetime import timedelta
from pathlib import Path

import tomli_w

from fedheart.core.process import free_port, thread_limits
from fedheart.study.study import Study
from fedheart_client.home import SiteHome
from fedheart_client.setup import set_up_site
from fedheart_server import administration
from fedheart_server.home import ServerSettings
from fedheart_server.queue import Queue
from tests.commands import COMMAND, fedheart

ROOT = str(Path(__file__).parents[1])

# A simulated site's policy: it approves by itself, and has no minimums.
OPEN_POLICY = {
    "approval": "automatic",
    "min_patients": 1,
    "min_training_patients": 1,
    "min_steps": 1,
}


def wait_until(condition, timeout_s=240):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout_s} s"
        time.sleep(0.05)
    return value


class Federation:
    def __init__(self, folder, **server_settings):
        self.folder = folder
        port = free_port()
        defaults = {"names": ["127.0.0.1"], "port": port, "listen": f"127.0.0.1:{port}"}
        self.settings = ServerSettings(**defaults | server_settings)
        self.server = administration.create_server(folder / "server", self.settings)
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def site(self, name):
        return SiteHome(self.folder / "sites" / name)

    def spawn(self, name, command, env=None):
        """Start a process whose output `output(name)` returns."""
        assert name not in self.processes
        environment = os.environ | thread_limits(1) | {"PYTHONPATH": ROOT} | (env or {})
        with (self.folder / f"{name}.out").open("ab") as output:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
            )
        return self.processes[name]

    def output(self, name):
        return (self.folder / f"{name}.out").read_text()

    def kill(self, name):
        """`kill -9` a site, or "server"."""
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start_server(self, command=COMMAND, env=None):
        """`command` stands in for `fedheart`, for a test that must patch the process first."""
        log = self.folder / "server.out"
        before = log.read_text().count("Listening") if log.exists() else 0
        process = self.spawn(
            "server", [*command, "server", "start", "--dir", self.server.path], env
        )
        wait_until(
            lambda: log.read_text().count("Listening") > before or process.poll() is not None
        )
        assert process.poll() is None, log.read_text()

    def invite(self, name, life=timedelta(hours=1)):
        return administration.invite(self.server, name, life)

    def join(self, name, data=None, labels=None, **tables):
        """Enrol a site with the running server. `tables` are those of its site.toml."""
        tables = {"policy": OPEN_POLICY, "network": {"proxy": "none"}} | tables
        if data:
            tables["datasets"] = {
                "local": {"path": str(data)} | ({"labels": labels} if labels else {})
            }
        set_up_site(self.site(name), self.invite(name), tables)
        return self.site(name)

    def configure(self, name, **tables):
        """Replace these tables of a site's site.toml."""
        file = self.site(name).settings_file
        file.write_text(tomli_w.dumps(tomllib.loads(file.read_text()) | tables))

    def start_site(self, name, command=COMMAND, env=None):
        """Return at once. `wait_online` waits for it."""
        return self.spawn(name, [*command, "site", "start", "--dir", self.site(name).path], env)

    def online(self):
        return {site.name for site in administration.list_sites(self.server) if site.online}

    def wait_online(self, *names):
        wait_until(lambda: self.online() >= set(names))

    def start_run(self, study, initial_model=None):
        """Queue a study, given as the values of its file, and return its RunFolder.

        It runs in the clear unless it says otherwise. `coordinator("run", "start")` does not.
        """
        privacy = {"secure_aggregation": False} | study.get("privacy", {})
        return Queue(self.server).add(Study(**study | {"privacy": privacy}), initial_model)

    def coordinator(self, *arguments, **options):
        """Run a `fedheart server` or `fedheart run` command."""
        return fedheart(*arguments, "--dir", self.server.path, **options)

    def hospital(self, name, *arguments, **options):
        """Run a `fedheart site` command."""
        return fedheart("site", *arguments, "--dir", self.site(name).path, **options)
