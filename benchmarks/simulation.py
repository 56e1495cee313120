"""Running `fedheart simulate` from a benchmark, as a user would."""

import subprocess
import sys
import tempfile
from pathlib import Path

import tomli_w

from fedheart.federation.summary import Summary

CLEAR = {"privacy": {"secure_aggregation": False}}
"""For a figure that was measured without secure aggregation, which three sites have by default."""


def simulate(study: dict, *arguments: object, out: Path | None = None) -> Summary:
    """Run `study` in `out` or a scratch folder. `arguments` are data folders and options."""
    with tempfile.TemporaryDirectory() as scratch:
        file, run = Path(scratch, "study.toml"), out or Path(scratch, "run")
        file.write_text(tomli_w.dumps(study))
        command = map(str, ["simulate", *arguments, "--study", file, "--out", run])
        subprocess.run([sys.executable, "-m", "fedheart", *command], check=True, stdout=sys.stderr)
        return Summary.model_validate_json((run / "summary.json").read_bytes())
