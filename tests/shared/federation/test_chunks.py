import json

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Metadata, RecordDict
from flwr.app.message import make_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import get_object_id
from hypothesis import given
from hypothesis import strategies as st

from fedheart.federation.transport import MAX_REQUEST_BYTES, chunks
from fedheart.federation.transport.chunks import MAX_INLINE_BYTES, ChunkError, IncomingMessage, pack
from tests.echo import array_of, content, noise


def message_of(records):
    return make_message(Metadata(1, "id", 1, 2, "", "", 2e9, 60, "query"), records)


def tree_of(*contents):
    """Each content is the only child of the one before."""
    tree = ObjectTree()
    node = tree
    for each in contents:
        node = node.children.add(object_id=get_object_id(each))
    return tree


def arrived(tree, contents):
    arrival = IncomingMessage(message_of(RecordDict()), tree)
    for each in contents:
        arrival.add(get_object_id(each), each)
    assert not arrival.missing
    return arrival


def part(kind, body, child=b""):
    return f"{kind} {get_object_id(child) if child else ''} {len(body)}\0".encode() + body


@pytest.mark.parametrize("size", [0, 1000, MAX_INLINE_BYTES - 500, MAX_INLINE_BYTES, 12_000_000])
def test_a_message_arrives_as_it_left_in_parts_that_fit_a_request(size):
    chunked = pack(message_of(content(noise(size), word="x")))
    arrival = IncomingMessage(chunked.envelope, chunked.tree)
    assert bool(arrival.missing) == (size >= MAX_INLINE_BYTES)
    for part_id in list(arrival.missing):
        piece = chunked.parts[part_id].deflate()
        assert len(piece) < MAX_REQUEST_BYTES - 1000
        arrival.add(part_id, piece)
    message = arrival.unpack()
    assert np.array_equal(array_of(message), noise(size))
    assert message.content["orders"]["word"] == "x"


def test_a_part_that_does_not_match_its_hash_is_refused():
    arrival = IncomingMessage(message_of(RecordDict()), tree_of(b"promised"))
    with pytest.raises(ChunkError, match="hash"):
        arrival.add(get_object_id(b"promised"), b"sent")
    assert arrival.missing


def test_the_size_limit_holds_for_sender_and_receiver(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_MESSAGE_BYTES", 1000)
    with pytest.raises(ChunkError, match="limit"):
        pack(message_of(RecordDict({"a": ArrayRecord({"a": Array(noise(1001))})})))
    with pytest.raises(ChunkError, match="limit"):
        arrived(tree_of(b"a" * 600, b"b" * 600), [b"a" * 600, b"b" * 600])


def test_too_many_parts_are_refused():
    children = [ObjectTree(object_id=str(number)) for number in range(chunks.MAX_PARTS + 1)]
    with pytest.raises(ChunkError, match="parts"):
        IncomingMessage(message_of(RecordDict()), ObjectTree(children=children))


def test_an_array_that_repeats_one_chunk_past_the_limit_is_not_unpacked():
    chunk = part("ArrayChunk", bytes(1 << 20))
    header = {"dtype": "uint8", "shape": [1], "stype": "x", "arraychunk_ids": [0] * 1025}
    array = part("Array", json.dumps(header).encode(), chunk)
    with pytest.raises(ChunkError, match="unpacks to over"):
        arrived(tree_of(array, chunk), [array, chunk]).unpack()


@given(st.sampled_from(["Array", "ArrayChunk", "RecordDict", "Message", "x y"]), st.binary())
def test_any_other_bytes_are_malformed(kind, body):
    junk = part(kind, b"!" + body)
    with pytest.raises(ChunkError, match="malformed"):
        arrived(tree_of(junk), [junk]).unpack()
