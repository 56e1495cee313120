import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg, FedMedian, FedTrimmedAvg

from fedheart.federation.protocol.codec import Part
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.sizes import Size, measure
from fedheart.study.federation_settings import FederationSettings
from fedheart_server.rounds.aggregation import outsized
from tests.aggregating import aggregated
from tests.consortium import Consortium, unchecked_change

PART = Part({"w": (6,)}, {"running_var": (2,)})


def update(w, variance=(1, 1)):
    return unchecked_change(PART, {"w": np.float32(w), "running_var": np.float32(variance)})


@pytest.mark.parametrize(
    ("settings", "flower"),
    [
        ({"rule": "fedavg"}, FedAvg),
        ({"rule": "median"}, FedMedian),
        ({"rule": "trimmed-mean"}, FedTrimmedAvg),
    ],
)
def test_three_rounds_end_where_flowers_own_strategy_does(settings, flower, tmp_path):
    Consortium(tmp_path, {})  # Flower makes messages only within a task.
    rng, strategy, state = np.random.default_rng(0), flower(), {}
    ours = theirs = np.zeros(6, np.float32)
    for number in range(3):
        steps, patients = rng.standard_normal((5, 6), np.float32), [3, 50, 7, 20, 9]
        records = [
            {"arrays": ArrayRecord([theirs + step]), "metrics": MetricRecord({"num-examples": n})}
            for step, n in zip(steps, patients, strict=True)
        ]
        replies = [Message(RecordDict(record), 1, "train") for record in records]
        theirs = strategy.aggregate_train(number, replies)[0].to_numpy_ndarrays()[0]
        updates = list(zip(map(update, steps), patients, strict=True))
        ours = ours + aggregated(PART, updates, FederationSettings(**settings), state)["w"]
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_server_optimiser_is_torchs_nesterov_sgd():
    settings, state = FederationSettings(rule="fedavgm", server_learning_rate=0.7), {}
    ours, theirs = np.zeros(6), torch.zeros(6)
    optimiser = torch.optim.SGD([theirs], 0.7, settings.server_momentum, nesterov=True)
    for step in np.random.default_rng(0).standard_normal((4, 6), np.float32):
        ours += aggregated(PART, [(update(step), 1)], settings, state)["w"]
        theirs.grad = -torch.tensor(step)
        optimiser.step()
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_server_optimiser_leaves_buffers_alone():
    settings, state = FederationSettings(rule="fedavgm", server_learning_rate=5), {}
    updates = [(update([1] * 6, (1, 8)), 1), (update([1] * 6, (5, 0)), 3)]
    for _ in range(2):
        assert aggregated(PART, updates, settings, state)["running_var"].tolist() == [4, 2]


def test_the_trimmed_mean_of_three_sites_drops_the_extremes():
    updates = [(update([value] * 6), 1) for value in (1, 9, -4)]
    assert aggregated(PART, updates, FederationSettings(rule="trimmed-mean"), {})["w"][0] == 1


@pytest.mark.parametrize(
    ("payload", "code"),
    [
        (update([0, 0, 0, 0, 0, np.nan]), Code.NOT_FINITE),
        (update([np.inf, 0, 0, 0, 0, -np.inf]), Code.NOT_FINITE),
        (update([0] * 6, (1, np.inf)), Code.NOT_FINITE),
        (update([0] * 6, (1, -1)), Code.MALFORMED),
        (update([0] * 6)[:-3], Code.MALFORMED),
        (update([0] * 7), Code.MALFORMED),
        (b"", Code.MALFORMED),
        (update([3e38] * 6), Code.OUTSIZED),
        (update([0] * 6, (1, 1e30)), Code.OUTSIZED),
    ],
)
def test_an_unfit_update_is_refused(payload, code):
    with pytest.raises(Refusal) as caught:
        measure(PART, payload, FederationSettings())
    assert caught.value.code is code


def test_an_update_is_outsized_beside_the_others_in_any_of_its_sizes():
    usual = Size(0.01, 0.05, 2)
    for odd in (Size(0.3, 0.05, 2), Size(0.01, 3, 2), Size(0.01, 0.05, 50)):
        assert outsized({"a": usual, "b": odd}, None, 20) == ["b"]
        assert outsized({"a": odd, "b": odd}, usual, 20) == []


def test_a_site_that_barely_moves_does_not_make_the_others_outsized():
    usual = Size(0.01, 0.05, 2)
    assert outsized({"a": usual, "b": Size(1e-9, 1e-9, 2)}, usual, 20) == []
