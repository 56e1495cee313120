"""Files of a cache. Each begins with a checksum, so that one that is damaged is made again."""

import zlib
from pathlib import Path

from fedheart.core.files import write_atomically


def write_cached(path: Path, content: bytes) -> None:
    write_atomically(path, _checksum(content) + b"\n" + content, private=True)


def read_cached(path: Path) -> bytes | None:
    """None if it is missing, unreadable, cut short or altered."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if checksum == _checksum(content) else None


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)
