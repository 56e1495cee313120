"""Running the installed command as a user would."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "fedheart"]


def fedheart(*arguments, ok=True, timeout=600, **options):
    """Run `fedheart`, and check that it succeeded or failed as expected, with no traceback."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def fedheart_json(*arguments, **options):
    return json.loads(fedheart(*arguments, "--json", **options).stdout)
