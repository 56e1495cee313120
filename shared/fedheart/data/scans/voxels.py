"""Raw voxels behind a header, read so that memory follows the file and not its claims."""

import bz2
import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from fedheart.core.errors import FedheartError

_CHUNK_BYTES = 1 << 20
_OPENERS: dict[str, Callable[[Any], Any]] = {"gzip": igzip.open, "bzip2": bz2.open}


def read_voxels(
    path: Path, offset: int, shape: Sequence[int], dtype: np.dtype, compression: str | None = None
) -> np.ndarray:
    """Read an array, first axis fastest, from the stream that starts at `offset`."""
    with path.open("rb") as file:
        file.seek(offset)
        if compression == "zlib":
            wanted = math.prod(shape) * dtype.itemsize
            content = zlib.decompressobj().decompress(file.read(), wanted + 1)
            return np.frombuffer(bytearray(content), dtype).reshape(shape, order="F")
        stream = file if compression is None else _OPENERS[compression](file)
        return from_stream(stream, shape, dtype)


def from_stream(stream: Any, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    wanted = math.prod(shape) * dtype.itemsize
    content = bytearray()
    while len(content) < wanted:
        if not (chunk := stream.read(min(_CHUNK_BYTES, wanted - len(content)))):
            raise EOFError(f"{len(content):,} of {wanted:,} bytes of voxels")
        content += chunk
    stream.read(1)  # A compressed stream checks its CRC only at the end.
    return np.frombuffer(content, dtype).reshape(shape, order="F")


def data_file(header: Path, name: str) -> Path:
    """The file that a detached header names, which must lie beside it."""
    if Path(name).name != name:
        raise FedheartError(f"its voxels are in {name!r}. Put that file beside the header.")
    return header.with_name(name)
