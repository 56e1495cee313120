"""The sites with which this one joins a sum."""

from collections.abc import Iterable

from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.secure_aggregation import keys
from fedheart.federation.secure_aggregation.participant import identity_of
from fedheart_client.identity import signing_key
from fedheart_client.policy import Policy
from fedheart_client.studies import Studies
from fedheart_client.work.setting import Setting


def pinned_peers(setting: Setting, policy: Policy) -> frozenset[str] | None:
    """Their fingerprints. Each must be in the approval, and in `policy.peers` if there is one.

    None where the site takes any: it has no such list, and approved before approvals pinned keys.
    """
    listed = None if policy.peers is None else frozenset(policy.peers.values())
    if (group := Studies(setting.site).pinned(setting.study)) is None:
        return listed
    approved = frozenset(keys.fingerprint(each.identity) for each in group if each.identity)
    return approved if listed is None else approved & listed


def require_pinned(identities: Iterable[str], setting: Setting, policy: Policy) -> None:
    if (pinned := pinned_peers(setting, policy)) is None:
        return
    own = identity_of(signing_key(setting.site))
    found = {keys.fingerprint(identity) for identity in identities if identity != own}
    if strangers := sorted(found - pinned):
        raise Refusal(
            Code.UNKNOWN_PEER,
            f"The round has a site with the fingerprint {strangers[0]}, which is not in the "
            "approved group, or not in policy.peers. Accept a site only if that hospital itself "
            "confirms it.",
        )
