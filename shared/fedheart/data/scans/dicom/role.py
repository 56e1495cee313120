"""What part each series plays in its study."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from fedheart.core.errors import FedheartError
from fedheart.data.scans.dicom.arrange import arrange
from fedheart.data.scans.dicom.group import MIN_STACK_SLICES, Group, normal_of
from fedheart.data.scans.dicom.technique import LOCALISER
from fedheart.data.scans.dicom.view import Orientation, ShortAxisFit, view_of

MIN_VOLUME_SLICES = 24

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass(eq=False)
class Role:
    """Images, and what the headers of their study say that they are."""

    group: Group
    view: Orientation | None
    """`None` if they have no place in space."""

    @property
    def other_kind(self) -> str:
        """What they are, such as "an axial stack", if they cannot be from a short-axis cine."""
        if self.group.technique or self.view is None or self.view.fit:
            return self.group.technique
        return f"{self.view.name} {'stack' if len(self.group.depths_mm) > 1 else 'view'}"

    @property
    def wrong_kind(self) -> str | None:
        return f"It is {self.other_kind}, not a short-axis cine." if self.other_kind else None

    @property
    def concerns(self) -> tuple[str, ...]:
        """Only a scanner's own headers are trusted to say how a cine lies in the patient."""
        group, view = self.group, self.view
        doubted = (
            view
            and view.fit in (ShortAxisFit.BODY_PLANE, ShortAxisFit.OBLIQUE)
            and not group.technique
        )
        if not (view and doubted and group.is_cine and group.series.technique):
            return group.concerns
        reason = f"Its slices lie {view.degrees:.0f}° from the usual short axis, so it may be"
        return (*group.concerns, f"{reason} {view.name} stack.")

    @cached_property
    def frames(self) -> int:
        """0 if a slice or a frame is missing."""
        try:
            return arrange(self.group).planes.shape[1]
        except FedheartError:
            return 0


def roles_of(groups: list[Group]) -> list[Role]:
    tilted = {
        group.series.study
        for group in groups
        if group.depths_mm and abs(normal_of(group.series)[2]) < 0.99
    }
    return [
        Role(
            g, view_of(g, beside_other_directions=g.series.study in tilted) if g.depths_mm else None
        )
        for g in groups
    ]


def reasons_to_pass_over(roles: list[Role]) -> list[str]:
    """For each, why no task would work on it, or an empty string."""
    most = defaultdict[tuple[str, ...], int](int)
    for role in roles:
        if (group := role.group).is_cine and not role.other_kind:
            most[group.series.study] = max(most[group.series.study], len(group.depths_mm))

    reasons = []
    for role in roles:
        group, series = role.group, role.group.series
        slices, richest = len(group.depths_mm), most[series.study]
        ultrasound = series.modality == "US"
        if group.technique == LOCALISER:
            reasons.append(LOCALISER)
        elif not slices and series.sop_class_uid.startswith(_SECONDARY_CAPTURE) and not ultrasound:
            reasons.append("a screen capture")
        elif group.is_cine and slices < min(MIN_STACK_SLICES, richest):
            reasons.append(role.other_kind or "a cine view beside a stack of more slices")
        elif not group.is_cine and richest > 1 and slices < MIN_VOLUME_SLICES and not ultrasound:
            reasons.append(group.technique or "still images beside a cine stack")
        else:
            reasons.append("")
    return reasons if not all(reasons) else [""] * len(roles)
