import pytest
import torch

from fedheart.recipe import Optimiser
from fedheart.training.optimisers import Optimisers, learning_rate


def test_the_papers_rate_falls_tenfold_after_each_quarter():
    settings = Optimiser(kind="adam", learning_rate=1e-3, schedule="quarters")
    rates = [learning_rate(settings, progress) for progress in (0.01, 0.24, 0.26, 0.6, 0.99)]
    assert rates == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5, 1e-6])


@pytest.mark.parametrize(
    ("kind", "independent", "tolerance"),
    [
        ("adamw", lambda p: torch.optim.AdamW(p, 0.01, weight_decay=0.1), 1e-6),
        ("adam", lambda p: torch.optim.Adam(p, 0.01, weight_decay=0.1), 1e-6),
        ("sgd", lambda p: torch.optim.SGD(p, 0.01, 0.9, weight_decay=0.1), 1e-6),
        (
            "muon",
            lambda p: torch.optim.Muon(p, 0.01, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"),
            2e-3,
        ),
    ],
)
def test_steps_equal_torchs_own(kind, independent, tolerance):
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.randn(32, 8, 3, 3))
    matrix = torch.nn.Parameter(kernel.detach().flatten(1).clone())
    ours = Optimisers([kernel], Optimiser(kind=kind, learning_rate=0.01, weight_decay=0.1))
    theirs = independent([matrix])
    ours.rate.fill_(0.01)
    for _ in range(4):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    torch.testing.assert_close(kernel.flatten(1), matrix, atol=tolerance, rtol=0)
