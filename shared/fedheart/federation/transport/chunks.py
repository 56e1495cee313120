"""Flower messages as they travel. This uses Flower's internal modules.

A small message rides whole in the request that announces it. Flower's usual way, one request
for each record, array and chunk, costs a dozen round trips, and is kept for large messages,
where a dropped connection should lose one chunk and no more.
"""

import json
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass

from flwr.app import Array, Message, RecordDict
from flwr.app.message import make_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import (
    InflatableObject,
    get_all_nested_objects,
    get_object_body,
    get_object_head_values_from_object_content,
    get_object_id,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from fedheart.federation.transport import MAX_MESSAGE_BYTES

MAX_INLINE_BYTES = 4 << 20
MAX_PARTS = 4096


class ChunkError(Exception):
    """A message is malformed, or past a limit."""


@dataclass(frozen=True)
class ChunkedMessage:
    envelope: Message
    tree: ObjectTree
    """Its one child is the content, unless the envelope holds that."""

    parts: Mapping[str, InflatableObject]


def pack(message: Message) -> ChunkedMessage:
    metadata = copy(message.metadata)
    if message.has_error():
        return ChunkedMessage(make_message(metadata, error=message.error), ObjectTree(), {})
    size = sum(record.count_bytes() for record in message.content.values())
    if size > MAX_MESSAGE_BYTES:
        raise ChunkError(f"a message of {size} bytes is over the limit of {MAX_MESSAGE_BYTES}")
    if size <= MAX_INLINE_BYTES:
        return ChunkedMessage(make_message(metadata, message.content), ObjectTree(), {})
    with no_object_id_recompute():
        return ChunkedMessage(
            make_message(metadata, RecordDict()),
            ObjectTree(children=[get_object_tree(message.content)]),
            get_all_nested_objects(message.content),
        )


class IncomingMessage:
    """A message whose parts are still coming in."""

    def __init__(self, envelope: Message, tree: ObjectTree) -> None:
        self.envelope = envelope
        self.tree = tree
        self.missing = {
            part.object_id for child in tree.children for part in iterate_object_tree(child)
        }
        if len(self.missing) > MAX_PARTS:
            raise ChunkError(f"a message has over {MAX_PARTS} parts")
        self._contents: dict[str, bytes] = {}
        self._size = 0

    def add(self, part_id: str, content: bytes) -> None:
        """Take one part. A part that is not missing is ignored, so a request can be repeated."""
        if part_id not in self.missing:
            return
        if get_object_id(content) != part_id:
            raise ChunkError("a part does not match its hash")
        if self._size + len(content) > MAX_MESSAGE_BYTES:
            raise ChunkError(f"a message is over the limit of {MAX_MESSAGE_BYTES} bytes")
        self._size += len(content)
        self._contents[part_id] = content
        self.missing.remove(part_id)

    def unpack(self) -> Message:
        """Once only: it lets go of the parts."""
        if not self.tree.children:
            return self.envelope
        try:
            if sum(map(self._array_bytes, self._contents.values())) > MAX_MESSAGE_BYTES:
                raise ChunkError(f"a message unpacks to over {MAX_MESSAGE_BYTES} bytes")
            content = inflate_object_from_contents(self.tree.children[0].object_id, self._contents)
        except ChunkError:
            raise
        except Exception as error:  # Flower lets any error through on bytes that are not its own.
            raise ChunkError("a message is malformed") from error
        finally:
            self._contents.clear()
        if not isinstance(content, RecordDict):
            raise ChunkError("a message is malformed")
        return make_message(self.envelope.metadata, content)

    def _array_bytes(self, content: bytes) -> int:
        """An array may name one chunk many times, and so be far larger than what was sent."""
        kind, chunks, _ = get_object_head_values_from_object_content(content)
        if kind != Array.__qualname__:
            return 0
        order = json.loads(get_object_body(content, Array))["arraychunk_ids"]
        return sum(len(self._contents[chunks[index]]) for index in order)
