"""The sites with which this one joins a sum."""

from collections.abc import Iterable

from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.secure_aggregation import keys
from fedheart.federation.secure_aggregation.participant import identity_of
from fedheart_client.identity import signing_key
from fedheart_client.policy import Policy
from fedheart_client.work.setting import Setting


def pinned_peers(setting: Setting, policy: Policy) -> frozenset[str] | None:
    """Their fingerprints. None where the site has pinned no one, and takes any."""
    return None if policy.peers is None else frozenset(policy.peers.values())


def require_pinned(identities: Iterable[str], setting: Setting, policy: Policy) -> None:
    if (pinned := pinned_peers(setting, policy)) is None:
        return
    own = identity_of(signing_key(setting.site))
    found = {keys.fingerprint(identity) for identity in identities if identity != own}
    if strangers := sorted(found - pinned):
        raise Refusal(
            Code.UNKNOWN_PEER,
            f"The round has a site with the fingerprint {strangers[0]}, which is not in "
            "policy.peers. Add it only if that hospital itself confirms it.",
        )
