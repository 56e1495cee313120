import pytest

from fedheart.tasks import get_task


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    """Five phantom patients: three to train on, one to validate on and one to test on."""
    folder = tmp_path_factory.mktemp("hospital")
    get_task("cmr").write_phantoms(folder, 1, 5)
    return folder
