import monai
import pytest
import torch
from monai.losses import BendingEnergyLoss, LocalNormalizedCrossCorrelationLoss

from fedheart.tasks.fetal_mri.similarity import bending_energy, local_correlation


def test_the_local_correlation_and_its_gradient_are_monais():
    torch.manual_seed(0)
    moving, fixed = torch.rand(2, 1, 7, 9, 12, requires_grad=True), torch.rand(2, 1, 7, 9, 12)
    fixed[..., :6] = 0
    theirs = -LocalNormalizedCrossCorrelationLoss(3, 5, smooth_dr=1e-3)(moving, fixed)
    ours = local_correlation(moving, fixed)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
    gradients = (torch.autograd.grad(each, moving) for each in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-7)


def test_the_bending_energy_of_a_quadratic_is_its_closed_form():
    x, y, z = torch.meshgrid([torch.arange(float(side)) for side in (5, 6, 7)], indexing="ij")
    field = torch.stack([3 * x * x, 5 * y * z, x + y - z])[None]
    assert bending_energy(field).item() == pytest.approx((6**2 + 2 * 5**2 + 0) / 3)


@pytest.mark.skipif(monai.__version__.startswith("1.5"), reason="it is MONAI 1.6's that we follow")
def test_the_bending_energy_of_noise_is_monais():
    field = torch.randn(2, 3, 5, 6, 7)
    assert bending_energy(field).item() == pytest.approx(BendingEnergyLoss()(field).item(), 1e-5)
