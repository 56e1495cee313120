"""Which of a study's DICOM series is its short-axis cine."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from fedheart.data.scans.dicom.group import series_order
from fedheart.data.scans.dicom.role import Role
from fedheart.data.scans.dicom.technique import described_technique
from fedheart.data.scans.dicom.view import ShortAxisFit
from fedheart.data.scans.scan import ScanRef

_MR = ("MR", "OT", "")
"""Converters leave the modality blank, or call it other."""


def passed_over_for_cine(scans: Sequence[ScanRef]) -> dict[ScanRef, str]:
    """The DICOM scans that are not their study's short-axis cine, each with the reason.

    No pixels are read. A study that has no cine keeps its still stacks, such as one of
    end-diastole and one of end-systole. Scans in other formats are never passed over.

        scans = find_scans("exam")
        passed_over = passed_over_for_cine(scans)
        cines = [scan for scan in scans if scan not in passed_over]
    """
    reasons = {}
    studies = defaultdict[tuple[str, ...], dict[ScanRef, Role]](dict)
    for scan in scans:
        if scan.role and (reason := _unfit(scan.role)):
            reasons[scan] = reason
        elif scan.role:
            series = scan.role.group.series
            # With nothing to tell their studies apart, two folders are not one exam.
            folder = "" if series.study_uid else str(scan.path.parent)
            studies[*series.study, folder][scan] = scan.role
    for rivals in studies.values():
        beaten = _beaten(list(rivals.values()))
        reasons |= {scan: beaten[role] for scan, role in rivals.items() if role in beaten}
    return {scan: reasons[scan] for scan in scans if scan in reasons}


def other_kinds_beside_cines(scans: Sequence[ScanRef]) -> dict[ScanRef, str]:
    """Maps, perfusion, axial stacks and the like, in the studies that have a short-axis cine.

    No task wants these, so the answer holds where the task is not known.
    """
    roles = {scan: scan.role for scan in scans if scan.role}
    with_cine = {r.group.series.study for r in roles.values() if r.group.is_cine and not _unfit(r)}
    return {
        scan: role.other_kind
        for scan, role in roles.items()
        if role.other_kind and role.group.series.study in with_cine
    }


def _unfit(role: Role) -> str:
    if (modality := role.group.series.modality) not in _MR:
        return f"Its modality is {modality}, not MR."
    if role.wrong_kind:
        return role.wrong_kind
    if len(role.group.depths_mm) < 2:
        return "It is a single slice, not a short-axis stack."
    return ""


def _fit(role: Role) -> float:
    return role.view.fit if role.view else ShortAxisFit.NONE


def _alignment(role: Role) -> float:
    return -role.view.degrees if role.view and role.view.fit == ShortAxisFit.SHORT_AXIS else 0


def _described_alike(role: Role) -> float:
    otherwise = role.view and role.view.described_otherwise
    return not (otherwise or described_technique(role.group.series))


def _extent_mm(role: Role) -> float:
    return role.group.depths_mm[-1] - role.group.depths_mm[0]


def _original(role: Role) -> float:
    """Scanners add copies with contours drawn in, and copies without distortion correction."""
    return -len({"DERIVED", "ND"} & set(role.group.series.image_type.split("\\")))


_Preference = tuple[Callable[[Role], float], float, str]
"""A merit, by how much it may fall short of the best, and what to say where it does."""

_OF_ANY_STACK: tuple[_Preference, ...] = (
    (_fit, 0, "It lies further from the heart's short axis than series {}."),
    (lambda role: role.group.is_cine, 0, "It is a still, and series {} is a cine."),
    (_described_alike, 0, "Its description names another view or technique than series {}."),
    (_alignment, 20, "It lies further from the heart's short axis than series {}."),
)
_OF_CINES: tuple[_Preference, ...] = (
    (_extent_mm, 30, "It covers less of the heart than series {}."),
    (lambda role: role.frames > 0, 0, "It lacks slices or frames, and series {} is whole."),
    (_original, 0, "It is a derived or uncorrected series, and series {} is not."),
    (lambda role: min(role.frames, 15), 0, "It has fewer frames than series {}."),
    (_extent_mm, 5, "It covers less of the heart than series {}."),
)


def _best(
    rivals: list[Role], preferences: Sequence[_Preference], reasons: dict[Role, str]
) -> list[Role]:
    """Those that each preference in turn leaves. The others are entered in `reasons`."""
    for merit, slack, reason in preferences:
        if len(rivals) > 1:
            least = max(map(merit, rivals)) - slack
            reasons |= {role: reason for role in rivals if merit(role) < least}
            rivals = [role for role in rivals if role not in reasons]
    return rivals


def _beaten(rivals: list[Role]) -> dict[Role, str]:
    """All but the best of a study's stacks. A stack is repeated because it failed."""
    reasons: dict[Role, str] = {}
    rivals = _best(
        sorted(rivals, key=lambda r: series_order(r.group.series)), _OF_ANY_STACK, reasons
    )
    if rivals[0].group.is_cine:
        rivals = _best(rivals, _OF_CINES, reasons)
        reasons |= dict.fromkeys(rivals[:-1], "It was acquired again as series {}.")
    chosen = min((plane.series for plane in rivals[-1].group.planes), key=series_order)
    return {role: reason.format(chosen.number or "?") for role, reason in reasons.items()}
