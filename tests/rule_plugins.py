"""Aggregation rules, installed as another package would install them."""

import sys
from contextlib import contextmanager

from fedheart.federation.rules.registry import RULES

HEADER = "import numpy as np\nfrom fedheart.federation.rules import Rule\n\n"


def write_package(folder, source, **entry_points):
    """Each entry point is `module:Class`, and `source` is that module's."""
    (module,) = {target.partition(":")[0] for target in entry_points.values()}
    info = folder / f"{module}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    lines = "".join(f"{name} = {target}\n" for name, target in entry_points.items())
    (info / "entry_points.txt").write_text(f"[fedheart.rules]\n{lines}")
    (folder / f"{module}.py").write_text(source)
    return module


@contextmanager
def installed(folder, source, **entry_points):
    module = write_package(folder, source, **entry_points)
    sys.path.insert(0, str(folder))
    vars(RULES).pop("_installed", None)
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.modules.pop(module, None)
        vars(RULES).pop("_installed", None)


@contextmanager
def hidden():
    """As on a machine that has no rule installed."""
    RULES.names()
    before = vars(RULES)["_installed"]
    vars(RULES)["_installed"] = before.select(name="")
    try:
        yield
    finally:
        vars(RULES)["_installed"] = before
