from pathlib import Path

import pytest

from fedheart.core.config import load_toml
from fedheart.core.errors import FedheartError
from fedheart.study.study import Study

EXAMPLES = sorted((Path(__file__).parents[3] / "sites_config").glob("study*.toml"))


def study(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_text(text, encoding=encoding)
    return load_toml(Study, tmp_path / "study.toml")


def test_a_study_needs_only_its_task(tmp_path):
    assert study(tmp_path, 'task = "cmr"').structure_names == ("rv", "myo", "lv")


def test_every_example_loads():
    assert len({load_toml(Study, path).name for path in EXAMPLES}) == len(EXAMPLES) > 0


def test_letter_case_line_ends_and_a_byte_order_mark_change_nothing(tmp_path):
    typed = study(tmp_path, 'task = " CMR"\r\nstructures = ["LV", "Rv"]\r\n', "utf-8-sig")
    assert typed == study(tmp_path, 'task = "cmr"\nstructures = ["lv", "rv"]')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round = 3", "unknown key 'round': did you mean 'rounds'"),
        (
            "[training]\nbatchsize = 3",
            "training: unknown key 'batchsize': did you mean 'batch_size'",
        ),
        ("[federation]\nQuorum = 3", "did you mean 'quorum'"),
        ('recipe = "quik"', "unknown recipe 'quik': did you mean 'quick'"),
        ("rounds = 0", "rounds: .* greater than or equal to 1, not 0"),
        ("rounds = true", "rounds: .* not true or false"),
        ('structures = ["lv", "LV"]', "there twice"),
        ('structures = ["../lv"]', "structures.0"),
        ('diagnoses = ["DCM"]', "at least two"),
        ("[training]\nlearning_rate = nan", "finite"),
        ("rounds =\u00a03", "There is a no-break space there"),
        ("name = “x”", "There is a left double quotation mark there"),
        ('structures = ["1"]', "structures.0: [^;]*$"),
        ("rounds = ", "not valid TOML"),
        pytest.param("a = " + "[" * 100_000, "not valid TOML", id="nested"),
        pytest.param("#" * (1 << 20), "over 1 MiB", id="large"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(FedheartError, match=message):
        study(tmp_path, f'task = "cmr"\n{text}')


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(FedheartError, match="Save it again as UTF-8"):
        study(tmp_path, 'task = "cmr"', "utf-16")
