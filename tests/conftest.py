import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which are not part of the project."""
    folder = os.environ.get("FEDHEART_TEST_DATA")
    if not folder:
        pytest.skip("needs real scans: set FEDHEART_TEST_DATA to their folder")
    return Path(folder)
