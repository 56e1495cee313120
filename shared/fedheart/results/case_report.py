"""The one-page report of an exam."""

from collections.abc import Sequence

from fedheart.reports import wording
from fedheart.reports.page import render
from fedheart.reports.pictures import tile, volume_chart
from fedheart.reports.pixels import Pixels, frames_of
from fedheart.reports.record import Result
from fedheart.results.meshes import viewer
from fedheart.study.task import get_task


def case_report(result: Result, exam: Sequence[Pixels]) -> str:
    findings, frames = result.findings, frames_of(exam)
    colours = wording.colours_of(result.clinic, result.structures)
    changed = []
    if result.accepted:
        before = {measure.key: measure.value for measure in result.accepted.automatic.measures}
        changed = [
            f"{m.group} {m.name} {was:.1f} {m.unit}"
            for m in findings.measures
            if (was := before.get(m.key)) is not None and m.value != was and m.headline
        ]
    return render(
        "fedheart.results",
        "case.html",
        result=result,
        quality=wording.QUALITY[result.qc],
        title=get_task(result.task).title,
        facts=wording.facts_of(result.clinic, result.columns, findings),
        verdicts=[(verdict, wording.chances_of(verdict)) for verdict in result.verdicts],
        grid=wording.grid_of(findings),
        calibrated=any(measure.interval for measure in findings.measures),
        changed=changed,
        key_frames=wording.key_frames_text(findings),
        chart=volume_chart(findings, colours),
        colours=colours,
        viewer=findings.scene and viewer(exam[0], findings.scene, colours),
        tiles=[
            (mark, tile(*frames[mark.frame], mark.slice, colours)) for mark in findings.landmarks
        ],
    )
