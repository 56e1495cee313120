import numpy as np
import pytest
import torch

from fedheart.models.networks import build_networks, initial_weights, layout_of
from fedheart.models.networks.unet import UNet, _unblock
from fedheart.recipe import NetworkSpec
from fedheart.study.study import Study
from tests.learning import flattened, plan_of, tiny_study


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("size", [(37, 22), (13, 18, 9)])
def test_a_unet_labels_every_pixel_of_any_size(size, stride):
    spec = NetworkSpec(kind="unet", inputs=2, outputs=5, channels=(4, 8, 8), stride=stride)
    assert UNet(spec, len(size))(torch.rand(2, 2, *size)).shape == (2, 5, *size)


def test_blocks_unfold_as_a_pixel_shuffle():
    blocks = torch.rand(2, 18, 4, 5)
    assert torch.equal(_unblock(blocks, 3), torch.pixel_shuffle(blocks, 3))


def test_the_paper_network_is_drn_d_22():
    network = build_networks(plan_of(Study(task="cmr", recipe="paper")))["segmenter"]
    convolutions = [m for m in network.modules() if isinstance(m, torch.nn.Conv2d)]
    main_path = [m for m in convolutions if m.kernel_size != (1, 1)]
    assert [m.out_channels for m in main_path] == [
        16,
        16,
        32,
        *[64] * 4,
        *[128] * 4,
        *[256] * 4,
    ] + [512] * 6
    assert [m.dilation[0] for m in main_path[-10:]] == [2] * 4 + [4] * 4 + [2, 1]
    assert np.prod([m.stride[0] for m in main_path]) == 8
    assert network(torch.rand(1, 1, 43, 50)).shape == (1, 4, 43, 50)


def test_initial_weights_follow_the_seed_alone():
    plans = (plan_of(tiny_study(seed=n)) for n in (1, 1, 2))
    a, b, other = (flattened(plan, initial_weights(plan)) for plan in plans)
    assert np.array_equal(a, b)
    assert not np.array_equal(a, other)


def test_the_layout_keeps_statistics_apart_and_counters_out():
    tensors = layout_of(plan_of(tiny_study())).tensors
    kinds = {(tensor.name.rpartition(".")[2], tensor.buffer) for tensor in tensors}
    assert kinds == {
        ("weight", False),
        ("bias", False),
        ("running_mean", True),
        ("running_var", True),
    }
