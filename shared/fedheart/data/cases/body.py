"""Whether a height and a weight can be a patient's, and what went wrong where they cannot."""

import numpy as np

from fedheart.data.scans.scan import HEIGHT_CM, WEIGHT_KG

CM_PER_INCH, KG_PER_POUND, KG_PER_STONE = 2.54, 0.45359237, 6.35029318

# The body mass index that a patient of each height can have, from a preterm infant to an adult.
# Very obese children and adults of short stature lie within it. Any height in inches lies outside.
_AT_CM = (30, 60, 90, 120, 150)
_LEAST_BMI = (4, 7, 8, 8, 9)
_USUAL_BMI = (7, 16, 16, 16, 24)
_HEAVY_BMI = (15, 23, 26, 33, 45)
_MOST_BMI = (20, 30, 40, 60, 80)


def body_fault(height_cm: float, weight_kg: float) -> str | None:
    """Why no patient has this height with this weight, with the likely cause; None if one can.

    >>> body_fault(65, 7) is None
    True
    >>> print(body_fault(65, 49))  # doctest: +NORMALIZE_WHITESPACE
    A height of 65 cm does not go with a weight of 49 kg. The height may be in inches (165 cm).
    Give cm and kg.
    """
    if _possible(height_cm, weight_kg):
        return None
    inches, pounds = height_cm * CM_PER_INCH, weight_kg * KG_PER_POUND
    stones = weight_kg * KG_PER_STONE
    readings = {
        "They may be swapped.": (weight_kg, height_cm),
        f"The height may be in inches ({inches:.0f} cm).": (inches, weight_kg),
        f"The weight may be in pounds ({pounds:.3g} kg).": (height_cm, pounds),
        f"They may be in inches and pounds ({inches:.0f} cm, {pounds:.3g} kg).": (inches, pounds),
        f"The weight may be in stones ({stones:.3g} kg).": (height_cm, stones),
    }
    # 70 and 165 are as good a pair swapped as in inches and pounds, so every likely cause is named.
    oddness = {cause: _oddness(*pair) for cause, pair in readings.items() if _possible(*pair)}
    causes = [cause for cause, odd in oddness.items() if odd <= min(oddness.values()) + 0.4]
    opening = f"A height of {height_cm:g} cm does not go with a weight of {weight_kg:g} kg."
    return " ".join([opening, *causes, "Give cm and kg."])


def may_be_pounds(height_cm: float, weight_kg: float) -> bool:
    """Whether a possible weight is so great for the height that pounds explain it better.

    >>> may_be_pounds(170, 154), may_be_pounds(170, 110)
    (True, False)
    """
    heavy = _bmi(height_cm, weight_kg) > np.interp(height_cm, _AT_CM, _HEAVY_BMI)
    return bool(heavy) and _possible(height_cm, weight_kg)


def _bmi(height_cm: float, weight_kg: float) -> float:
    return weight_kg / (height_cm / 100) ** 2


def _possible(height_cm: float, weight_kg: float) -> bool:
    least, most = (float(np.interp(height_cm, _AT_CM, bmi)) for bmi in (_LEAST_BMI, _MOST_BMI))
    return (
        HEIGHT_CM[0] <= height_cm <= HEIGHT_CM[1]
        and WEIGHT_KG[0] <= weight_kg <= WEIGHT_KG[1]
        and least <= _bmi(height_cm, weight_kg) <= most
    )


def _oddness(height_cm: float, weight_kg: float) -> float:
    usual = np.interp(height_cm, _AT_CM, _USUAL_BMI)
    return float(abs(np.log(_bmi(height_cm, weight_kg) / usual)))
