"""What a site makes of the group that the coordinator tells it of."""

from collections.abc import Sequence
from pathlib import Path

from fedheart.federation.group import Member
from fedheart.federation.operations.introduction import MAX_PINNED
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart_client.home import SiteHome
from fedheart_client.identity import own_member

Group = tuple[Member, ...]


def checked_group(site: Path, told: Sequence[Member]) -> Group:
    """The group, with this site's true key in it.

    So a coordinator who has put another key in this site's place cannot show all the same group.
    """
    own = own_member(site)
    alone = Member(name=SiteHome(site).name, identity=own.identity)
    group = list(told)
    if not any(member.pin in (own.pin, alone.pin) for member in group):
        group.append(alone)
    if len({member.name for member in group}) < len(group):
        raise _unproven("named a site twice, or gave this site's name to another key")
    if not all(member.is_genuine() for member in group):
        raise _unproven("gave a site a key which that site had not signed")
    return tuple(sorted(group, key=lambda member: member.name))


def with_identities(group: Group, known: Group) -> Group:
    """The same sites, each with the identity that it has in `known`, if it has one there."""
    told = {(member.name, member.pin): member for member in known if member.identity}
    return tuple(told.get((member.name, member.pin), member) for member in group)


def on_first_sight(pinned: Group, offered: Group) -> Group:
    """Add the sites that are new by name. One with a new key must have the identity that it had."""
    group = {member.name: member for member in pinned}
    for member in offered:
        before = group.get(member.name)
        same = before and before.identity and before.identity == member.identity
        if same or (before is None and len(group) < MAX_PINNED):
            group[member.name] = member
    return tuple(group[name] for name in sorted(group))


def _unproven(what: str) -> Refusal:
    return Refusal(Code.UNPROVEN, f"In introducing the other sites, the coordinator {what}.")
