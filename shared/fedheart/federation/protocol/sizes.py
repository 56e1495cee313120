"""How large an update is, and whether it is fit to be used."""

import math
from typing import NamedTuple

from fedheart.federation.protocol.codec import Malformed, Part, decode, sum_of_squares
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.study.federation_settings import FederationSettings

MAX_BUFFER = 1e12


class Size(NamedTuple):
    """Of an update. The peak is there because one huge weight hardly moves the RMS."""

    rms: float
    peak: float
    buffers: float
    """The root of the largest buffer, as variances grow with the square of the weights."""

    def dwarfs(self, usual: "Size", ratio: float) -> bool:
        return any(0 < ratio * norm < value for value, norm in zip(self, usual, strict=True))


def measure(part: Part, payload: bytes, settings: FederationSettings) -> Size:
    """Read a whole update before any of it is used, and refuse it if any of it is unfit."""
    squares, count, peak, largest_buffer = 0.0, 0, 0.0, 1.0
    try:
        for name, values in decode(part, payload):
            low, high = float(values.min()), float(values.max())
            if not math.isfinite(low + high):
                raise Refusal(Code.NOT_FINITE)
            if name in part.parameters:
                squares += sum_of_squares(values)
                count += values.size
                peak = max(peak, high, -low)
            elif name.endswith("running_var") and low < 0:
                raise Refusal(Code.MALFORMED)
            else:
                largest_buffer = max(largest_buffer, high, -low)
    except Malformed:
        raise Refusal(Code.MALFORMED) from None
    size = Size(math.sqrt(squares / count), peak, math.sqrt(largest_buffer))
    if size.rms > settings.max_change_rms or largest_buffer > MAX_BUFFER:
        raise Refusal(Code.OUTSIZED)
    return size
