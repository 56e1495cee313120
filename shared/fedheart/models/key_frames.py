"""A reader's choice of the frames that are measured."""

import re
from collections.abc import Mapping, Sequence

from fedheart.core.config import unknown
from fedheart.core.errors import FedheartError
from fedheart.study.clinic import KeyFrames


def parse_key_frames(texts: Sequence[str]) -> dict[str, int]:
    """From `es=9`, counted from 1, to `{"es": 8}`. A bare number has the name ""."""
    chosen = {}
    for text in texts:
        if not (found := re.fullmatch(r"(?:(\w+)=)?0*([1-9][0-9]{0,5})", text.replace(" ", ""))):
            raise FedheartError(f"The key frame {text!r:.60} is not NAME=N, with N from 1.")
        chosen[(found[1] or "").lower()] = int(found[2]) - 1
    return chosen


def moved(key_frames: KeyFrames, chosen: Mapping[str, int], frames: int) -> KeyFrames:
    """`key_frames` with the `chosen` ones moved for every structure; "" means the first name."""
    names = list(dict.fromkeys(name for own in key_frames.values() for name in own))
    chosen = {name or next(iter(names), ""): frame for name, frame in chosen.items()}
    for name, frame in chosen.items():
        if name not in names:
            raise FedheartError(unknown("key frame", name, names))
        if frame >= frames:
            raise FedheartError(f"There is no frame {frame + 1}: the last is {frames}.")
    return {
        structure: {name: chosen.get(name, frame) for name, frame in own.items()}
        for structure, own in key_frames.items()
    }
