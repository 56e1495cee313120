"""The `[federation]` table of a study: who takes part, and how their changes are combined."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from fedheart.core.config import Settings

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
DatasetName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$")]
SiteName = Annotated[str, StringConstraints(min_length=1, max_length=100)]


class FederationSettings(Settings):
    sites: tuple[SiteName, ...] = ()
    """The sites that take part. Empty means every enrolled site."""

    evaluate_only: tuple[SiteName, ...] = ()
    """Sites that score the final model and never train it."""

    dataset: DatasetName | None = None
    """The name of the data set to use at each site. Needed where a site offers several."""

    quorum: int | None = Field(None, ge=1)
    """The fewest changes with which a round may close. The default is over half of the sites."""

    round_deadline_s: float = Field(1800, gt=0, le=7 * 86400)
    """How long a round waits for a connected site, once it has its quorum."""

    join_wait_s: float = Field(600, ge=0, le=30 * 86400)
    """How long the start waits for the remaining sites, once a quorum has approved."""

    rule: Literal["fedavg", "fedprox", "fedavgm", "median", "trimmed-mean"] = "fedavgm"
    """How the sites' changes become one."""

    proximal_mu: float = Field(0.01, ge=0)
    """`fedprox`: the pull towards the global model. 0 gives `fedavg`."""

    server_momentum: float = Field(0.6, ge=0, lt=1)
    """`fedavgm`: Nesterov momentum on the global change. 0 gives `fedavg`."""

    server_learning_rate: float = Field(1.0, gt=0, le=10)
    """`fedavgm`: the factor on each global change."""

    trim_fraction: float = Field(0.2, gt=0, lt=0.5)
    """`trimmed-mean`: the share of sites dropped at each end, for each weight."""

    max_change_rms: float = Field(10.0, gt=0)
    """A change in the parameters with a larger root mean square is refused."""

    max_change_ratio: float = Field(20, gt=1)
    """So is one that is this many times larger than is usual in the run."""

    quantisation_step: float = Field(1.25, ge=0, le=3)
    """The rounding step of changes, in units of each tensor's RMS. 0 sends float32."""

    initial_model: Sha256 | None = None
    """The SHA-256 of the model file from which training starts, in place of random weights."""

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if len(set(self.sites)) < len(self.sites):
            raise ValueError("sites names a site twice")
        trainers = set(self.sites) - set(self.evaluate_only)
        if self.sites and not trainers:
            raise ValueError("every site is evaluate_only, so none would train")
        if self.sites and self.quorum and self.quorum > len(trainers):
            raise ValueError(
                f"quorum is {self.quorum}, but only {len(trainers)} sites train: lower it"
            )
        return self
