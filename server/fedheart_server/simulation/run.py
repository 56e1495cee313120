"""Carrying out a simulation."""

import shutil
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import tomli_w

from fedheart.cli.output import tell
from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.core.process import free_port, make_private_folder
from fedheart.study.study import Study
from fedheart_server.administration import create_server, invite
from fedheart_server.home import ServerSettings
from fedheart_server.run_folder import RunFolder
from fedheart_server.simulation.folder import SiteSources, atlas_folder, claimed, prepare
from fedheart_server.simulation.processes import Children, threads_for_each
from fedheart_server.watching import LIVE, follow, read_results, require_finished, show

if TYPE_CHECKING:
    from fedheart_server.simulation.pooled import Pooling

# The sites hold one user's own data, so there is nothing to guard it from.
_POLICY = {
    "approval": "automatic",
    "min_patients": 1,
    "min_training_patients": 1,
    "min_steps": 1,
    "max_rounds": 10**6,
    "max_hours": 10**6,
}


def simulate(
    out: Path, study: Study, sources: SiteSources, device: str, initial_model: Path | None = None
) -> RunFolder:
    """Run a study to its end in `out`, going on from wherever an earlier attempt stopped."""
    out = out.absolute()
    with claimed(out, sources):
        run, folders = prepare(out, study, sources, initial_model)
        # The authority lasts for one attempt, so that a run can be handed on without a secret.
        server_folder = out / ".server"
        shutil.rmtree(server_folder, ignore_errors=True)
        atlases = atlas_folder(out, study, sources)

        @cache
        def pooling() -> "Pooling":
            from fedheart_server.simulation.pooled import Pooling

            return Pooling(run, folders, sources.labels, atlases, device)

        status = run.status()
        if status.state != "finished":
            if status.round:
                tell(f"Resuming after round {status.round}.")
            run.requeue()
            for index, (name, data) in enumerate(folders.items()):
                given = {
                    "path": str(data),
                    "labels": sources.labels,
                    "atlases": atlases and str(atlases),
                }
                own = f"auto:{index}" if device == "auto" else device  # A GPU each, in turn.
                _configure(run, name, {key: value for key, value in given.items() if value}, own)
            _federate(run, server_folder, pooling if study.baselines else None)
            require_finished(run)
        elif not _lacks_pooling(run):
            tell(f"{out} holds this run, already finished.")
        if _lacks_pooling(run):
            show(pooling().finish(threads_for_each(1)))
        return run


def _lacks_pooling(run: RunFolder) -> bool:
    return run.study.baselines and read_results(run)["baselines"]["matrix"] is None


def _configure(run: RunFolder, name: str, dataset: object, device: str) -> None:
    settings = {
        "datasets": {run.study.federation.dataset or "local": dataset},
        "policy": _POLICY,
        "compute": {"device": device},
        "network": {"proxy": "none"},
    }
    make_private_folder(run.path / "sites" / name)
    write_atomically(run.path / "sites" / name / "site.toml", tomli_w.dumps(settings))


def _federate(run: RunFolder, server_folder: Path, pooling: Callable[[], "Pooling"] | None) -> None:
    """Pooled training goes on meanwhile, in this process, with the share of one more site."""
    port = free_port()
    settings = ServerSettings(names=("127.0.0.1",), port=port, listen=f"127.0.0.1:{port}")
    home = create_server(server_folder, settings)
    names = run.study.federation.sites
    threads = threads_for_each(len(names) + bool(pooling))
    tell(f"Starting a server and {len(names)} sites, over TLS on 127.0.0.1:{port}.")
    try:
        with Children(lambda warning: warning == run.status().message) as children:
            arguments = ["server", "start", f"--dir={home.path}", f"--simulation={run.path}"]
            children.start("the server", arguments, run.path / "server.log", threads=1)
            for name in names:
                site = run.path / "sites" / name
                children.start(
                    name,
                    ["site", "start", f"--dir={site}", "--simulated"],
                    site / "logs" / "site.log",
                    threads,
                    first_line=invite(home, name, timedelta(hours=1)).encode(),
                )

            def check() -> None:
                nonlocal pooling
                children.relay()
                if (fault := children.first_fault()) and run.status().state in LIVE:
                    raise fault
                if pooling and run.plan.exists():
                    try:
                        pooling = pooling if pooling().train(threads) else None
                    except FedheartError:  # It comes up again once the run's own result is safe.
                        pooling = None

            follow(run, check)
    finally:
        shutil.rmtree(server_folder, ignore_errors=True)
