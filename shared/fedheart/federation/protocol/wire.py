"""Requests and replies as Flower records: a compressed JSON header, and at most one array."""

from typing import TypeVar

import zstandard
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import TypeAdapter, ValidationError

from fedheart.core.config import Record
from fedheart.federation.protocol import PROTOCOL_VERSION
from fedheart.federation.protocol.codec import Malformed
from fedheart.federation.protocol.messages import Reply, Request

MAX_HEADER_BYTES = 1 << 20

MESSAGE_TYPES = {
    "check": "query.check",
    **dict.fromkeys(("train", "share", "mask", "confirm", "unmask"), "train"),
    "calibrate": "evaluate",
    "alone": "evaluate",
    "test": "evaluate",
}

T = TypeVar("T")
REQUEST: TypeAdapter[Request] = TypeAdapter(Request)
REPLY: TypeAdapter[Reply] = TypeAdapter(Reply)


def as_arrays(payload: bytes) -> ArrayRecord:
    """Flower pays for each array, so a whole model is one array of bytes."""
    if not payload:
        return ArrayRecord()
    return ArrayRecord({"payload": Array("uint8", (len(payload),), "fedheart", payload)})


def payload_of(arrays: ArrayRecord) -> bytes:
    return arrays["payload"].data if "payload" in arrays else b""


def pack(header: Record, payload: bytes = b"") -> RecordDict:
    text = zstandard.compress(header.model_dump_json().encode())
    content = RecordDict({"header": ConfigRecord({"version": PROTOCOL_VERSION, "json": text})})
    if payload:
        content["arrays"] = as_arrays(payload)
    return content


def unpack(kind: TypeAdapter[T], content: RecordDict) -> tuple[T, bytes]:
    """The header and the payload. Errors repeat nothing that the sender wrote."""
    header = content.config_records.get("header", ConfigRecord())
    text = header.get("json")
    if header.get("version") != PROTOCOL_VERSION or not isinstance(text, bytes):
        raise Malformed(f"the message is not of protocol version {PROTOCOL_VERSION}")
    try:
        reader = zstandard.ZstdDecompressor(max_window_size=2 * MAX_HEADER_BYTES).stream_reader(
            text
        )
        parsed = kind.validate_json(reader.read(MAX_HEADER_BYTES))
    except (zstandard.ZstdError, ValidationError) as error:
        raise Malformed("the header is not a valid message") from error
    return parsed, payload_of(content.array_records.get("arrays", ArrayRecord()))


def size_bytes(content: RecordDict) -> int:
    """Of the header and the payload, without Flower's envelope."""
    arrays = sum(len(a.data) for record in content.array_records.values() for a in record.values())
    text = content.config_records.get("header", ConfigRecord()).get("json")
    return arrays + (len(text) if isinstance(text, bytes) else 0)
