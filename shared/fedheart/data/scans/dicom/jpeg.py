"""A pydicom decoder for lossless and 12-bit JPEG, on the libjpeg-turbo in imagecodecs.

Of pydicom's own two, pylibjpeg-libjpeg is under the GPL, and GDCM is a large library that pydicom
would load on every start.
"""

import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner

DECODER_DEPENDENCIES = dict.fromkeys(
    (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), ("imagecodecs",)
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode(source: bytes, runner: DecodeRunner) -> bytes:
    from imagecodecs import jpeg8_decode

    if not source.rstrip(b"\0\xff").endswith(b"\xff\xd9"):  # libjpeg would fill the rest with grey.
        raise EOFError("a JPEG frame has no end")
    # DICOM's header says what the channels are, so the decoder must not convert them.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    runner.set_option("planar_configuration", 0)
    pixels = jpeg8_decode(source, colorspace=space, outcolorspace=space)
    return pixels.astype(np.dtype(f"<u{runner.bits_allocated // 8}")).tobytes()
