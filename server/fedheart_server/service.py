"""The server's process: the port in one thread, and the ServerApp in another."""

import os
import signal
from pathlib import Path

from fedheart.core.allocator import keep_freed_memory
from fedheart.core.child import READY
from fedheart.core.process import begin_service, end_with_parent, locked
from fedheart_server.home import ServerHome
from fedheart_server.link.listener import listening
from fedheart_server.queue import Queue
from fedheart_server.run_folder import RunFolder


def serve(home: ServerHome, *, simulation: Path | None = None, attached: bool = False) -> None:
    """Work through the queue until stopped, or carry out the one run of a `simulation`.

    This takes the process over. One that is `attached` is another program's `ChildProcess`.
    """
    attached = attached or simulation is not None
    if attached:
        end_with_parent()
    keep_freed_memory(block_mib=1, total_mib=8)  # A round frees hundreds of large blocks.
    # All that matters is on disk at every moment, so stopping takes the same path as a crash.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os._exit(0))
    with locked(home.path, f"A server is already running from {home.path}."):
        log_file = simulation / "server.log" if simulation else home.log_file
        begin_service(home.path, log_file, simulated=attached)
        with listening(home) as link:
            if attached:
                print(READY, flush=True)
            from fedheart_server.app import app  # Sites can connect meanwhile.

            if simulation:
                Queue(home).execute(RunFolder(simulation), link, app)
                os._exit(0)
            Queue(home).work(link, app)
