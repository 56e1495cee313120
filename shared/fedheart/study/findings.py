"""What a task says of one exam. Results store it, and reports and review show it."""

from collections.abc import Sequence

from pydantic import Field

from fedheart.core.config import Record


class Measure(Record):
    key: str
    group: str
    name: str
    unit: str
    value: float | None
    interval: tuple[float, float] | None = None
    """Holds an expert's value for 90% of patients. Absent without a calibration."""
    headline: bool = False
    """Whether it belongs in a one-line summary of the exam."""


class Verdict(Record):
    """A grade or a class."""

    key: str
    name: str
    value: str
    reason: str
    probabilities: dict[str, float] | None = None
    missing: tuple[str, ...] = ()
    """The unknown inputs that could change it."""


class Landmark(Record):
    """A place in an exam. Frames are counted from 0, through all of its scans in order."""

    name: str
    frame: int
    slice: int


class Scene(Record):
    """Asks for the labels as surfaces: a 3D view in the case report, and STL files."""

    axes: tuple[Sequence[float], Sequence[float]] | None = None
    """The body's anterior and superior, as unit vectors along the scan's voxel axes."""
    omitted: tuple[str, ...] = ()
    """Structures that the patient cannot have, whose stray labels get no surface."""


class Findings(Record):
    measures: tuple[Measure, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    flags: tuple[str, ...] = ()
    """What a reader should check, in sentences."""
    key_frames: dict[str, dict[str, int]] = Field(default_factory=dict)
    curves_ml: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """For a structure, its volume in each frame."""
    landmarks: tuple[Landmark, ...] = ()
    """The pictures of the case report. Review opens on the first."""
    cautions: tuple[str, ...] = ()
    """What no result of this task can show. Every report says it."""
    methods: tuple[str, ...] = ()
    """The conventions behind the numbers, in sentences. Every output that has numbers says them."""
    withheld: tuple[str, ...] = ()
    """The keys of the verdicts that quality control took out."""
    titles: dict[str, str] = Field(default_factory=dict)
    """How the case report shows a class or grade, where its name will not do."""
    scene: Scene | None = None
