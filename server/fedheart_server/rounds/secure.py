"""Rounds in which the coordinator relays the steps of secure aggregation, and learns one mean."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from flwr.app import Message

from fedheart.core.errors import FedheartError
from fedheart.federation.deadlines import ATTEMPTS
from fedheart.federation.operations.secure_sum import Summed, SumRequest
from fedheart.federation.operations.train import Trained, TrainingStatistics
from fedheart.federation.protocol import codec
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Reply
from fedheart.federation.protocol.secure import (
    Advert,
    Adverts,
    Answer,
    Confirmations,
    Notes,
    Prompt,
    Receipts,
    Revealed,
    Signed,
)
from fedheart.federation.protocol.sizes import measure
from fedheart.federation.secure_aggregation.by_structure import OutputLayer
from fedheart.federation.secure_aggregation.ring import Ring
from fedheart.federation.secure_aggregation.summation import Circle, unmasked_mean
from fedheart.study.privacy_settings import MAX_SITES, MIN_SITES
from fedheart_server.rounds.aggregation import Update
from fedheart_server.rounds.checkpoints import State
from fedheart_server.rounds.exchange import Exchange, Tick
from fedheart_server.rounds.site_manager import SiteManager
from fedheart_server.rounds.strategy import CompressedStrategy

log = logging.getLogger(__name__)

A = TypeVar("A", bound=Answer)


def strategy_for(manager: SiteManager, state: State) -> CompressedStrategy:
    secure = manager.study.privacy.secure_aggregation
    return SecureStrategy(manager, state) if secure else CompressedStrategy(manager, state)


class Abandoned(Exception):
    """A round ends with no model update. The text says why."""


class SecureStrategy(CompressedStrategy):
    def __init__(self, manager: SiteManager, state: State) -> None:
        super().__init__(manager, state)
        self._adverts: dict[str, Advert] = {}
        self._mean: tuple[list[str], list[Update]] = [], []
        self._pooled_loss: float | None = None
        self._abandoned = 0

    def _screen_update(self, site: str, reply: Trained, payload: bytes) -> None:
        assert reply.effort is not None
        if payload or not reply.advert or reply.advert.patients != reply.effort.patients:
            raise Refusal(Code.MALFORMED)
        self._adverts[site] = reply.advert

    def review(self, sites: Iterable[str]) -> list[str]:
        """Each site checks its own model update."""
        return []

    def complete(self, exchange: Exchange, tick: Tick) -> None:
        self._mean = [], []
        adverts = {site: self._adverts[site] for site in exchange.counted() if self.trains}
        if not adverts:
            return
        try:
            self._mean = self._sum(exchange, adverts, tick)
            self._abandoned = 0
        except Abandoned as cause:
            reasons = "; ".join([str(cause), *exchange.reasons()])
            log.warning("Round %d is abandoned: %s.", self.progress.round + 1, reasons)
            self._abandoned += Code.BUDGET_SPENT not in exchange.codes.values()
            exchange.codes |= dict.fromkeys(exchange.counted(), Code.ABANDONED)
            last = self.progress.round + 1 == self.plan.stages[self.progress.stage].rounds
            if self._abandoned >= ATTEMPTS or (last and not self.progress.accepted):
                raise FedheartError(
                    f"Secure aggregation keeps failing: {reasons}. Put that right, and resume "
                    "the run or start a new one."
                ) from None

    def _updates(
        self, trainings: Mapping[str, TrainingStatistics], payloads: Mapping[str, bytes]
    ) -> tuple[list[str], list[Update]]:
        return self._mean

    def _loss(self, trainings: Iterable[TrainingStatistics]) -> float | None:
        return self._pooled_loss

    def _sum(
        self, first: Exchange, adverts: dict[str, Advert], tick: Tick
    ) -> tuple[list[str], list[Update]]:
        if not MIN_SITES <= len(adverts) <= MAX_SITES:
            raise Abandoned(f"{len(adverts)} sites trained, not {MIN_SITES} to {MAX_SITES}")
        part = self.progress.part
        steps = _Steps(first, adverts, part, tick)
        shared = steps.ask(Notes, lambda place: Adverts(adverts=tuple(adverts.values())))
        masked = steps.ask(
            Signed, lambda place: Notes(notes={n: told.notes[place] for n, told in shared.items()})
        )
        payloads, summed = steps.payloads, steps.sites
        if len(summed) < first.quorum():
            raise Abandoned(f"{len(summed)} updates arrived, and the quorum is {first.quorum()}")
        receipts = Receipts(signatures={n: told.signature for n, told in masked.items()})
        confirmed = steps.ask(Signed, lambda place: receipts)
        agreed = Confirmations(signatures={n: told.signature for n, told in confirmed.items()})
        revealed = steps.ask(Revealed, lambda place: agreed)
        for site in summed:  # Whoever left after its update arrived is in the sum all the same.
            first.codes.pop(site, None)
        if len({told.bounds for told in revealed.values()}) > 1:
            raise Abandoned("the sites disagree on the rounding step")
        mean = unmasked_mean(part, steps.circle, payloads, revealed)
        self._pooled_loss = mean.loss
        tensors = OutputLayer.of(self.plan).averaged(mean, [adverts[site] for site in summed])
        return summed, [self._checked(part, tensors)]

    def _checked(self, part: codec.Part, mean: Iterable[tuple[str, np.ndarray]]) -> Update:
        try:
            update = codec.encode(part, mean, 0, {})
            size = measure(part, update, self.settings)
        except (Refusal, codec.NotFinite):
            raise Abandoned(
                "the sum is unfit, and it cannot be known whose fault that is"
            ) from None
        if size.dwarfs(self.progress.usual or size, self.settings.max_change_ratio):
            raise Abandoned("the sum dwarfs the earlier ones")
        return Update(payload=update, size=size)


class _Steps:
    """The exchanges that follow a round's training, each with the sites that answered the last."""

    def __init__(
        self, first: Exchange, adverts: Mapping[str, Advert], part: codec.Part, tick: Tick
    ) -> None:
        self.circle = Circle(list(adverts.values()))
        self.sites = list(adverts)
        self.payloads: dict[int, bytes] = {}
        self._first, self._part, self._tick = first, part, tick
        self._places = {site: place for place, site in enumerate(adverts, 1)}
        self._expected = set(self.circle.adverts)
        """The sites that a site's notes, or its shares, must be about."""
        self._require_enough()

    def ask(self, kind: type[A], prompt_for: Callable[[int], Prompt]) -> dict[int, A]:
        """The answers, by place."""
        manager, payloads = self._first.manager, {}
        answers: dict[int, A] = {}
        prompts = {site: prompt_for(self._places[site]) for site in self.sites}
        step = prompts[self.sites[0]].step
        ticket = self._first.ticket.model_copy(update={"step": step})

        def configure() -> Iterator[Message]:
            for site in manager.due:
                request = SumRequest(ticket=ticket, study=manager.study, prompt=prompts[site])
                yield manager.message(site, request)

        def screen(site: str, reply: Reply, payload: bytes) -> None:
            answer = reply.answer if isinstance(reply, Summed) else None
            if not (isinstance(answer, kind) and self._fits(step, answer, payload)):
                raise Refusal(Code.MALFORMED)
            answers[self._places[site]], payloads[self._places[site]] = answer, payload

        exchange = Exchange(manager, ticket, configure=configure, screen=screen, chosen=self.sites)
        exchange.run(self._tick)
        self._first.codes |= {s: code for s, code in exchange.codes.items() if s in self.sites}
        self.sites, self.payloads = list(exchange.replies), payloads
        if step == "share":
            self._expected = set(answers)
        self._require_enough()
        return dict(sorted(answers.items()))

    def _fits(self, step: str, answer: Answer, payload: bytes) -> bool:
        part = self._part
        if len(payload) != (Ring(part).bytes.size if step == "mask" else 0):
            return False
        if isinstance(answer, Revealed):
            tensors = len(part.parameters) + len(part.buffers)
            return answer.shares.keys() == self._expected and len(answer.bounds) == tensors
        return not isinstance(answer, Notes) or answer.notes.keys() == self._expected

    def _require_enough(self) -> None:
        if len(self.sites) < self.circle.threshold:
            raise Abandoned(f"it needs {self.circle.threshold} sites, and has {len(self.sites)}")
