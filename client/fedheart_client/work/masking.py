"""A site's side of secure aggregation, with what it must remember between the steps."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedheart.core.store import Damaged, Stored, read_record, write_record
from fedheart.core.weights import Layout
from fedheart.federation.operations.secure_sum import Summed, SumRequest
from fedheart.federation.operations.train import TrainingStatistics, TrainRequest
from fedheart.federation.protocol import codec
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Ticket
from fedheart.federation.protocol.secure import Advert, Adverts, Answer, Notes, Receipts
from fedheart.federation.secure_aggregation import keys
from fedheart.federation.secure_aggregation.by_structure import OutputLayer, unlabelled
from fedheart.federation.secure_aggregation.participant import Participant
from fedheart.federation.secure_aggregation.summation import Circle
from fedheart.federation.site_records import RunFiles
from fedheart_client.identity import signing_key
from fedheart_client.policy import Policy
from fedheart_client.work.saved_state import Replies


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """What a site brings to a round's sum."""

    layout: Layout
    update: bytes
    statistics: TrainingStatistics
    annotated: Collection[str]
    restores: int
    """How often the run had gone back when the update was made."""
    repeatable: bool
    """In a simulation the update follows from the study's seed, and so must its rounding."""


class _Round(Stored):
    """It is erased with the update, as by an opt-out. The site has then dropped out."""

    ticket: Ticket
    layout: Layout
    change_sha256: str
    participant: Participant
    restores: int = 0
    repeatable: bool = False


class _Joined(Stored):
    """The last sum that the site joined. It is never erased."""

    stage: int
    round: int
    session: str
    restores: int = 0

    @property
    def place(self) -> tuple[int, int, int]:
        return self.restores, self.stage, self.round


class Masking:
    def __init__(self, site: Path, files: RunFiles, replies: Replies) -> None:
        self._site, self._replies = site, replies
        self._path, self._joined = files.work / "masking.json", files.folder / "joined.json"

    def advertise(self, request: TrainRequest, own: Contribution, policy: Policy) -> Advert:
        """New secrets for a new update, and the old ones for a repeated request."""
        ticket, sha256 = request.ticket, hashlib.sha256(own.update).hexdigest()
        agreed = request.model_dump_json(include={"ticket", "study", "plan"})
        context = keys.digest("context", agreed, request.model.digest)
        held = self._held(ticket)
        if (
            not held
            or own.repeatable
            or (held.change_sha256, held.restores) != (sha256, own.restores)
            or (held.participant.context, held.participant.fewest) != (context, policy.min_sites)
        ):
            participant = Participant.of(
                context,
                codec.decode(codec.Part.of(own.layout), own.update),
                own.statistics.patients,
                policy.min_sites,
                loss=own.statistics.loss,
                output_layer=OutputLayer.of(request.plan),
                unlabelled=unlabelled(request.plan, own.annotated),
            )
            if own.repeatable:
                participant.dice_seed = keys.digest("dice", request.seed)
            held = _Round(
                ticket=ticket,
                layout=own.layout,
                change_sha256=sha256,
                participant=participant,
                restores=own.restores,
                repeatable=own.repeatable,
            )
            write_record(self._path, held, durable=False)  # If it is lost, the site drops out.
        return held.participant.advert(signing_key(self._site))

    def answer(self, request: SumRequest) -> tuple[Summed, bytes]:
        prompt, signer = request.prompt, signing_key(self._site)
        held = self._held(request.ticket.model_copy(update={"step": "train"}))
        if held is None or request.ticket.step != prompt.step:
            raise Refusal(Code.ROUND_USED)
        participant, payload = held.participant, b""
        before = participant.model_copy()
        answer: Answer
        if isinstance(prompt, Adverts):
            answer = participant.share(prompt, signer)
            if not held.repeatable:  # Any other run would make that same update again.
                self._join(held, Circle(prompt.adverts).session)
        elif isinstance(prompt, Notes):
            update = self._replies.update(held.ticket)
            if hashlib.sha256(update).hexdigest() != held.change_sha256:
                raise Refusal(Code.ROUND_USED)
            part = codec.Part.of(held.layout)
            answer, payload = participant.mask(prompt, signer, part, codec.decode(part, update))
        elif isinstance(prompt, Receipts):
            answer = participant.confirm(prompt, signer)
        else:
            answer = participant.unmask(prompt)
        if participant != before:
            # To forget a mask or a signature could allow a second. `_join` guards the shares.
            binding = not (held.repeatable or isinstance(prompt, Adverts))
            write_record(self._path, held, durable=binding)
        return Summed(ticket=request.ticket, answer=answer), payload

    def in_sum(self, ticket: Ticket, receipts: Receipts) -> tuple[Layout, list[str]]:
        """What the round trains, and the identities of the sites that `receipts` name."""
        held = self._held(ticket.model_copy(update={"step": "train"}))
        if held is None or held.participant.adverts is None:
            raise Refusal(Code.ROUND_USED)
        adverts = Circle(held.participant.adverts.adverts).adverts
        return held.layout, [a.identity for n, a in adverts.items() if n in receipts.signatures]

    def _held(self, ticket: Ticket) -> _Round | None:
        with suppress(FileNotFoundError, Damaged):
            held = read_record(_Round, self._path)
            return held if held.ticket == ticket else None
        return None

    def _join(self, held: _Round, session: str) -> None:
        """One sum for each round: two could be subtracted. A restored run has new updates."""
        stage, number = held.ticket.stage, held.ticket.round
        now = _Joined(stage=stage, round=number, session=session, restores=held.restores)
        last = read_record(_Joined, self._joined) if self._joined.exists() else None
        if last == now:
            return
        if last and last.place >= now.place:
            raise Refusal(Code.ROUND_USED)
        write_record(self._joined, now)
