"""The finding that a site's folder is older than its head at the server, and what follows."""

from pathlib import Path

from fedheart.core.config import Record
from fedheart.core.store import Stored, read_record, write_record
from fedheart_client import ledger
from fedheart_client.audit import AuditLog
from fedheart_client.restore.head import Head

_NAME = "restored.json"


class Standing(Record):
    held: str | None
    """Why the site sends nothing, and the remedy."""
    compared: bool
    """Whether the server answered."""

    @property
    def unsent(self) -> str | None:
        if self.compared or self.held:
            return None
        return (
            "The server did not answer. Until this site next connects, restoring a backup would "
            "undo this unnoticed."
        )


class Loss(Stored):
    """It is kept, so that the server cannot take back what it has said."""

    head: Head | None
    """None if an earlier folder of this site sealed it."""
    hash: str

    def stands(self, site: Path) -> bool:
        """Not once the operator has recovered the site, or has put back a newer copy."""
        unspent = self.head is not None and ledger.lacking(site, self.head.spent)
        return bool(unspent) or not AuditLog(site).accounts_for(self.hash)

    def explain(self, site: Path) -> str:
        log = AuditLog(site)
        if self.head is None:
            cause = (
                "An earlier folder of this site had opt-outs, withdrawals or spent privacy "
                "budget, of which this one knows nothing."
            )
        elif log.accounts_for(self.hash):
            cause = f"{site / ledger.LEDGER_NAME} lacks privacy budget that this site has spent."
        else:
            own = log.tip()[0]
            here = f"ends at entry {own}" if own < self.head.number else "has another in its place"
            cause = (
                "This site's folder is behind, as after a restore from a backup, or a copy of it "
                f"is in use. The server holds entry {self.head.number} of its audit log, and the "
                f"log here {here}. Opt-outs, withdrawals and spent privacy budget may be lost."
            )
        return f"{cause} The site sends nothing until you run `fedheart site recover`."


def loss_of(site: Path) -> Loss | None:
    """Which holds the site now."""
    try:
        loss = read_record(Loss, site / _NAME)
    except FileNotFoundError:
        return None
    return loss if loss.stands(site) else None


def note(site: Path, loss: Loss) -> None:
    """Hold the site if `loss` stands. Of two, the later head counts."""
    if loss.stands(site) and ((known := loss_of(site)) is None or _number(known) < _number(loss)):
        write_record(site / _NAME, loss)


def clear(site: Path) -> None:
    (site / _NAME).unlink(missing_ok=True)


def held(site: Path) -> str | None:
    """Why the site may send nothing."""
    return loss.explain(site) if (loss := loss_of(site)) else None


def _number(loss: Loss) -> int:
    return loss.head.number if loss.head else 0
