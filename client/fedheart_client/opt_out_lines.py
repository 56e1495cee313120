"""Whom a line of the opt-out list names, however it was typed or pasted.

In doubt a line names more patients and not fewer, and `opt_out_review` tells the operator whom.
A number always counts whole: `MRN 77` is not `MRN7702`.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from fedheart.data.cases.names import persons_in, words_of

Reading = tuple[str, ...]
"""An identifier's runs of digits and of letters, without leading zeros."""

_LONG = 4
"""Digits. A shorter number may as well be a row, a bed or an age."""
_LONGEST_SPAN = 6
LABELS = {"mrn", "id", "pid", "nhs", "no", "nr", "number", "pt", "pat", "patient", "record"}

_ENDINGS = r"nii|gz|dcm|dicom|ima|nrrd|nhdr|mha|mhd|png|jpe?g|tiff?|bmp|avi|mp4|zip|json|pdf|seg"
_FILE_ENDING = re.compile(
    rf"(?:[_ .-](?:labels?|gt|seg|masks?|result|000\d))*(?:\.(?:{_ENDINGS}))+$"
)
_DATE_OR_TIME = re.compile(
    r"(?<![\w./-])(?:(?:19|20)\d\d([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:19|20)\d\d"
    r"|\d\d?:\d\d(?::\d\d)?)(?![\w./-]\w)"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
_GROUPED_NUMBER = re.compile(r"(?<![\w.,])\d{1,3}(?:[.,']\d{3})+(?!\d)")
_INVISIBLE_LETTERS = dict.fromkeys([0x34F, 0x115F, 0x1160, 0x2800, *range(0xFE00, 0xFE10)])


def visible(text: str) -> str:
    """Without what cannot be seen, such as a zero-width space."""
    text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE_LETTERS)
    return "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf"))


def key_of(text: str) -> str:
    """Letter case, quotes and leading zeros never keep a patient in: spreadsheets change them."""
    text = visible(text).strip().strip("\"'").strip().casefold()
    return text.lstrip("0") or text


def cells_of(line: str) -> list[str]:
    """For a list that was saved from a spreadsheet."""
    return re.split(r"[,;\t]|\s#", line)


def reading_of(text: str) -> Reading:
    key = key_of(text)
    return tuple(map(_number, words_of(key))) or (key,)


@dataclass(frozen=True)
class Names:
    """What a line, or a patient's identifier, can be read as."""

    whole: frozenset[Reading]
    shorter: frozenset[Reading]
    """Parts, such as p7 in siteA_p7. Two that share only a part are two people."""

    def meets(self, other: "Names") -> bool:
        return not (
            self.whole.isdisjoint(other.whole)
            and self.whole.isdisjoint(other.shorter)
            and self.shorter.isdisjoint(other.whole)
        )


@lru_cache(maxsize=1 << 16)
def names_of_patient(patient: str) -> Names:
    whole, text = reading_of(patient), visible(patient)
    shorter = {*map(reading_of, persons_in(text)), *_unlabelled(whole), *_within(whole)}
    return Names(frozenset([whole]), frozenset(shorter))


@lru_cache(maxsize=1 << 16)
def names_in_line(line: str) -> Names:
    line = visible(line).casefold()
    whole, shorter = {reading_of(cell) for cell in (line, *cells_of(line))}, set[Reading]()
    whole |= {reading_of(re.sub(r"\D", "", found)) for found in _GROUPED_NUMBER.findall(line)}
    # A comment may well speak of someone else.
    for cell in cells_of(re.sub(r"\s#\s.*", "", line)):
        for text, leads in _spans(cell):
            text = _FILE_ENDING.sub("", re.sub(r"(?<=\d)\.0$", "", text))
            readings = {reading_of(text), reading_of("".join(text.split()))}
            (whole if leads or _is_long(reading_of(text)) else shorter).update(readings)
            shorter.update(map(reading_of, persons_in(text)))
            shorter.update(_unlabelled(reading_of(text)), _within(reading_of(text)))
    return Names(frozenset(whole - {("",)}), frozenset(shorter - {("",)}))


def _spans(cell: str) -> Iterator[tuple[str, bool]]:
    """The cell and its words in a row, with whether they begin it."""
    yield cell.strip(" \"'"), True
    pieces = re.split(r"[\s/\\|^:()\[\]<>=]+", _DATE_OR_TIME.sub(" ", cell))
    words = [word for piece in pieces if (word := piece.strip("\"'*#.-•“”\u2018\u2019"))]
    numbered = [word for word in words if re.search(r"\d", word)]
    for start in range(len(words)):
        for end in range(start + 1, min(start + _LONGEST_SPAN, len(words)) + 1):
            text = " ".join(words[start:end])
            # As in "1. MRN7701" and "MRN7701 bed 12".
            if not (text.isdecimal() and len(text) < _LONG and any(map(_outweighs, numbered))):
                yield text, start == 0


def _outweighs(word: str) -> bool:
    return not word.isdecimal() or len(word) >= _LONG


def _unlabelled(reading: Reading) -> Iterator[Reading]:
    """7702 for MRN 7702. A short number needs its label."""
    for start, word in enumerate(reading):
        if word not in LABELS:
            if start and _is_long(reading[start:]):
                yield reading[start:]
            return


def _within(reading: Reading) -> Iterator[Reading]:
    """MRN7701 for MRN7701_Smith, Smith_MRN7701 and MRN7701_20240105."""
    numbers = [place for place, word in enumerate(reading) if word.isdecimal()]
    if not numbers or not all(_COMPACT_DATE.fullmatch(reading[later]) for later in numbers[1:]):
        return
    if len(reading[place := numbers[0]]) >= _LONG:
        yield reading[: place + 1]
        yield reading[max(place - 1, 0) : place + 1]


def _is_long(reading: Reading) -> bool:
    return any(word.isdecimal() and len(word) >= _LONG for word in reading)


def _number(word: str) -> str:
    if not word.isdecimal():
        return word
    return "".join(str(unicodedata.decimal(digit)) for digit in word).lstrip("0") or "0"
