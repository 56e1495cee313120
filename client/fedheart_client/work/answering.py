"""From an approved request to its operation's handler. This module loads no torch."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fedheart.federation.operations import OPERATIONS
from fedheart.federation.protocol.messages import Reply, Request
from fedheart_client.policy import Policy
from fedheart_client.work.limits import require
from fedheart_client.work.setting import Setting

if TYPE_CHECKING:
    from fedheart_client.work.run_state import RunState

RUNS_KEPT = 4
"""At one site. A server that is killed never says that its run has ended."""

_states: defaultdict[Path, dict[str, RunState]] = defaultdict(dict)
"""By site and run, the latest last. Only a cache: a stock SuperNode finds it empty each time."""


def answer(
    setting: Setting, policy: Policy, request: Request, payload: bytes
) -> tuple[Reply, bytes]:
    operation = OPERATIONS[request.ticket.step]
    require(isinstance(request, operation.request), "sent a ticket of the wrong kind")
    require(operation.used_by(request.study), f"asked for {operation.step}, which the study lacks")
    answered = resolve_name(operation.handler)(_state(setting), request, payload, policy)
    if operation.ends_run:
        forget(setting.site, setting.run)
    return answered


def acknowledge(site: Path, request: Request) -> tuple[Reply, bytes]:
    """Answer an operation that needs no approval."""
    operation = OPERATIONS[request.ticket.step]
    require(isinstance(request, operation.request), "sent a ticket of the wrong kind")
    if operation.ends_run:
        forget(site, request.ticket.run)
    return resolve_name(operation.handler)(site, request)


def load_handlers() -> None:
    """Import them and torch now, so that no round waits for that."""
    for operation in OPERATIONS.values():
        resolve_name(operation.handler)


def forget(site: Path, run: str | None = None) -> None:
    """Free the memory of one of a site's runs, or of all."""
    states = _states[site]
    for name in [name for name in states if run in (None, name)]:
        states.pop(name).release()


def _state(setting: Setting) -> RunState:
    # Only an approved study is worth the seconds that torch takes to load.
    from fedheart_client.work.run_state import RunState

    states = _states[setting.site]
    for name, other in list(states.items()):
        # Prepared cases rest on the opt-outs, which erase them.
        changed = name == setting.run and other.setting != setting
        if changed or other.setting.opt_outs != setting.opt_outs:
            forget(setting.site, name)
        elif name != setting.run:
            other.set_aside()  # One model at a time fits the site's limit on memory.
    known = setting.run in states
    states[setting.run] = states.pop(setting.run) if known else RunState(setting)
    for name in list(states)[:-RUNS_KEPT]:
        forget(setting.site, name)
    return states[setting.run]
