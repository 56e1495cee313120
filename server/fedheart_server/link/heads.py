"""Each site's latest log head, which the server keeps and cannot read."""

import hashlib
import logging
import threading
from pathlib import Path

from fedheart.core.store import Damaged, Stored, read_record, write_record
from fedheart.federation.transport.sealed import Deposit, SealedHead

log = logging.getLogger(__name__)


class _Kept(Stored):
    head: SealedHead


class Heads:
    """By the site's name, so that a head outlasts a new key. Safe to call from any thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._heads: dict[str, SealedHead | None] = {}
        self._unwritten: set[str] = set()

    def exchange(self, site: str, deposit: Deposit) -> SealedHead | None:
        """Take the site's head if it has seen the one that this replaces. Return the latest."""
        with self._lock:
            if site not in self._heads:
                self._heads[site] = self._read(site)
            before = self._heads[site]
            if deposit.head and (before is None or before.sha256 == deposit.replaces):
                self._heads[site] = deposit.head
            head = self._heads[site]
            if head and (head != before or site in self._unwritten):
                self._write(site, head)
            return head

    def _read(self, site: str) -> SealedHead | None:
        try:
            return read_record(_Kept, self._path(site)).head
        except FileNotFoundError:
            return None
        except Damaged:
            log.warning("The log head of %s was damaged. The site's own takes its place.", site)
            return None

    def _write(self, site: str, head: SealedHead) -> None:
        """A full disk must not look to the site like a fault of the link."""
        try:
            write_record(self._path(site), _Kept(head=head))
            self._unwritten.discard(site)
        except OSError as error:
            if site not in self._unwritten:
                log.warning("Cannot write the log head of %s: %s.", site, error.strerror)
            self._unwritten.add(site)

    def _path(self, site: str) -> Path:
        return self._folder / f"{hashlib.sha256(site.encode()).hexdigest()[:16]}.json"
