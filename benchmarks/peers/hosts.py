"""A server's and sites' machines, as network namespaces from which nothing else can be reached."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self, TypeVar

import psutil

from benchmarks.side_by_side import Unavailable
from fedheart.core.process import thread_limits
from fedheart_server.simulation.processes import threads_for_each

T = TypeVar("T")

SERVER, ADDRESS, PORT = "server", "10.77.0.1", 8443
SITES = ("site-1", "site-2", "site-3")
ROOT, APPS = Path(__file__).parents[2], Path(__file__).with_name("apps")

_DIRECT = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
_ENDS_WITH_US = ["setpriv", "--pdeathsig", "KILL"]
# When its first process is killed, a process namespace takes all others with it.
_OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Hosts:
    """With `mbit`, each site has a line of its own to the server, that fast in each direction."""

    def __init__(self, folder: Path, mbit: int | None = None) -> None:
        if subprocess.run(
            ["unshare", "--net", *_OWN_PROCESSES[1:], "true"], check=False
        ).returncode:
            raise Unavailable("it needs namespaces: run it as root, or under `unshare -r`")
        self.folder, self._mbit = folder, mbit
        self.processes: dict[str, subprocess.Popen] = {}
        self._networks: dict[str, subprocess.Popen] = {}

    def __enter__(self) -> Self:
        self._add_network(SERVER)
        self.run(SERVER, "ip", "link", "add", "hub", "up", "type", "bridge")
        self.run(SERVER, *f"ip address add {ADDRESS}/24 dev hub".split())
        for number, site in enumerate(SITES if self._mbit else (), start=2):
            far = self._add_network(site)
            limit = f"root tbf rate {self._mbit}mbit burst 128kb latency 50ms"
            for host, command in (
                (SERVER, f"ip link add {site} type veth peer name eth0 netns {far}"),
                (SERVER, f"ip link set {site} master hub up"),
                (SERVER, f"tc qdisc add dev {site} {limit}"),
                (site, f"ip address add 10.77.0.{number}/24 dev eth0"),
                (site, "ip link set eth0 up"),
                (site, f"tc qdisc add dev eth0 {limit}"),
            ):
                self.run(host, *command.split())
        return self

    def __exit__(self, *_: object) -> None:
        family = self._family(*self.processes)
        for process in (*self.processes.values(), *self._networks.values()):
            process.kill()
            process.wait()
        psutil.wait_procs(family, timeout=10)

    def start(
        self, host: str, *command: object, env: Mapping[str, str] = {}, name: str = ""
    ) -> None:
        """Its output goes to `NAME.log`. Sites share the cores out, whoever's they are."""
        own = {"HOME": str(self.folder), "BENCH_FOLDER": str(self.folder), "BENCH_SITE": host}
        threads = thread_limits(threads_for_each(len(SITES)))
        path = f"{APPS}{os.pathsep}{ROOT}"
        with (self.folder / f"{name or host}.log").open("ab") as log:
            self.processes[name or host] = subprocess.Popen(
                self._inside(host, *_ENDS_WITH_US, *_OWN_PROCESSES, *command),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=_DIRECT | own | threads | {"PYTHONPATH": path} | dict(env),
            )

    def run(self, host: str, *command: object) -> str:
        inside = self._inside(host, *command)
        return subprocess.check_output(inside, text=True, stderr=subprocess.STDOUT, env=_DIRECT)

    def wait(self, condition: Callable[[], T], timeout_s: float = 900) -> T:
        """The first true value of `condition()`."""
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            failed = [name for name, process in self.processes.items() if process.poll()]
            if failed or time.monotonic() > deadline:
                raise RuntimeError(f"{failed or 'Nothing'} ended. --keep keeps the logs.")
            time.sleep(0.25)
        return value

    def wait_for_server(self) -> None:
        self.wait(lambda: self.run(SERVER, "ss", "-Htln", f"sport = :{PORT}"))

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def server_mb(self, field: str = "VmHWM") -> float:
        """Summed over the server's processes: `VmHWM` is the peak, and `VmRSS` is now."""
        texts = [Path(f"/proc/{p.pid}/status").read_text() for p in self._family(SERVER)]
        lines = [line for text in texts for line in text.splitlines() if line.startswith(field)]
        return sum(int(line.split()[1]) for line in lines) * 1024 / 1e6

    def line_bytes(self) -> int:
        """All that has crossed the sites' lines in both directions, with TCP and TLS."""
        lines = self.run(SERVER, "cat", "/proc/net/dev").splitlines()
        counts = [line.split(":")[1].split() for line in lines if "site-" in line]
        return sum(int(row[0]) + int(row[8]) for row in counts)

    def _family(self, *names: str) -> list[psutil.Process]:
        alive = [self.processes[name] for name in names if self.processes[name].poll() is None]
        return [child for p in alive for child in psutil.Process(p.pid).children(recursive=True)]

    def _add_network(self, host: str) -> int:
        """It lasts while `cat` has its input, and so no longer than this process."""
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert holder.stdout
        holder.stdout.readline()
        self._networks[host] = holder
        return holder.pid

    def _inside(self, host: str, *command: object) -> list[str]:
        network = self._networks.get(host, self._networks[SERVER])
        return ["nsenter", f"--net=/proc/{network.pid}/ns/net", *map(str, command)]
