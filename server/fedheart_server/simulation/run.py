"""Carrying out a simulation."""

import shutil
from datetime import timedelta
from pathlib import Path

import tomli_w

from fedheart.cli.output import tell
from fedheart.files import write_atomically
from fedheart.study import Study
from fedheart.transport.process import free_port, make_private_folder
from fedheart_server.administration import create_server, invite
from fedheart_server.home import ServerSettings
from fedheart_server.run_folder import RunFolder
from fedheart_server.simulation.folder import Sources, atlas_folder, claimed, prepare
from fedheart_server.simulation.processes import Children, threads_for_each
from fedheart_server.watching import LIVE, follow, require_finished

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
    out: Path, study: Study, sources: Sources, device: str, initial_model: Path | None = None
) -> RunFolder:
    """Run a study to its end in `out`, going on from wherever an earlier attempt stopped."""
    out = out.absolute()
    with claimed(out, sources):
        run, folders = prepare(out, study, sources, initial_model)
        # The authority lasts for one attempt, so that a run can be handed on without a secret.
        server_folder = out / ".server"
        shutil.rmtree(server_folder, ignore_errors=True)
        status = run.status()
        if status.state == "finished":
            tell(f"{out} holds this run, already finished.")
            return run
        if status.round:
            tell(f"Resuming after round {status.round}.")
        run.requeue()
        atlases = atlas_folder(out, study, sources)
        for name, data in folders.items():
            given = {
                "path": str(data),
                "labels": sources.labels,
                "atlases": atlases and str(atlases),
            }
            dataset = {key: value for key, value in given.items() if value}
            settings = {
                "datasets": {study.federation.dataset or "local": dataset},
                "policy": _POLICY,
                "compute": {"device": device},
                "network": {"proxy": "none"},
            }
            make_private_folder(out / "sites" / name)
            write_atomically(out / "sites" / name / "site.toml", tomli_w.dumps(settings))
        _federate(run, server_folder)
        require_finished(run)
        return run


def _federate(run: RunFolder, server_folder: Path) -> None:
    port = free_port()
    settings = ServerSettings(names=("127.0.0.1",), port=port, listen=f"127.0.0.1:{port}")
    home = create_server(server_folder, settings)
    names = run.study.federation.sites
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
                    threads_for_each(len(names)),
                    first_line=invite(home, name, timedelta(hours=1)).encode(),
                )

            def check() -> None:
                children.relay()
                if (fault := children.first_fault()) and run.status().state in LIVE:
                    raise fault

            follow(run, check)
    finally:
        shutil.rmtree(server_folder, ignore_errors=True)
