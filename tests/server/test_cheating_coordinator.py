"""A coordinator who lies about the other sites, to hospitals whose policy names no peers.

docs/threat-model.md lists each cheat with its test. Those within one sum are in test_secure_sum.py.
"""

import re

import pytest

from fedheart.federation.operations.pooling import PoolRequest
from fedheart.federation.operations.secure_sum import SumRequest
from fedheart.federation.protocol.codes import Code
from fedheart.federation.protocol.secure import Adverts
from fedheart.study.privacy_settings import PrivacySettings
from fedheart_client.identity import own_member
from fedheart_client.site import Site
from fedheart_client.studies import Studies
from tests.consortium import Call, Consortium, Killed, phantom_data, tiny_study


@pytest.fixture
def three(tmp_path, tmp_path_factory):
    consortium = Consortium(tmp_path / "real", phantom_data(tmp_path_factory), approval="manual")
    consortium.enrol()
    return consortium


@pytest.fixture
def puppets(tmp_path, tmp_path_factory):
    """Sites that the coordinator runs itself, under the hospitals' names."""
    consortium = Consortium(tmp_path / "invented", phantom_data(tmp_path_factory))
    consortium.enrol()
    return consortium


def intercepted(consortium, step, approve=True):
    """An honest run up to its first request of `step`, which is returned unanswered."""

    def stop(call):
        if call.ticket.step == step:
            raise Killed
        return call.honest()

    def operators():
        for folder in consortium.sites.values():
            for record in Studies(folder).list():
                if approve and record.waits:
                    Site(folder).approve(record)

    consortium.behaviour, consortium.on_poll = dict.fromkeys(consortium.sites, stop), operators
    with pytest.raises(Killed):
        consortium.run(tiny_study(2, secure=None))
    return consortium.calls[-1][1]


def last(consortium, step):
    return [call for _, call in consortium.calls if call.ticket.step == step][-1]


def ask(call, folder, request=None, **changes):
    """What the site in `folder` answers to an altered request."""
    changed = call.changed(request or call.request.model_copy(update=changes))
    return Call(changed.message, folder).answer()[0]


def group_with_puppets(three, puppets, victim):
    return tuple(own_member((three if n == victim else puppets).sites[n]) for n in three.sites)


def share(train, folder, adverts):
    ticket = train.ticket.model_copy(update={"step": "share"})
    request = SumRequest(ticket=ticket, study=train.request.study, prompt=Adverts(adverts=adverts))
    return ask(train, folder, request)


@pytest.mark.parametrize("approval", ["manual", "automatic"])
@pytest.mark.parametrize("introduced", [False, True])
def test_invented_peers_get_no_part_of_an_update(three, puppets, approval, introduced):
    for name in three.sites:
        three.configure(name, approval=approval)
    train, east = intercepted(three, "train"), three.sites["east"]
    introduction = last(three, "introduce")
    ask(introduction, east, group=tuple(map(own_member, three.sites.values())))
    if introduced:
        ask(introduction, east, group=group_with_puppets(three, puppets, "east"))
    folders = east, puppets.sites["north"], puppets.sites["west"]
    invented = [ask(train, folder).advert for folder in folders]
    assert share(train, east, invented).code is Code.UNKNOWN_PEER
    real = [ask(train, folder).advert for folder in three.sites.values()]
    assert share(train, east, [*real, *invented[1:]]).code is Code.UNKNOWN_PEER
    assert share(train, east, real).kind == "summed"


def test_invented_peers_cannot_make_up_the_minimum_of_a_metric(three, puppets):
    offer, east = intercepted(three, "offer"), three.sites["east"]
    folders = east, puppets.sites["north"], puppets.sites["west"]
    for site, call in three.calls:
        if (site, call.ticket.step) == ("east", "train"):
            for folder in folders[1:]:
                ask(call, folder)
    request = PoolRequest(
        **offer.request.model_dump(exclude={"kind", "ticket"}),
        ticket=offer.ticket.model_copy(update={"step": "pool"}),
        turn=0,
        offers=[ask(offer, folder).offer for folder in folders],
    )
    assert ask(offer, east, request).code is Code.UNKNOWN_PEER


def test_groups_that_differ_by_site_have_different_fingerprints(three, puppets):
    introduction, shown = intercepted(three, "introduce", approve=False), set()
    for name, folder in three.sites.items():
        ask(introduction, folder, group=group_with_puppets(three, puppets, name))
        shown.add(re.search("Group fingerprint: (.*)", Site(folder).describe())[1])
    assert len(shown) == 3


def test_one_invented_group_cannot_be_shown_to_all(three, puppets):
    introduction = intercepted(three, "introduce", approve=False)
    same_names = tuple(map(own_member, puppets.sites.values()))
    other_names = tuple(m.model_copy(update={"name": m.name.title()}) for m in same_names)
    shown = set()
    for folder in three.sites.values():
        assert ask(introduction, folder, group=same_names).code is Code.UNPROVEN
        ask(introduction, folder, group=other_names)
        shown.add(re.search("Group fingerprint: (.*)", Site(folder).describe())[1])
    assert len(shown) == 3


def test_a_pinned_site_cannot_be_given_another_signing_key(three, puppets):
    intercepted(three, "train")
    east, north, west = map(own_member, three.sites.values())
    puppet = own_member(puppets.sites["north"])
    for endorsement in (None, north.endorsement, puppet.endorsement):
        forged = north.model_copy(update={"identity": puppet.identity, "endorsement": endorsement})
        reply = ask(last(three, "introduce"), three.sites["east"], group=(east, forged, west))
        assert reply.code is Code.UNPROVEN


@pytest.mark.parametrize("secure", [False, None])
def test_an_approved_run_cannot_go_on_in_the_clear(three, secure):
    train = intercepted(three, "train")
    privacy = PrivacySettings(secure_aggregation=secure)
    study = train.request.study.model_copy(update={"privacy": privacy})
    assert ask(train, three.sites["east"], study=study).code is Code.AWAITING_APPROVAL
