"""One request to many sites, and the wait for their replies: deadlines, quorum and retries."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from flwr.app import Message

from fedheart.core.errors import FedheartError
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Checked, Reply, Ticket, Trained
from fedheart.study.privacy_settings import MIN_SITES
from fedheart_server.rounds.site_manager import Arrival, SiteManager

log = logging.getLogger(__name__)

RECONNECT_WAIT_S = 60
ATTEMPTS = 3

# Asking again may help. After any other code, a site's part in the exchange is over.
_PASSING = {Code.SITE_ERROR, Code.OUT_OF_MEMORY, Code.DISK_FULL}
_OPEN_ENDED = {None, Code.OFFLINE, Code.AWAITING_APPROVAL, Code.NEEDS_MODEL, Code.TOO_SLOW}

Tick = Callable[[list[str]], None]


class NoExamples(FedheartError):
    """The sites answered, and none has enough to train the stage on."""


@dataclass
class Exchange:
    manager: SiteManager
    ticket: Ticket
    configure: Callable[[], Iterable[Message]]
    """Makes the request for each site in `roster.due`."""
    screen: Callable[[str, Reply, bytes], None] = lambda site, reply, payload: None
    """Raises a `Refusal` for a reply that must not be used."""
    review: Callable[[Iterable[str]], Iterable[str]] = lambda sites: ()
    """Of the sites that replied, those whose change is outsized beside the others."""
    needs_updates: bool = False
    among: Sequence[str] | None = None
    """Only these sites are asked, and the exchange closes with whatever they answer in time."""

    replies: dict[str, Message] = field(default_factory=dict)
    codes: dict[str, Code] = field(default_factory=dict)
    """Why a site has not contributed."""

    def __post_init__(self) -> None:
        self._start = time.monotonic()
        self._asked: dict[str, float] = {}
        self._lost: dict[str, float] = {}
        self._failures: Counter[str] = Counter()
        self._quorum_at: float | None = None
        self._settings = self.manager.settings
        for_changes = self.needs_updates or self.ticket.step == "check"
        secure = self.manager.study.privacy.secure_aggregation and for_changes
        self._fewest = MIN_SITES if secure else 1

    def run(self, tick: Tick) -> None:
        """Gather `replies`. `tick` hears often who is awaited, and may raise to end the wait."""
        self.manager.begin()
        while True:
            self._send()
            for arrival in self.manager.pull():
                self._receive(arrival)
            awaited = self._awaited()
            if not awaited and self._conclude():
                break
            tick(awaited or self._hopes() or ["more sites to enrol"])
            # The delay stays within 1% of the round, and a long wait costs next to no CPU.
            time.sleep(min(0.002 + (time.monotonic() - self._start) / 100, 0.5))
        for site in self._audience():
            link = self.manager.links[site]
            if site not in self.replies and site not in self.codes:
                self._note(site, Code.TOO_SLOW if link.open else link.code or Code.OFFLINE)
            link.expected = self.codes.get(site) not in (Code.OFFLINE, Code.TOO_SLOW)
        self.replies = dict(sorted(self.replies.items()))

    def _audience(self) -> Sequence[str]:
        if self.among is not None:
            return self.among
        return self.manager.members if self.ticket.step == "test" else self.manager.trainers

    def _send(self) -> None:
        ready, audience = self.manager.ready(), self._audience()
        self.manager.due = []
        for site in ready:
            if site not in self.manager.admitted:
                if self.ticket.step != "check" or self._to_ask(site):
                    self._asked.setdefault(site, time.monotonic())
                    self.manager.send_check(site)
            elif site in audience and self.ticket.step != "check" and self._to_ask(site):
                self._asked.setdefault(site, time.monotonic())
                self.manager.due.append(site)
        if self.manager.due:
            self.manager.push(self.ticket, self.configure())

    def _to_ask(self, site: str) -> bool:
        return site not in self.replies and self.codes.get(site) in _OPEN_ENDED

    def _hopes(self) -> list[str]:
        """The sites that may yet contribute."""
        return [
            site
            for site in self._audience()
            if self._to_ask(site)
            or (self.codes.get(site) in _PASSING and self._failures[site] < ATTEMPTS)
        ]

    def _receive(self, arrival: Arrival) -> None:
        site, reply, code = arrival.site, arrival.reply, arrival.code
        if isinstance(reply, Checked):
            self.codes.pop(site, None)
            self._asked.pop(site, None)
            if self.ticket.step == "check" and site in self._audience():
                self.replies[site] = arrival.message
            return
        if arrival.ticket != self.ticket and arrival.ticket.step != "check":
            log.info("Dropped what %s sent for an earlier round.", site)
            return
        if reply is not None:
            try:
                self.screen(site, reply, arrival.payload)
            except Refusal as refusal:
                code = refusal.code
            else:
                self.replies[site] = arrival.message
                self.codes.pop(site, None)
                self.manager.links[site].code = None
                if self.needs_updates and isinstance(reply, Trained) and not reply.effort:
                    self._note(site, Code.NO_EXAMPLES)
                else:
                    self.manager.links[site].logged = None
                return
        assert code is not None
        self._failures[site] += code in _PASSING
        if code is Code.OFFLINE:
            self._lost.setdefault(site, time.monotonic())
        self._note(site, code)

    def _note(self, site: str, code: Code) -> None:
        link = self.manager.links[site]
        if link.logged is not code or code in _PASSING:
            log.warning("%s %s (%s).", site, code.words, code)
        self.codes[site] = link.code = link.logged = code

    def counted(self) -> list[str]:
        return [site for site in self.replies if site not in self.codes]

    def reasons(self) -> list[str]:
        return [f"{site} {code.words}" for site, code in sorted(self.codes.items())]

    def quorum(self) -> int:
        """A site with nothing to give in a stage, or that withdrew, is not held against it."""
        if self.among is not None:
            return 0
        codes = [self.codes.get(s) or self.manager.links[s].code for s in self.manager.trainers]
        # Once a run has begun, spent budgets end its training, and must not cost it its model.
        begun = self.ticket.stage + self.ticket.round > 0
        spent = codes.count(Code.BUDGET_SPENT) * begun
        able = len(codes) - (codes.count(Code.NO_EXAMPLES) + spent) * self.needs_updates
        fewest = min(self._fewest, able) if spent else self._fewest
        if wanted := self._settings.quorum:
            return max(wanted - max(min(wanted, len(codes)) - able, 0), fewest)
        return max((able - codes.count(Code.WITHDRAWN)) // 2 + 1, fewest) if fewest else 0

    def _awaited(self) -> list[str]:
        """The sites that the exchange waits for even if it has its quorum."""
        now = time.monotonic()
        if self._quorum_at is None and len(self.counted()) >= self.quorum():
            self._quorum_at = now
        return [
            site for site in self._audience() if self._to_ask(site) and now < self._limit(site, now)
        ]

    def _limit(self, site: str, now: float) -> float:
        link, deadline_s = self.manager.links[site], self._settings.round_deadline_s
        checking = self.ticket.step == "check"
        # Rounds do not wait for a site that is behind. The first exchange and the last do.
        thorough = checking or self.ticket.step == "test"
        code = self.codes.get(site) or link.code
        if code is not Code.AWAITING_APPROVAL and site in self.manager.online:
            behind = (
                link.open.ticket != self.ticket if link.open else site not in self.manager.admitted
            )
            if behind and (not thorough or code not in _OPEN_ENDED):
                return 0
            return self._asked.get(site, self._start) + deadline_s
        if not (checking or (code is not Code.AWAITING_APPROVAL and link.expected)):
            return 0
        if self._quorum_at is None:
            return 0  # Without a quorum the exchange stays open anyway.
        patience_s = self._settings.join_wait_s if checking else min(RECONNECT_WAIT_S, deadline_s)
        return max(self._quorum_at, self._lost.get(site, 0)) + patience_s

    def _conclude(self) -> bool:
        """With no one awaited: close, or ask again, or give up if no quorum can come."""
        for site in self.review(self.counted()):
            del self.replies[site]
            self._note(site, Code.OUTSIZED)
        counted, quorum = len(self.counted()), self.quorum()
        if counted >= quorum:
            return True
        hopes = self._hopes()
        newcomers = not self._settings.sites and len(self.manager.trainers) < quorum
        if counted + len(hopes) < quorum and not (newcomers and not self.codes):
            reasons = "; ".join(self.reasons())
            codes = set(self.codes.values()) - {Code.WITHDRAWN}
            no_examples = counted < self._fewest and codes == {Code.NO_EXAMPLES}
            raise (NoExamples if no_examples else FedheartError)(
                f"The run needs {quorum} of its sites and cannot get them: {reasons}. Put that "
                "right and resume the run, or start one with other sites or a lower quorum."
            )
        for site in hopes:
            if self.codes.get(site) in _PASSING:
                del self.codes[site]
        return False
