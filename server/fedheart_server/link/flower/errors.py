"""What Flower's errors say of a site."""

from flwr.app import Error
from flwr.common.constant import ErrorCode

_LOST = {
    ErrorCode.NODE_UNAVAILABLE,
    ErrorCode.MESSAGE_UNAVAILABLE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
}


def is_lost(error: Error) -> bool:
    """Whether the site went away, rather than failed."""
    return error.code in _LOST
