"""A small picture of a case: the slice with the most labels, tinted by structure."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from fedheart.data.axes import slice_axis
from fedheart.data.cases import LoadedCase

SIZE_PX = 176
_TINT = 0.4


def thumbnail(loaded: LoadedCase, colours: Sequence[str]) -> str:
    """A JPEG as a data URL, with `colours[i]` for `loaded.structures[i]`."""
    spacing_mm, axis = loaded.scan.spacing_mm, slice_axis(loaded.scan.spacing_mm)
    image = np.moveaxis(loaded.scan.data[..., 0], axis, 0)
    labels = (
        np.zeros_like(image, np.uint8)
        if loaded.labels is None
        else np.moveaxis(loaded.labels, axis, 0)
    )
    areas = np.count_nonzero(labels, axis=(1, 2))
    z = int(areas.argmax()) if areas.any() else len(image) // 2
    box = _around(labels[z])
    plane, drawn = image[z][box].T.astype(np.float32), labels[z][box].T

    low, high = np.percentile(plane, (1, 99.5))
    grey = np.clip((plane - low) / (high - low or 1), 0, 1)[..., None] * 255
    palette = np.array([(0, 0, 0), *map(ImageColor.getrgb, colours)])
    tint = _TINT * (drawn > 0)[..., None]
    picture = Image.fromarray((grey * (1 - tint) + palette[drawn] * tint).astype(np.uint8))

    extent = np.multiply(picture.size, [mm or 1 for a, mm in enumerate(spacing_mm) if a != axis])
    width, height = np.maximum(extent * SIZE_PX / extent.max(), 1).astype(int).tolist()
    content = io.BytesIO()
    picture.resize((width, height), Image.Resampling.BILINEAR).save(content, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()


def _around(labels: np.ndarray) -> tuple[slice, ...]:
    """A square of half as much again as the labels, or everything if there are none."""
    points = np.argwhere(labels)
    if not len(points):
        return slice(None), slice(None)
    low, high = points.min(axis=0), points.max(axis=0)
    reach = max(int((high - low).max() * 0.75), 16)
    return tuple(slice(max(middle - reach, 0), middle + reach) for middle in (low + high) // 2)
