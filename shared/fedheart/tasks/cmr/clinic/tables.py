"""The paper's evaluation, from sums and counts alone."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

from fedheart.core.metric_sums import MetricSums, Moments, under
from fedheart.reports.tables import UNKNOWN, p_text
from fedheart.study.clinic import Agreement, Cells, Table, filled
from fedheart.tasks.cmr.clinic.anatomy import PHASES, VENTRICLE_OF, VENTRICLES
from fedheart.tasks.cmr.clinic.criteria import GRADES
from fedheart.tasks.cmr.clinic.measures import QUANTITIES
from fedheart.tasks.cmr.clinic.metrics import ARVC_CELLS, EVALUATED, METHODS, PLACES

STRUCTURE_NAMES = {"lv": "LV", "myo": "Myocardium", "rv": "RV"}
BRACKETS = "Brackets hold 95% confidence intervals."


def pooled_tables(sums: MetricSums) -> list[Table]:
    own = under("cmr/", sums)
    agreement = ("Measure", "Patients", "Mean absolute error", "Bias", "Limits", "Pearson r")
    limits = f"Bias is model less expert, and limits of agreement are bias ± 1.96 SD. {BRACKETS}"
    tables = [
        Table("Measures against the expert's", agreement, tuple(_agreement(own, "auto")), limits),
        Table(
            "Measures after simulated basal correction",
            agreement,
            tuple(_agreement(own, "basal")),
            "Each ventricle's most basal slice is replaced by the expert's.",
        ),
        Table(
            "Coverage of the 90% intervals",
            ("Measure", "Patients", "Covered (%)", "Mean width"),
            tuple(_coverage(own)),
        ),
        Table(
            "Overlap by phase",
            ("Structure", "Phase", "Method", "Patients", "Dice", "Hausdorff (mm)"),
            tuple(_overlap(own)),
        ),
        Table(
            "Where the wrong voxels lie (%)",
            ("Structure", "Patients", "Basal slice", "Mid", "Apical slice", "Beyond either end"),
            tuple(_places(own)),
        ),
        Table(
            "Choice of phase (% of the cycle)",
            ("Ventricle", "Phase", "Method", "Patients", "Bias", "Limits"),
            tuple(_phases(own)),
        ),
        Table(
            "2010 Task Force grade against the expert's",
            ("Method", "Patients", "Agreement (%)", "Cohen's κ", "Disagreements (expert → model)"),
            tuple(_grades(own)),
            "For patients whose wall motion is recorded in the criteria's words. A site leaves out "
            "a grade that too few of its patients have.",
        ),
        Table(
            "2010 Task Force grade against the diagnosis of ARVC",
            ("Grade", "Contours", "Sensitivity (%)", "Specificity (%)", "McNemar p"),
            tuple(_diagnosis(own)),
            "The exact McNemar test compares the model's right answers with the expert's.",
        ),
    ]
    return filled(tables)


def agreements() -> list[Agreement]:
    return [
        Agreement(measure_name(key), f"cmr/{key}/auto/error", f"cmr/{key}/reference")
        for key in ("lv_edv_ml", "rv_edv_ml", "lv_ef_pct", "rv_ef_pct", "lv_mass_g")
    ]


def measure_name(key: str) -> str:
    quantity = QUANTITIES[key]
    return f"{quantity.ventricle.upper()} {quantity.name} ({quantity.unit})"


def _bracketed(value: float, interval: tuple[float, float] | None, digits: int) -> str:
    shown = f"{value:z.{digits}f}"
    return f"{shown} [{interval[0]:z.{digits}f}, {interval[1]:z.{digits}f}]" if interval else shown


def _mean(m: Moments | None, digits: int = 1, low: float = 0, high: float = math.inf) -> str:
    if m is None:
        return UNKNOWN
    interval = m.interval()
    return _bracketed(m.mean, interval and (max(interval[0], low), min(interval[1], high)), digits)


def _bland_altman(error: Moments) -> Cells:
    bias = _mean(error, low=-math.inf)
    if error.sd is None:
        return bias, UNKNOWN
    return bias, f"{error.mean - 1.96 * error.sd:z.1f} to {error.mean + 1.96 * error.sd:z.1f}"


def _wilson(hits: int, n: int) -> tuple[float, float]:
    low, high = stats.binomtest(hits, n).proportion_ci(method="wilson")
    return low, high


def _percent(hits: int, n: int) -> str:
    if not n:
        return UNKNOWN
    low, high = _wilson(hits, n)
    return _bracketed(100 * hits / n, (100 * low, 100 * high), 0)


def _pearson(x: Moments | None, y: Moments | None, difference: Moments) -> str:
    """From var(x − y) = var(x) + var(y) − 2 cov(x, y), with Fisher's interval."""
    if not (x and y and x.sd and y.sd and x.n == y.n == difference.n > 3):
        return UNKNOWN
    r = (x.sd**2 + y.sd**2 - (difference.sd or 0) ** 2) / (2 * x.sd * y.sd)
    z, half = math.atanh(np.clip(r, -1 + 1e-12, 1 - 1e-12)), 1.959964 / math.sqrt(x.n - 3)
    return _bracketed(math.tanh(z), (math.tanh(z - half), math.tanh(z + half)), 3)


