"""Looking at the processes that a test has started, through Linux's /proc."""

import ipaddress
from pathlib import Path

LISTENING = "0A"


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def listening_addresses(pid):
    own = {str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    held = [r[1].split(":")[0] for r in rows if r[3] == LISTENING and f"socket:[{r[9]}]" in own]
    words = [[bytes.fromhex(h[n : n + 8])[::-1] for n in range(0, len(h), 8)] for h in held]
    return [ipaddress.ip_address(b"".join(address)) for address in words]
