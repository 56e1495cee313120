"""The 14 structures, and the two views that show them."""

import re
from collections.abc import Iterable

from fedheart.data.scans.anatomy import identity

STRUCTURES = (
    "lv", "rv", "la", "ra", "descending_aorta", "pulmonary_artery", "aorta", "svc", "trachea",
    "spine", "interventricular_septum", "interatrial_septum", "mitral_valve", "tricuspid_valve",
)  # fmt: skip
"""In the paper's order, which gives the label values."""

FOUR_CHAMBER, THREE_VESSEL = "4chv", "3vtv"
VIEW_TITLES = {FOUR_CHAMBER: "four-chamber view", THREE_VESSEL: "three-vessel trachea view"}
IN_BOTH_VIEWS = "spine"
OWN_STRUCTURES = {FOUR_CHAMBER: STRUCTURES[:5] + STRUCTURES[10:], THREE_VESSEL: STRUCTURES[5:9]}
CHAMBERS = STRUCTURES[:4]
SOLID = (*CHAMBERS, "pulmonary_artery", "aorta", "heart", "thorax")
"""Each is one broad piece in any heart, unlike a valve's leaflets or a septum with a gap."""

_SPELLINGS = {
    FOUR_CHAMBER: r"(a|apical)?(4|four)c(h|hamber)?(v|view)?",
    THREE_VESSEL: r"(3|three)v(essel)?(and)?(t|trachea)?(v|view)?",
}


def view_named(text: str) -> str | None:
    """The view that a user means by `4CH`, `Four chamber` or `3VT`; None for any other."""
    plain = re.sub(r"[\W_]+", "", text.casefold())
    return next((view for view, form in _SPELLINGS.items() if re.fullmatch(form, plain)), None)


def among(wanted: Iterable[str], structures: Iterable[str]) -> tuple[str, ...]:
    """Those of a study's `structures` that are `wanted`, under any of their names."""
    identities = set(map(identity, wanted))
    return tuple(name for name in structures if identity(name) in identities)


def views_of(structures: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Each view's own structures, for the views that a study's structures describe.

    A study of other views can share a few names with these, as an adult long-axis one shares
    `lv`, `la` and `aorta`. A view therefore counts only with three of its four chambers,
    or three of its vessels and trachea.
    """
    names = tuple(structures)
    found = {view: among(own, names) for view, own in OWN_STRUCTURES.items()}
    needed = {FOUR_CHAMBER: among(CHAMBERS, names), THREE_VESSEL: found[THREE_VESSEL]}
    return {view: own for view, own in found.items() if len(needed[view]) > 2}
