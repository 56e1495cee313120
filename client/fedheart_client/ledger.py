"""The site's record of the privacy that its data sets have spent, over all studies."""

from pathlib import Path

from fedheart.core.config import Record
from fedheart.core.store import Stored, read_record, write_record
from fedheart.federation.privacy_accounting import Steps, epsilon_of, planned_steps
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.study.plan import Plan
from fedheart_client.policy import Policy


class Spending(Record):
    """Steps in a row of one run."""

    run: str
    study_id: str
    dataset: str
    folder: str
    steps: Steps


class _Book(Stored):
    entries: list[Spending]


class Ledger:
    """Of one data set. Its name or its folder may change, and what it spent stays spent."""

    def __init__(self, site: Path, dataset: str, folder: Path) -> None:
        self._path = site / "privacy-ledger.json"
        self._dataset, self._folder = dataset, str(folder.resolve())
        self._entries = read_record(_Book, self._path).entries if self._path.exists() else []

    def history(self, study_id: str | None = None) -> list[Steps]:
        return [
            entry.steps
            for entry in self._entries
            if (entry.dataset == self._dataset or entry.folder == self._folder)
            and study_id in (None, entry.study_id)
        ]

    def require_room(self, run: str, study_id: str, plan: Plan, count: int, policy: Policy) -> None:
        """Refuse `count` more steps that do not fit. A run begins only if all of it would."""
        assert plan.privacy is not None
        whole = planned_steps(plan)
        begun = any(entry.run == run for entry in self._entries)
        more = whole.model_copy(update={"count": count}) if begun else whole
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
        steps = planned_steps(plan).model_copy(update={"count": count})
        new = Spending(
            run=run, study_id=study_id, dataset=self._dataset, folder=self._folder, steps=steps
        )
        if self._entries and _kind(self._entries[-1]) == _kind(new):
            steps = steps.model_copy(update={"count": count + self._entries.pop().steps.count})
        self._entries.append(new.model_copy(update={"steps": steps}))
        write_record(self._path, _Book(entries=self._entries))


def _kind(entry: Spending) -> dict[str, object]:
    return entry.model_dump(exclude={"steps": {"count"}})
