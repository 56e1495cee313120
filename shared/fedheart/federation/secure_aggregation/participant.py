"""A site's part in one secure sum: Bonawitz et al. (2017), against an active coordinator.

Each step is taken for one prompt. The same prompt again gets the same answer, and any other is
refused, so a mask never covers two different things and no share serves two groups.
"""

import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ConfigDict, Field

from fedheart.core.config import Record
from fedheart.federation.protocol.codec import Part
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.secure import (
    Advert,
    Adverts,
    Confirmations,
    Notes,
    Receipts,
    Revealed,
    Signed,
)
from fedheart.federation.secure_aggregation import keys, ring
from fedheart.federation.secure_aggregation.by_structure import OutputLayer
from fedheart.federation.secure_aggregation.summation import Circle

Update = Iterable[tuple[str, np.ndarray]]
_SHARES_BYTES = 2 * keys.SEED_BYTES


def _seed() -> str:
    return secrets.token_hex(keys.SEED_BYTES)


def identity_of(signer: Ed25519PrivateKey) -> str:
    return signer.public_key().public_bytes_raw().hex()


class Participant(Record):
    """Its fields are secret, and are all that must outlive a crash."""

    model_config = ConfigDict(frozen=False)

    context: str
    """A hash of the run, round, study, plan and model, on which all sites must agree."""
    patients: int
    fewest: int
    peaks: list[int]
    loss: float | None = None
    output_layer: OutputLayer | None = None
    unlabelled: tuple[int, ...] = ()
    channel_seed: str = Field(default_factory=_seed)
    pair_seed: str = Field(default_factory=_seed)
    own_seed: str = Field(default_factory=_seed)
    dice_seed: str = Field(default_factory=_seed)
    """Never shared. All chance that reaches the sum is from it, so a repeat has the same bytes."""

    place: int = 0
    adverts: Adverts | None = None
    sent: Notes | None = None
    received: Notes | None = None
    survivors: list[int] | None = None

    @classmethod
    def of(cls, context: str, update: Update, patients: int, fewest: int, **more: Any) -> Self:
        peaks = ring.peaks(update, patients)
        return cls(context=context, patients=patients, fewest=fewest, peaks=peaks, **more)

    def advert(self, signer: Ed25519PrivateKey) -> Advert:
        unsigned = Advert(
            identity=identity_of(signer),
            channel_key=keys.public_key(bytes.fromhex(self.channel_seed)),
            mask_key=keys.public_key(bytes.fromhex(self.pair_seed)),
            patients=self.patients,
            fewest=self.fewest,
            unlabelled=self.unlabelled,
            signature="00" * 64,
        )
        return unsigned.model_copy(update={"signature": signer.sign(self._claim(unsigned)).hex()})

    def share(self, prompt: Adverts, signer: Ed25519PrivateKey) -> Notes:
        """For each site, a sealed note: its shares of this site's seeds, and this site's peaks."""
        if self.sent is not None:
            _once(self.adverts, prompt)
            return self.sent
        adverts, own = prompt.adverts, self.advert(signer)
        _require(own in adverts, "left this site out of its own round")
        public = [key for a in adverts for key in (a.identity, a.channel_key, a.mask_key)]
        _require(len(set(public)) == len(public), "named a site or a key twice")
        _require(
            all(keys.has_signed(a.identity, a.signature, self._claim(a)) for a in adverts),
            "passed on keys that were not signed for this round and this model",
        )
        circle = Circle(adverts)
        _require(len(adverts) >= circle.threshold, "named too few sites")
        self.adverts, self.place = prompt, adverts.index(own) + 1
        own_shares, pair_shares = (
            dict(Shamir.split(circle.threshold, len(adverts), bytes.fromhex(seed), ssss=False))
            for seed in (self.own_seed, self.pair_seed)
        )
        peaks = np.array(self.peaks, np.int8).tobytes()
        self.sent = Notes(
            notes={
                n: keys.seal(
                    self._channel(circle, self.place, n), own_shares[n] + pair_shares[n] + peaks
                )
                for n in circle.adverts
            }
        )
        return self.sent

    def mask(
        self, prompt: Notes, signer: Ed25519PrivateKey, part: Part, update: Update
    ) -> tuple[Signed, bytes]:
        """The masked update, and a receipt that names the sites whose masks are on it."""
        circle = self._circle(self.adverts)
        _once(self.received, prompt)
        notes = self._open(circle, prompt)
        self.received = prompt
        own_seed, pair_seed = bytes.fromhex(self.own_seed), bytes.fromhex(self.pair_seed)
        dice = np.random.default_rng(list(keys.derive(bytes.fromhex(self.dice_seed), "rounding")))
        if self.output_layer:
            sites = [circle.adverts[place] for place in notes]
            update = self.output_layer.covered(update, circle.adverts[self.place], sites, dice)
        vector = ring.Ring(part)
        steps = vector.steps(_bounds(notes), len(notes))
        vector.write(update, self.patients, steps, dice)
        vector.write_loss(self.loss, self.patients, dice)
        vector.add_own_mask(own_seed, circle.session)
        for peer in notes.keys() - {self.place}:
            key = circle.adverts[peer].mask_key
            vector.add_pair_mask(pair_seed, self.place, key, peer, circle.session)
        receipt = signer.sign(self._receipt(circle))
        return Signed(signature=receipt.hex()), vector.bytes.tobytes()

    def confirm(self, prompt: Receipts, signer: Ed25519PrivateKey) -> Signed:
        """Sign the one set of sites whose sum this site will help to unmask."""
        circle = self._circle(self.received)
        survivors = sorted(prompt.signatures)
        _once(self.survivors, survivors)
        assert self.received is not None
        _require(self.place in survivors, "left this site out of the sum")
        _check(circle, prompt.signatures, self.received.notes, self._receipt(circle))
        self.survivors = survivors
        return Signed(signature=signer.sign(self._confirmation(circle)).hex())

    def unmask(self, prompt: Confirmations) -> Revealed:
        """For each site one of its two shares, and never both."""
        circle = self._circle(self.survivors)
        assert self.received is not None and self.survivors is not None
        _check(circle, prompt.signatures, self.survivors, self._confirmation(circle))
        notes = self._open(circle, self.received)
        starts = {place: 0 if place in self.survivors else keys.SEED_BYTES for place in notes}
        shares = {n: notes[n][start : start + keys.SEED_BYTES].hex() for n, start in starts.items()}
        return Revealed(shares=shares, bounds=_bounds(notes))

    def _circle(self, earlier_step: object) -> Circle:
        _require(earlier_step is not None, "skipped a step")
        assert self.adverts is not None
        return Circle(self.adverts.adverts)

    def _claim(self, advert: Advert) -> bytes:
        return keys.statement("advert", self.context, advert.model_dump(exclude={"signature"}))

    def _receipt(self, circle: Circle) -> bytes:
        assert self.received is not None
        return keys.statement("receipt", circle.session, sorted(self.received.notes))

    def _confirmation(self, circle: Circle) -> bytes:
        return keys.statement("confirmation", self._receipt(circle).decode(), self.survivors)

    def _channel(self, circle: Circle, sender: int, recipient: int) -> bytes:
        peer = circle.adverts[sender if recipient == self.place else recipient]
        secret = keys.agree(bytes.fromhex(self.channel_seed), peer.channel_key)
        return keys.derive(secret, "note", circle.session, sender, recipient)

    def _open(self, circle: Circle, prompt: Notes) -> dict[int, bytes]:
        senders = sorted(prompt.notes)
        _require(self.place in senders, "left this site out of its own round")
        _require_enough(circle, senders, circle.adverts)
        try:
            notes = {
                n: keys.unseal(self._channel(circle, n, self.place), prompt.notes[n])
                for n in senders
            }
        except (InvalidTag, ValueError):
            notes = {}
        sizes = {len(note) for note in notes.values()}
        _require(sizes == {_SHARES_BYTES + len(self.peaks)}, "passed on a note that is not genuine")
        return notes


def _bounds(notes: Mapping[int, bytes]) -> tuple[int, ...]:
    return ring.bounds(np.frombuffer(n[_SHARES_BYTES:], np.int8).tolist() for n in notes.values())


def _check(
    circle: Circle, signatures: Mapping[int, str], among: Collection[int], message: bytes
) -> None:
    _require_enough(circle, signatures, among)
    _require(
        all(keys.has_signed(circle.adverts[n].identity, s, message) for n, s in signatures.items()),
        "told the sites different things about who is in the sum",
    )


def _require_enough(circle: Circle, places: Collection[int], among: Collection[int]) -> None:
    _require(set(places) <= set(among), "named a site that is not in the round")
    _require(len(places) >= circle.threshold, "named too few sites")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Refusal(Code.UNPROVEN, f"In secure aggregation, the coordinator {otherwise}.")


def _once(before: object, now: object) -> None:
    if before is not None and before != now:
        raise Refusal(Code.ROUND_USED)
