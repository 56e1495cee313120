"""The names that structures go by, and their codes in DICOM."""

import re
from typing import NamedTuple


class Anatomy(NamedTuple):
    name: str
    snomed: str
    meaning: str
    synonyms: tuple[str, ...] = ()


def _chamber(short: str, long: str, *others: str) -> tuple[str, ...]:
    parts = (f"{name} {part}" for name in (short, long) for part in ("cavity", "blood pool"))
    return (*parts, f"{short}c", f"{short}bp", f"{long} of heart", *others)


_LV = _chamber("lv", "left ventricle", "left ventricular cavity", "heart ventricle left")
_RV = _chamber("rv", "right ventricle", "right ventricular cavity", "heart ventricle right")
_MYO = (
    "lv myo",
    "lv myocardium",
    "lvm",
    "myocardium",
    "left ventricular myocardium",
    "heart myocardium",
)
ANATOMY = (
    Anatomy("lv", "87878005", "Left ventricle", _LV),
    Anatomy("rv", "53085002", "Right ventricle", _RV),
    Anatomy("myo", "49848007", "Left ventricle myocardium", _MYO),
    Anatomy("la", "82471001", "Left atrium", ("heart atrium left",)),
    Anatomy("ra", "73829009", "Right atrium", ("heart atrium right",)),
    Anatomy("heart", "80891009", "Heart"),
    Anatomy("thorax", "816094009", "Chest"),
    Anatomy("aorta", "15825003", "Aorta", ("ao",)),
    Anatomy("svc", "48345005", "Superior vena cava"),
    Anatomy("trachea", "44567001", "Trachea"),
    Anatomy("descending_aorta", "281130003", "Descending aorta", ("dao",)),
    Anatomy("pulmonary_artery", "81040000", "Pulmonary artery", ("pa",)),
    Anatomy("spine", "421060004", "Spine"),
    Anatomy(
        "interventricular_septum",
        "589001",
        "Interventricular septum",
        ("ivs", "ventricular septum"),
    ),
    Anatomy("interatrial_septum", "58095006", "Interatrial septum", ("ias", "atrial septum")),
    Anatomy("mitral_valve", "91134007", "Mitral valve", ("mv",)),
    Anatomy("tricuspid_valve", "46030003", "Tricuspid valve", ("tv",)),
    Anatomy("vessels", "59820001", "Blood vessel", ("vessel",)),
)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


_BY_NAME = {
    _plain(name): entry
    for entry in ANATOMY
    for name in (entry.name, entry.meaning, *entry.synonyms)
}


def anatomy_of(name: str) -> Anatomy | None:
    return _BY_NAME.get(_plain(name))


def identity(name: str) -> str:
    """What two names of one structure share, such as `Left Ventricle` and `lv`."""
    entry = anatomy_of(name)
    return entry.name if entry else _plain(name)
