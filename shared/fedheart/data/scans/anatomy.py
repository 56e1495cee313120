"""The names that structures go by, and their codes in DICOM."""

import re
from functools import lru_cache
from itertools import product
from typing import NamedTuple


class CodedStructure(NamedTuple):
    name: str
    snomed: str
    meaning: str
    synonyms: tuple[str, ...] = ()


def _parts(chamber: tuple[str, ...], parts: tuple[str, ...]) -> tuple[str, ...]:
    """A part of a chamber, in the word orders that contouring programs and data sets use."""
    forms = ("{0} {1}", "{1} {0}", "{1} of {0}", "{1} of the {0}")
    return tuple(form.format(*words) for form in forms for words in product(chamber, parts))


def _chamber(side: str, noun: str, adjective: str) -> tuple[str, ...]:
    full = f"{side} {noun}"
    others = (f"{side} {adjective}", f"{noun} {side}", f"heart {noun} {side}", f"{full} of heart")
    return (side[0] + noun[0], full, f"{side[0]} {noun}", *others)


def _cavity(chamber: tuple[str, ...]) -> tuple[str, ...]:
    return (*chamber, *_parts(chamber, _CAVITY), f"{chamber[0]}c")


_CAVITY = (
    "cavity", "cav", "blood pool", "blood", "pool", "bp", "blood cavity", "lumen", "chamber",
    "endo", "endocardium", "endocardial",
)  # fmt: skip
_WALL = ("myo", "myocardium", "myocardial", "wall", "muscle")
_OUTLINE = ("epi", "epicardium", "epicardial")
_LV, _RV = (_chamber(side, "ventricle", "ventricular") for side in ("left", "right"))
_LA, _RA = (_chamber(side, "atrium", "atrial") for side in ("left", "right"))
_OUTER_CONTOURS = (*_parts(_LV, _OUTLINE), *_OUTLINE, "sa epicardial")
_MYO = (
    *_parts(_LV, _WALL), *_OUTER_CONTOURS,
    "myocardium", "myocard", "lvm", "mlv", "heart myocardium", "heart muscle", "cardiac muscle",
)  # fmt: skip
ANATOMY = (
    CodedStructure("lv", "87878005", "Left ventricle", (*_cavity(_LV), "sa endocardial")),
    CodedStructure("rv", "53085002", "Right ventricle", (*_cavity(_RV), "sa rv endocardial")),
    CodedStructure("myo", "49848007", "Left ventricle myocardium", _MYO),
    CodedStructure("la", "82471001", "Left atrium", _cavity(_LA)),
    CodedStructure("ra", "73829009", "Right atrium", _cavity(_RA)),
    CodedStructure("heart", "80891009", "Heart"),
    CodedStructure("thorax", "816094009", "Chest"),
    CodedStructure("aorta", "15825003", "Aorta", ("ao",)),
    CodedStructure("svc", "48345005", "Superior vena cava"),
    CodedStructure("trachea", "44567001", "Trachea"),
    CodedStructure("descending_aorta", "281130003", "Descending aorta", ("dao",)),
    CodedStructure("pulmonary_artery", "81040000", "Pulmonary artery", ("pa",)),
    CodedStructure("spine", "421060004", "Spine"),
    CodedStructure(
        "interventricular_septum",
        "589001",
        "Interventricular septum",
        ("ivs", "ventricular septum"),
    ),
    CodedStructure(
        "interatrial_septum", "58095006", "Interatrial septum", ("ias", "atrial septum")
    ),
    CodedStructure("mitral_valve", "91134007", "Mitral valve", ("mv",)),
    CodedStructure("tricuspid_valve", "46030003", "Tricuspid valve", ("tv",)),
    CodedStructure("vessels", "59820001", "Blood vessel", ("vessel",)),
)
_UNCODED = (
    *_parts(_RV, _WALL + _OUTLINE), "sa rv epicardial", "rvm", "mrv",
    "papillary", "papillary muscle", "papillary muscles", "sa papil musc", "trabeculae",
    "scar", "infarct", "infarction", "fibrosis", "edema", "oedema", "mvo", "no reflow",
    "pericardium", "fat", "epicardial fat", "thrombus", "ivc", "inferior vena cava",
    "lung", "lungs", "left lung", "right lung", "liver", "stomach", "thymus", "rib", "ribs",
)  # fmt: skip
"""What is often drawn beside a heart, and is none of `ANATOMY`."""


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


_BY_NAME = {
    _plain(name): entry
    for entry in ANATOMY
    for name in (entry.name, entry.meaning, *entry.synonyms)
}
_FILLER = re.compile(r"(?<=.)(contour|border|mask|label|segmentation|segment|seg|roi)$")


def _spellings(name: str) -> tuple[str, str]:
    """A name without case and punctuation, and then without a last word such as `contour`."""
    return (plain := _plain(name)), _FILLER.sub("", plain)


def anatomy_of(name: str) -> CodedStructure | None:
    """The structure that a name means, such as `LV wall`, `MLV` or `Left ventricle (LV)`."""
    if entry := next(filter(None, map(_BY_NAME.get, _spellings(name))), None):
        return entry
    if both := re.fullmatch(r"([^()]+)\(([^()]+)\)\s*", name):
        first, second = map(anatomy_of, both.groups())
        return first if first == second else None
    return None


def is_known(name: str) -> bool:
    """Whether it is clear what a segment of this name shows."""
    return anatomy_of(name) is not None or _among(name, _UNCODED)


def is_outer_contour(name: str) -> bool:
    """Whether a segment of this name may be the LV's wall and cavity together."""
    return _among(name, _OUTER_CONTOURS)


def is_mere_number(name: str) -> bool:
    """Whether a viewer made the name up, as `Segment_1`, `Label 2` or `ROI-3`."""
    return _plain(name).rstrip("0123456789") in ("", "segment", "label", "roi")


@lru_cache(maxsize=1024)
def _among(name: str, names: tuple[str, ...]) -> bool:
    return not set(_spellings(name)).isdisjoint(map(_plain, names))


def identity(name: str) -> str:
    """What two names of one structure share, such as `Left Ventricle` and `lv`."""
    entry = anatomy_of(name)
    return entry.name if entry else _plain(name)
