"""Every request and every reply. A field that is not declared here cannot travel."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeInt, StringConstraints

from fedheart.core.config import Record
from fedheart.core.metric_sums import MetricSums
from fedheart.federation.protocol.codes import Code
from fedheart.federation.protocol.secure import Advert, Answer, Prompt
from fedheart.study.federation_settings import Sha256
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.plan import Plan
from fedheart.study.study import Study

RunId = Annotated[str, StringConstraints(pattern=r"^[0-9]{8}-[0-9]{6}-[0-9a-f]{6}$")]
Count = Annotated[int, Field(ge=1, le=10**7)]
Seconds = Annotated[float, Field(ge=0, le=1e8)]

# Far beyond any clinical figure, and small enough that pooling cannot overflow.
MAX_SUM = 1e30


class Ticket(Record):
    """Which exchange a message belongs to. A reply repeats the ticket of its request."""

    run: RunId
    step: Literal[
        "check", "train", "share", "mask", "confirm", "unmask", "calibrate", "alone", "test"
    ]
    stage: NonNegativeInt = 0
    round: NonNegativeInt = 0
    """Rounds of this stage that are done. After the last, sites validate and do not train."""


class ModelRef(Record):
    """The global model that a request is about, and what its payload does to supply it."""

    digest: Sha256
    payload: Literal["nothing", "change", "whole"] = "nothing"
    base: Sha256 | None = None
    """The model to which a change applies."""


class CheckRequest(Record):
    kind: Literal["check"] = "check"
    ticket: Ticket
    study: Study


class TrainRequest(Record):
    kind: Literal["train"] = "train"
    ticket: Ticket
    study: Study
    plan: Plan
    model: ModelRef
    keep: Sha256 | None
    """The best model so far. A site that keeps it need not download it at the end."""
    accepted: NonNegativeInt | None
    """The last round of this stage in which this site's change was used."""
    seed: int = Field(ge=0, lt=2**63)


class EvaluateRequest(Record):
    kind: Literal["evaluate"] = "evaluate"
    ticket: Ticket
    study: Study
    plan: Plan
    model: ModelRef
    calibration: dict[str, float] = Field(default_factory=dict)
    provenance: dict[str, JsonValue] = Field(default_factory=dict)
    """For the copy of the model that the site keeps."""


class SumRequest(Record):
    """A step of secure aggregation, for the round that the site has just trained."""

    kind: Literal["sum"] = "sum"
    ticket: Ticket
    study: Study
    prompt: Prompt


class Checked(Record):
    kind: Literal["checked"] = "checked"
    ticket: Ticket
    fingerprint: Fingerprint


class TrainingStatistics(Record):
    """What lies behind a change."""

    patients: Count
    steps: Count
    loss: Annotated[float, Field(ge=-MAX_SUM, le=MAX_SUM)] | None


class Trained(Record):
    """Its payload is the change, if there is an `effort` and no `advert`."""

    kind: Literal["trained"] = "trained"
    ticket: Ticket
    effort: TrainingStatistics | None
    figures: MetricSums
    """Of the global model as it arrived, on validation patients."""
    seconds: Seconds
    advert: Advert | None = None
    """Under secure aggregation, in place of the change."""
    epsilon_spent: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """Under differential privacy: by all runs of the study at this site."""


class Summed(Record):
    """In the step `mask`, its payload is the masked change."""

    kind: Literal["summed"] = "summed"
    ticket: Ticket
    answer: Answer


class Evaluated(Record):
    kind: Literal["evaluated"] = "evaluated"
    ticket: Ticket
    figures: MetricSums
    rounds_left: Annotated[int, Field(ge=0, le=10**7)] = 0
    """Of training alone, which a site does a piece at a time."""


class Declined(Record):
    kind: Literal["declined"] = "declined"
    ticket: Ticket | None
    """Absent if the request could not be read."""
    code: Code


Request = Annotated[
    CheckRequest | TrainRequest | SumRequest | EvaluateRequest, Field(discriminator="kind")
]
Reply = Annotated[Checked | Trained | Summed | Evaluated | Declined, Field(discriminator="kind")]


def is_declared(figures: MetricSums, names: Collection[str]) -> bool:
    """Whether every figure is one of the study's own, with a size that can be pooled."""
    return all(
        name in names and m.n <= 10**7 and abs(m.sum) <= MAX_SUM and m.sum_sq <= MAX_SUM**2
        for name, m in figures.items()
    )
