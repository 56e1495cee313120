import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _first_weights_in_this_process():
    """A subprocess would load torch anew for each run, and not see what a test has patched."""
    from fedheart_server.rounds import first_weights

    with pytest.MonkeyPatch.context() as patch:
        here = nullcontext(first_weights.build_here)
        patch.setattr(first_weights, "_in_subprocess", lambda: here)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which are not part of the project."""
    folder = os.environ.get("FEDHEART_TEST_DATA")
    if not folder:
        pytest.skip("needs real scans: set FEDHEART_TEST_DATA to their folder")
    return Path(folder)
