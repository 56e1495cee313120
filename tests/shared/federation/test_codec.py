import tracemalloc
import weakref

import numpy as np
import pytest
import torch
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import norm

from fedheart.core.weights import Layout, TensorSpec
from fedheart.federation.protocol import codec
from fedheart.federation.protocol.codec import Malformed, Part

FINITE = st.floats(-1e6, 1e6, width=32)
TENSORS = arrays(np.float32, array_shapes(min_dims=0, max_dims=3, max_side=12), elements=FINITE)


def round_trip(values, step, residual):
    part = Part({"w": values.shape}, {})
    return dict(codec.decode(part, codec.encode(part, [("w", values)], step, residual)))["w"]


@given(TENSORS)
def test_what_is_sent_and_what_is_kept_back_add_up_to_the_change(values):
    residual = {}
    sent = round_trip(values, 1.25, residual)
    rms = np.sqrt(np.mean(values.astype(float) ** 2))
    np.testing.assert_allclose(
        (sent.ravel() + residual["w"]), values.ravel(), atol=1e-5 * rms + 1e-30
    )
    assert np.abs(residual["w"]).max() <= 0.626 * rms + 1e-30


@given(TENSORS)
def test_a_step_of_zero_sends_float32(values):
    np.testing.assert_array_equal(round_trip(values, 0, {}), values)


def test_far_outliers_are_not_clipped():
    values = np.zeros(100_001, np.float32)
    values[[0, 70_000, -1]] = 5, -3, 4
    np.testing.assert_allclose(round_trip(values, 1.25, {}), values, atol=0.02)


def test_rounding_errors_do_not_add_up_over_rounds():
    """A steady drift that is far below one step still gets through."""
    change = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
    change[:100] = 0.05
    residual = {}
    total = sum(round_trip(change, 1.25, residual) for _ in range(200))
    assert np.abs(total - 200 * change).max() < 1
    assert not round_trip(change, 1.25, {})[:100].any()


def test_size_is_within_3_percent_of_the_entropy():
    values = np.random.default_rng(0).standard_normal(500_000).astype(np.float32)
    shares = np.diff(norm.cdf(1.25 * (np.arange(-5, 7) - 0.5)))
    entropy_bits = -(shares * np.log2(shares)).sum()
    payload = codec.encode(Part({"w": values.shape}, {}), [("w", values)], 1.25, {})
    assert 8 * len(payload) / values.size < 1.03 * entropy_bits < 32 / 16


@given(arrays(np.float32, 9, elements=st.floats(0, 2.0**40, width=32)))
def test_a_variance_arrives_as_its_bfloat16_and_so_is_never_negative(variance):
    part, old = Part({}, {"var": (9,)}), {"var": np.full(9, 1e6, np.float32)}
    payload = codec.encode(part, codec.differences(part, {"var": variance}, old), 1.25, {})
    expected = torch.tensor(variance).bfloat16().float().numpy()
    codec.apply(part, old, payload)
    np.testing.assert_array_equal(old["var"], expected)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_cannot_be_encoded(value):
    with pytest.raises(codec.NotFinite):
        round_trip(np.array([1, value], np.float32), 1.25, {})


def test_a_stream_that_would_expand_is_refused_before_it_does():
    parameters = zstandard.ZstdCompressionParameters(window_log=17)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    payload = b"".join([*(stream.compress(bytes(1 << 20)) for _ in range(500)), stream.flush()])
    tracemalloc.start()
    with pytest.raises(Malformed, match="longer than the model"):
        list(codec.decode(Part({"w": (100,)}, {}), payload))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


@given(st.binary(max_size=40), st.booleans())
def test_any_bytes_give_the_right_shape_or_are_malformed(junk, compressed):
    try:
        tensors = dict(
            codec.decode(Part({"w": (5,)}, {}), zstandard.compress(junk) if compressed else junk)
        )
    except Malformed:
        return
    assert tensors["w"].shape == (5,)


def test_a_change_cut_short_is_malformed():
    part, values = Part({"w": (5000,)}, {}), np.linspace(-1, 1, 5000)
    with pytest.raises(Malformed):
        list(codec.decode(part, codec.encode(part, [("w", values)], 1, {})[:-20]))


def test_the_whole_model_arrives_exactly_and_one_bit_changes_its_hash():
    weights = {"b": np.float32([[1, 2, 3]]), "a": np.array(0.1, np.float32)}
    specs = [TensorSpec(name=name, shape=w.shape, buffer=False) for name, w in weights.items()]
    copy = codec.decode_whole(Layout(tensors=specs), codec.encode_whole(weights))
    assert codec.digest(copy) == codec.digest(weights)
    copy["b"][0, 0] = np.nextafter(np.float32(1), np.float32(2))
    assert codec.digest(copy) != codec.digest(weights)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_a_tensor_of_several_blocks_arrives_within_half_a_step(scale):
    rng = np.random.default_rng(0)
    values = (scale * rng.standard_t(2, 300_001)).astype(np.float32)
    part, residual = Part({"w": values.shape}, {}), {}
    ((_, arrived),) = codec.decode(part, codec.encode(part, [("w", values)], 1.25, residual))
    step = 1.25 * np.sqrt(np.mean(values.astype(np.float64) ** 2))
    assert np.count_nonzero(np.abs(values[200_000:]) > 8 * step) > 5
    assert 0.49 * step < np.abs(arrived - values).max() < 0.501 * step
    np.testing.assert_array_equal(residual["w"], values - arrived)


def test_a_waiting_stream_holds_no_tensor():
    part = Part({"a": (5000,), "b": (5000,)}, {})
    changes = [(name, np.arange(5000)) for name in "ab"]
    stream = codec.decode(part, codec.encode(part, changes, 1.25, {}))
    memory = weakref.ref(next(stream)[1].base)
    assert memory() is None
