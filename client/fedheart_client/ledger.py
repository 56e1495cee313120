"""The site's record of the privacy that its data sets have spent, over all studies."""

from pathlib import Path

from fedheart.config import Record
from fedheart.plan import Plan
from fedheart.privacy.accounting import Steps, epsilon_of, planned_steps
from fedheart.protocol.codes import Code, Refusal
from fedheart.protocol.store import Stored, read_record, write_record
from fedheart_client.policy import Policy


class Spending(Record):
    """One run's steps."""

    study_id: str
    dataset: str
    folder: str
    steps: Steps


class _Book(Stored):
    runs: dict[str, Spending]


class Ledger:
    """Of one data set. Its name or its folder may change, and what it spent stays spent."""

    def __init__(self, site: Path, dataset: str, folder: Path) -> None:
        self._path = site / "privacy-ledger.json"
        self._dataset, self._folder = dataset, str(folder.resolve())
        self._runs = read_record(_Book, self._path).runs if self._path.exists() else {}

    def history(self, study_id: str | None = None) -> list[Steps]:
        return [
            entry.steps
            for entry in self._runs.values()
            if (entry.dataset == self._dataset or entry.folder == self._folder)
            and study_id in (None, entry.study_id)
        ]

    def require_room(self, run: str, study_id: str, plan: Plan, count: int, policy: Policy) -> None:
        """Refuse `count` more steps that do not fit. A run begins only if all of it would."""
        assert plan.privacy is not None
        whole = planned_steps(plan)
        more = whole.model_copy(update={"count": count}) if run in self._runs else whole
        for name, limit, delta, history in (
            (
                "the study's epsilon",
                plan.privacy.epsilon,
                plan.privacy.delta,
                self.history(study_id),
            ),
            ("policy.max_epsilon", policy.max_epsilon, policy.delta, self.history()),
        ):
            if limit is not None and (needed := epsilon_of([*history, more], delta)) > limit:
                raise Refusal(
                    Code.BUDGET_SPENT,
                    f"Data set {self._dataset} has spent ε = {epsilon_of(history, delta):.2f}, and "
                    f"{more.count} more steps would make it {needed:.2f}, over {name} ({limit:g}).",
                )

    def charge(self, run: str, study_id: str, plan: Plan, count: int) -> None:
        """Return only once the steps are on disk."""
        count += self._runs[run].steps.count if run in self._runs else 0
        self._runs[run] = Spending(
            study_id=study_id,
            dataset=self._dataset,
            folder=self._folder,
            steps=planned_steps(plan).model_copy(update={"count": count}),
        )
        write_record(self._path, _Book(runs=self._runs))
