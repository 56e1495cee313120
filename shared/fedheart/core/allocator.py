"""Telling glibc which freed memory to keep. Other systems go their own way."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def keep_freed_memory(*, block_mib: int, total_mib: int) -> None:
    """Give a larger block back to the system at once, and keep about so much of the others."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, block_mib << 20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, total_mib << 20)
