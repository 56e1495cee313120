"""Run fedheart and its peers side by side, in turn, and print the ratios with their spread.

Run it on an idle machine. The peers are installed once, into an environment of their own.
"""

import argparse
import os
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import comparisons
from benchmarks.side_by_side import HEADER, Bench, Unavailable

NAMES = [module.name for module in pkgutil.iter_modules(comparisons.__path__)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--data", type=Path, default=os.environ.get("FEDHEART_TEST_DATA"))
    parser.add_argument("--model", type=Path, help="a cmr model; without it, one is trained")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave the logs there")
    options = parser.parse_args()
    data = options.data and options.data.resolve()
    print(HEADER, flush=True)
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                scratch = tempfile.mkdtemp(prefix=f"{name}-", dir=options.keep.resolve())
            bench = Bench(data, Path(scratch), options.repeats, options.device, options.model)
            try:
                for row in import_module(f"{comparisons.__name__}.{name}").compare(bench):
                    print(row, flush=True)
            except Unavailable as reason:
                print(f"| {name}: not run, as {reason} | | | | | |", flush=True)


if __name__ == "__main__":
    main()
