import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.cases import clean_columns
from fedheart.data.cases.body import may_be_pounds

# From a preterm infant, along the growth charts, to adults who are very thin, short or heavy.
USUAL = [
    (33, 0.7),
    (50, 3.4),
    (65, 7),
    (76, 10),
    (87, 12),
    (110, 19),
    (138, 32),
    (165, 49),
    (180, 80),
]
UNUSUAL = [(50, 5.5), (87, 19), (110, 40), (125, 65), (170, 30), (165, 172), (205, 130)]


def cleaned(height, weight):
    return clean_columns({"height_cm": f"{height:g}", "weight_kg": f"{weight:g}"})


@pytest.mark.parametrize(("height", "weight"), USUAL + UNUSUAL)
def test_real_patients_are_taken(height, weight):
    assert cleaned(height, weight) == {"height_cm": f"{height:g}", "weight_kg": f"{weight:g}"}


@pytest.mark.parametrize(("height", "weight"), USUAL)
def test_other_units_never_go_unnoticed(height, weight):
    wrong = [
        (height / 100, weight, "metres"),
        (height * 10, weight, "millimetres"),
        (height / 2.54, weight, "inches"),
        (height / 2.54, weight * 2.2, "inches"),
        (height, weight * 1000, "grams"),
    ]
    for *pair, unit in wrong:
        with pytest.raises(FedheartError, match=unit):
            cleaned(*pair)
    assert not may_be_pounds(height, weight)


@pytest.mark.parametrize(
    ("height", "weight", "cause"),
    [
        (65, 49, r"inches \(165 cm\)"),
        (49, 165, "swapped"),
        (110, 175, "swapped"),
        (65, 16, r"pounds \(7.26 kg\)"),
        (170, 260, "pounds"),
        (175, 11, "stones"),
        (5.9, 70, "feet"),
    ],
)
def test_the_likely_cause_is_named(height, weight, cause):
    with pytest.raises(FedheartError, match=cause):
        cleaned(height, weight)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Dyskinetic", "dyskinesia"),
        ("regional akinesis", "akinesia"),
        ("Hypokinesia and akinesia", "akinesia"),
        ("dyssynchronous RV contraction", "dyssynchrony"),
        ("hypokinetic", "hypokinesia"),
        ("ABNORMAL", "abnormal"),
    ],
)
def test_wall_motion_as_readers_write_it(text, answer):
    assert clean_columns({"rv_wall_motion": text}) == {"rv_wall_motion": answer}


@pytest.mark.parametrize(
    "text", ["yes", "no akinesia", "normal, akinesia", "regional", "akinesia?"]
)
def test_wall_motion_that_is_unclear_is_refused(text):
    with pytest.raises(FedheartError, match="akinesia, dyskinesia, dyssynchrony"):
        clean_columns({"rv_wall_motion": text})
