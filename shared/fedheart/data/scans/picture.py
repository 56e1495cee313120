"""PNG and JPEG. They carry no scale: a resolution in dots per inch is about print."""

from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from fedheart.core.errors import FedheartError
from fedheart.data.scans.mark import MARK_KEY
from fedheart.data.scans.scan import Scan, check_size, four_axes, grey

_ONE_CHANNEL = ("1", "L", "I", "I;16", "I;16B", "F")


def read_picture(path: Path) -> Scan:
    with _open(path) as picture:
        if picture.mode in _ONE_CHANNEL:
            return _scan(np.array(picture))
        return _scan(grey(np.asarray(picture.convert("RGBA"))[..., :3]))


def read_picture_labels(path: Path) -> Scan:
    """Label values: grey levels, or the indices of a palette."""
    with _open(path) as picture:
        if picture.format != "PNG":
            raise FedheartError("JPEG changes label values. Save the labels as PNG.")
        if picture.mode in (*_ONE_CHANNEL, "P"):
            return _scan(np.array(picture))
        rgb = np.array(picture.convert("RGB"))
    if (rgb != rgb[..., :1]).any():
        raise FedheartError("it holds colours, not label values. Save it as grey or indexed PNG.")
    return _scan(rgb[..., 0])


def read_mark(path: Path) -> str | None:
    with _open(path) as picture:
        return picture.info.get(MARK_KEY)


def write_picture_labels(path: Path, labels: np.ndarray, mark: str | None = None) -> None:
    chunks = PngInfo()
    if mark:
        chunks.add_text(MARK_KEY, mark)
    Image.fromarray(labels[:, :, 0, 0].T).save(path, format="PNG", pnginfo=chunks)


def _open(path: Path) -> Image.Image:
    try:
        picture = Image.open(path, formats=("PNG", "JPEG"))
    except Image.DecompressionBombError as error:
        raise FedheartError(f"it is too large: {error}") from None
    check_size((*picture.size, 4))
    return picture


def _scan(rows: np.ndarray) -> Scan:
    return Scan(
        four_axes(rows.T.astype(np.uint8) if rows.dtype == bool else rows.T), format="picture"
    )
