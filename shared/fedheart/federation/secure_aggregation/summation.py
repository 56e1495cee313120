"""Secure aggregation as the coordinator sees it: who is in a round, and taking the masks off."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir

from fedheart.federation.protocol.codec import Part
from fedheart.federation.protocol.secure import Advert, Revealed
from fedheart.federation.secure_aggregation import keys
from fedheart.federation.secure_aggregation.ring import Ring


class Circle:
    """The sites that advertised keys for a round."""

    def __init__(self, adverts: Sequence[Advert]) -> None:
        self.adverts = dict(enumerate(adverts, 1))

    @cached_property
    def session(self) -> str:
        """Every later key and signature is bound to this hash, so all must see the same list."""
        return keys.digest("session", [a.model_dump_json() for a in self.adverts.values()])

    @property
    def threshold(self) -> int:
        """The fewest sites at each step.

        Any two groups of over two thirds share over a third of the sites, and an honest site
        serves only one group.
        """
        return max(2 * len(self.adverts) // 3 + 1, *(a.fewest for a in self.adverts.values()))


@dataclass(frozen=True)
class Mean:
    """Iterating gives the tensors, once."""

    tensors: Iterator[tuple[str, np.ndarray]]
    loss: float | None

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        return self.tensors


def unmasked_mean(
    part: Part, circle: Circle, masked: Mapping[int, bytes], revealed: Mapping[int, Revealed]
) -> Mean:
    """The weighted mean of the `masked` changes, from the shares of enough of their sites."""
    helpers = list(revealed.items())[: circle.threshold]
    first = helpers[0][1]
    total = Ring(part)
    for place in first.shares:
        shares = [(n, bytes.fromhex(told.shares[place])) for n, told in helpers]
        seed = Shamir.combine(shares, ssss=False)
        if place in masked:
            total.add(masked[place])
            total.add_own_mask(seed, circle.session, -1)
        else:
            for peer in masked:
                key = circle.adverts[peer].mask_key
                total.add_pair_mask(seed, place, key, peer, circle.session)
    weight = sum(circle.adverts[place].patients for place in masked)
    steps = total.steps(first.bounds, len(first.shares))
    return Mean(total.read(weight, steps), total.read_loss(weight))
