"""Proving that another package's code still works as a copy in a bundle."""

import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from fedheart.core.files import write_atomically
from fedheart.core.plugins import PluginError

# A module that `sys.modules` holds as None cannot be imported, as if it were not installed.
_TRIAL = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import torch
from monai.bundle import ConfigParser
parser = ConfigParser(ConfigParser.load_config_file("configs/inference.json") | {"device": "cpu"})
try:
    patch = parser.get_parsed_content("inferer").plan.patch
    with torch.no_grad():
        parser.get_parsed_content("network")(torch.zeros(1, 1, *patch))
except Exception as error:
    while error.__cause__:
        error = error.__cause__
    sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")
"""


def check_bundle(files: Mapping[str, bytes | str], *, packages: Iterable[str]) -> None:
    """Pass a patch through the bundle's networks, in a process that cannot import `packages`."""
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            write_atomically(Path(folder, name), content)
        command = [sys.executable, "-c", _TRIAL, *packages]
        trial = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if trial.returncode:
        others = ", ".join(sorted(set(packages) - {"fedheart"}))
        cause = trial.stderr.strip().rpartition("\n")[2]
        raise PluginError(
            f"The code of {others} does not work as a copy in a bundle ({cause}). A bundle gets "
            "only the Python modules that import statements name. Change that code, or export "
            "with --format onnx."
        )
