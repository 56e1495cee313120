import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from fedheart.core.errors import FedheartError
from fedheart.data.scans import Scan, read_scan
from fedheart.data.scans.scan import Region
from fedheart.models.views import labels_to_network
from fedheart.tasks.fetal_echo.view import EchoView
from tests.fetal_echo import echo_study, phantom
from tests.learning import plan_of

PLAN = plan_of(echo_study({"patch": 128}))
SCAN, TRUTH = phantom()
SCREEN, FAN_AT = (480, 340), (80, 70)


def seen(scan):
    return EchoView(scan, PLAN).image(0)


def looks_the_same(scan):
    """Apart from the speckle, which resampling moves."""
    return torch.nn.functional.avg_pool2d(seen(scan) - seen(SCAN), 4).abs().mean() < 0.03


def screen(text, banner=0, jpeg=False):
    """The phantom as a scanner shows it, with `text` above, beside and in the fan's corner."""
    picture = Image.new("L", SCREEN)
    picture.paste(Image.fromarray(SCAN.data[:, :, 0, 0].T), FAN_AT)
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, SCREEN[0], 36), banner)
    draw.text((8, 6), f"{text} {text} {text}", 255, font_size=22)
    draw.text((4, 120), "\n".join([text[:9]] * 8), 230, font_size=12)
    draw.text((FAN_AT[0], FAN_AT[1] + 34), text[:4], 255, font_size=12)
    if jpeg:
        picture.save(file := io.BytesIO(), "JPEG", quality=85)
        picture = Image.open(file)
    return Scan(np.array(picture).T[..., None, None])


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("banner", [0, 70])
def test_burned_in_text_never_reaches_the_network(banner, jpeg):
    named = seen(screen("DOE^JANE 1994-03-02", banner, jpeg))
    assert torch.equal(named, seen(screen("", banner, jpeg)))
    assert named.mean() > 0.15


def test_nothing_outside_a_stated_region_is_seen_even_if_it_looks_like_tissue():
    width, height = SCAN.shape[:2]
    twice = np.concatenate([SCAN.data, phantom(seed=3)[0].data])
    boxed = Scan(twice, region=Region(slice(0, width), slice(0, height)))
    assert torch.equal(seen(boxed), seen(SCAN))


@pytest.mark.parametrize("factor", [0.6, 3])
def test_the_network_sees_the_same_at_any_image_size(factor):
    picture = Image.fromarray(SCAN.data[:, :, 0, 0])
    resized = picture.resize([round(side * factor) for side in picture.size], Image.BICUBIC)
    assert looks_the_same(Scan(np.array(resized)[..., None, None]))


def test_oblong_pixels_are_made_square():
    stretched = Scan(SCAN.data.repeat(2, axis=1), spacing_mm=(0.4, 0.2, None))
    assert looks_the_same(stretched)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 150)), min_size=2, max_size=2))
def test_labels_return_to_where_they_were_however_the_picture_is_framed(margins):
    pixels, labels = (np.pad(a, [*margins, (0, 0), (0, 0)]) for a in (SCAN.data, TRUTH.labels))
    view = EchoView(Scan(pixels), PLAN)
    lv = labels_to_network(view, labels[..., 0]) == 1
    back = view.to_source(lv[:, None].float())[0].numpy() > 0.5
    truth = labels[..., 0] == 1
    assert 2 * (back & truth).sum() / (back.sum() + truth.sum()) > 0.94
    assert lv.sum() * view.voxels_per_pixel == pytest.approx(truth.sum(), rel=0.06)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.zeros((64, 64, 1, 1), np.uint8), "blank"),
        (np.full((64, 64, 1, 1), np.nan), "not numbers"),
        (SCAN.data.repeat(5, axis=2), "5 slices"),
        (SCAN.data.repeat(20, axis=0), "limit is 4400"),
    ],
)
def test_what_is_no_echo_image_is_refused_with_the_cause(pixels, cause):
    with pytest.raises(FedheartError, match=cause):
        seen(replace(SCAN, data=pixels))


def test_real_images_lose_their_text_and_keep_their_hearts(real_data):
    folder = real_data / "echo/focus"
    for path in sorted(folder.glob("images/*.png"))[::8]:
        scan, labels = read_scan(path), read_scan(folder / "labels" / path.name).data
        heart = (labels == 2) & (scan.data > 10)
        assert EchoView(scan, PLAN).region[heart[:, :, 0, 0]].mean() > 0.999
    region = EchoView(read_scan(folder / "images/training_001.png"), PLAN).region
    assert not region[425:, :60].any()  # The scanner's settings.
    assert not region[:30].any()  # Its grey bar and ruler.
