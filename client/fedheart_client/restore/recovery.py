"""`site recover`: making up for what a restore undid, so that the site may work again."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import JsonValue

from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.federation.site_records import RunFiles
from fedheart_client import ledger
from fedheart_client.audit import AuditLog, Event
from fedheart_client.home import SiteHome
from fedheart_client.opt_out import enforce, read_opt_outs
from fedheart_client.restore import finding
from fedheart_client.restore.finding import Loss
from fedheart_client.restore.head import Head, head_of, joined_sums
from fedheart_client.restore.keeping import standing
from fedheart_client.restore.withdrawals import withdraw_again
from fedheart_client.studies import Studies
from fedheart_client.work.records import working

_ENTER_AGAIN = "From your own records, enter each again with `fedheart site opt-out PATIENT`."


def describe_loss(home: SiteHome) -> list[str]:
    """What was lost, and what recovering does about each."""
    if (lost := _loss(home).head) is None:
        return [
            "This folder cannot read what the earlier one left at the server. If that folder "
            "still exists, join with it instead. Otherwise:",
            f"Opt-outs: {_ENTER_AGAIN}",
            "Withdrawals: withdraw again from those studies when they arrive. Keep approval "
            "manual until then.",
            "Privacy budget: lower policy.max_epsilon by what the earlier runs spent. The "
            "coordinator's reports give that.",
        ]
    return list(_differences(home.path, lost, head_of(home)))


def _require_opt_outs(home: SiteHome) -> None:
    """Refuse a list that is shorter than it was."""
    lost, now = _loss(home).head, read_opt_outs(home.path).count
    if lost and lost.opt_outs and now < lost.opt_outs:
        raise FedheartError(
            f"The opt-out list had {lost.opt_outs} on it, and has {now}. {_ENTER_AGAIN} Then "
            "recover. If the shorter list is right, give --fewer-opt-outs."
        )


def recover(home: SiteHome, *, fewer_opt_outs: bool = False) -> None:
    """Each step can be repeated, and the site stays held until the last."""
    site, loss = home.path, _loss(home)
    if not fewer_opt_outs:
        _require_opt_outs(home)
    if loss.head:
        withdraw_again(site, loss.head.withdrawn)
    with working(site):
        enforce(site)
        if loss.head:
            _join_again(site, loss.head.joined)
            ledger.charge_again(site, loss.head.spent)
        AuditLog(site).append(Event(kind="recovered", lost_hash=loss.hash))
        finding.clear(site)
    standing(home)


def _loss(home: SiteHome) -> Loss:
    if loss := finding.loss_of(home.path):
        return loss
    compared = standing(home).compared
    if loss := finding.loss_of(home.path):
        return loss
    if compared:
        raise FedheartError("There is nothing to recover: this folder holds all that was logged.")
    raise FedheartError(
        "The server must say what was lost, and does not answer. Run `fedheart site check`."
    )


def _differences(site: Path, lost: Head, now: Head) -> Iterator[str]:
    same = {name for name, digest in lost.digests.items() if now.digests.get(name) == digest}
    if "opt-outs" in same:
        yield "Opt-outs: the list is as it was."
    elif lost.opt_outs is None:
        yield f"Opt-outs: the list could not be read at the time. {_ENTER_AGAIN}"
    else:
        yield (
            f"Opt-outs: the list is not as it was. It had {lost.opt_outs} on it, and has "
            f"{now.opt_outs}. Compare it with your own records."
        )
    names = {record.id: f" {record.study.name!r}" for record in Studies(site).list()}
    for study in sorted(set(lost.withdrawn) - set(now.withdrawn)):
        yield f"Withdrawal: this site withdraws again from{names.get(study, '')} ({study[:12]})."
    for entry in ledger.lacking(site, lost.spent):
        yield f"Privacy budget: {entry.steps.count} steps are charged to {entry.dataset} again."
    if "groups" not in same:
        yield (
            f"Groups: metrics have left since the backup, on groups that {site / 'reported'} "
            "lacks. Copy that folder from the newer site if it survives. Otherwise the groups are "
            "made anew, and if the patients have changed, the difference between an old and a new "
            "metric may rest on fewer than policy.min_patients."
        )
    if "settings" not in same:
        yield "Settings: site.toml is not as it was. Check its policy."
    yield "Studies that you approved since the backup need approving again."


def _join_again(site: Path, lost: Mapping[str, Mapping[str, JsonValue]]) -> None:
    """A round whose sum the site has joined stays closed to another."""
    held = joined_sums(site)
    for run, joined in lost.items():
        if run not in held or _place(held[run]) < _place(joined):
            path = RunFiles(site, run).folder / "joined.json"
            write_atomically(path, json.dumps(joined), private=True)


def _place(joined: Mapping[str, JsonValue]) -> list[int]:
    return [int(str(joined.get(key, 0))) for key in ("restores", "stage", "round")]
