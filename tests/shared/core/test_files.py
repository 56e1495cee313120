import pytest

from fedheart.core.files import replacing, write_atomically


def test_a_failed_write_keeps_the_old_content_and_leaves_nothing(tmp_path):
    write_atomically(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_private_file_is_its_owners_alone(tmp_path):
    write_atomically(tmp_path / "key", b"secret", private=True)
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