def _agreement(sums: MetricSums, method: str) -> Iterator[Cells]:
    for key in EVALUATED:
        if error := sums.get(f"{key}/{method}/error"):
            pair = sums.get(f"{key}/{method}/value"), sums.get(f"{key}/reference")
            size = _mean(sums.get(f"{key}/{method}/abs_error"))
            r = _pearson(*pair, error)
            yield measure_name(key), str(error.n), size, *_bland_altman(error), r


def _coverage(sums: MetricSums) -> Iterator[Cells]:
    for key in EVALUATED:
        if covered := sums.get(f"{key}/covered"):
            share = _percent(round(covered.sum), covered.n)
            yield measure_name(key), str(covered.n), share, _mean(sums.get(f"{key}/width"))


def _overlap(sums: MetricSums) -> Iterator[Cells]:
    for name, shown in STRUCTURE_NAMES.items():
        for phase in PHASES:
            for method, how in METHODS.items():
                prefix = f"overlap/{name}/{phase}/{method}"
                if dice := sums.get(f"{prefix}/dice"):
                    scores = _mean(dice, 3, high=1), _mean(sums.get(f"{prefix}/hd_mm"))
                    yield shown, phase.upper(), how, str(dice.n), *scores


def _places(sums: MetricSums) -> Iterator[Cells]:
    for name in VENTRICLE_OF:
        shares = [sums.get(f"slices/{name}/{place}") for place in PLACES]
        if shares[0]:
            yield STRUCTURE_NAMES[name], str(shares[0].n), *(_mean(m, high=100) for m in shares)


def _phases(sums: MetricSums) -> Iterator[Cells]:
    for v in VENTRICLES:
        for phase in PHASES:
            for method, how in METHODS.items():
                if error := sums.get(f"phase/{v}/{phase}/{method}"):
                    yield v.upper(), phase.upper(), how, str(error.n), *_bland_altman(error)


def _counts(sums: MetricSums, names: list[str]) -> np.ndarray | None:
    counts = np.array([round(sums[name].sum) if name in sums else 0 for name in names])
    return counts if counts.any() else None


def _grades(sums: MetricSums) -> Iterator[Cells]:
    pairs = [(expert, model) for expert in GRADES for model in GRADES]
    for method, how in METHODS.items():
        counts = _counts(sums, [f"tfc/{method}/{expert}/{model}" for expert, model in pairs])
        if counts is None:
            continue
        confusion = counts.reshape(len(GRADES), len(GRADES))
        n, agreed = int(counts.sum()), int(confusion.trace())
        chance = float(confusion.sum(axis=0) @ confusion.sum(axis=1)) / n**2
        kappa = UNKNOWN
        if chance < 1:
            # The agreement's own interval carries over, and stays open at perfect agreement.
            k, low, high = ((p - chance) / (1 - chance) for p in (agreed / n, *_wilson(agreed, n)))
            kappa = _bracketed(k, (max(low, -1), high), 2)
        wrong = [f"{a} → {b}: {c}" for (a, b), c in zip(pairs, counts, strict=True) if c and a != b]
        yield how, str(n), _percent(agreed, n), kappa, "; ".join(wrong) or UNKNOWN


def _diagnosis(sums: MetricSums) -> Iterator[Cells]:
    for level, shown in (("minor", "Minor or major"), ("major", "Major")):
        for method, how in METHODS.items():
            counts = _counts(sums, [f"arvc/{method}/{level}/{cell}" for cell in ARVC_CELLS])
            if counts is None:
                continue
            cells = counts.reshape(2, 2, 2)  # Has ARVC, expert's answer, model's answer.
            if method == "auto":
                yield shown, "Expert", *_accuracy(cells.sum(axis=2)), UNKNOWN
            expert_only = int(cells[1, 1, 0] + cells[0, 0, 1])
            discordant = expert_only + int(cells[1, 0, 1] + cells[0, 1, 0])
            p = stats.binomtest(expert_only, discordant).pvalue if discordant else 1.0
            yield shown, how, *_accuracy(cells.sum(axis=1)), p_text(p)


def _accuracy(by_diagnosis: np.ndarray) -> Cells:
    return tuple(_percent(int(by_diagnosis[i, i]), int(by_diagnosis[i].sum())) for i in (1, 0))
