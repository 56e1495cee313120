"""The evaluation's tables, from sums and counts alone."""

from statistics import fmean

from fedheart.core.metric_sums import MetricSums, Moments, under
from fedheart.reports.tables import mean_text
from fedheart.study.clinic import Agreement, Table, filled
from fedheart.tasks.fetal_echo.clinic.assessment import title_of
from fedheart.tasks.fetal_echo.clinic.measures import RATIOS
from fedheart.tasks.fetal_echo.clinic.metrics import CHECKS


def pooled_tables(sums: MetricSums) -> list[Table]:
    dice, areas, errors, distances, checks = (
        under(f"echo/{kind}/", sums)
        for kind in ("dice", "area_error_pct", "ratio_error", "ratio_distance", "check")
    )
    overlap = [
        (title_of(name), str(m.n), _spread(m), mean_text(areas.get(name), 1))
        for name, m in dice.items()
    ]
    if dice:
        overlap.append(
            ("Mean of the structures", "", f"{fmean(m.mean for m in dice.values()):.3f}", "")
        )
    every = [
        Table(
            "Overlap in the images that have the structure",
            ("Structure", "Patients", "Dice", "Area error (%)"),
            tuple(overlap),
            "The paper's measure. The main table also gives 0 to a structure found where none is.",
        ),
        Table(
            "Ratios against the reference's",
            ("Ratio", "Patients", "Model less reference", "Mean absolute error"),
            tuple(
                (RATIOS[key][0], str(m.n), _spread(m), f"{distances[key].mean:.3f}")
                for key, m in errors.items()
                if key in distances
            ),
        ),
        Table(
            "Views and missing structures",
            ("Check", "Patients", "Right (%)"),
            tuple((CHECKS[key], str(m.n), f"{100 * m.mean:.0f}") for key, m in checks.items()),
        ),
    ]
    return filled(every)


def agreements() -> list[Agreement]:
    return [Agreement(ratio[0], f"echo/ratio_error/{key}") for key, ratio in RATIOS.items()]


def _spread(moments: Moments) -> str:
    return f"{moments.mean:.3f}" + ("" if moments.sd is None else f" ± {moments.sd:.3f}")
