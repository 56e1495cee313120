"""Sites that are absent, late or wrong. The yardstick is a run that lost the same message."""

import numpy as np
import pytest

from fedheart.core.metric_sums import Moments
from fedheart.federation.protocol import wire
from fedheart.federation.protocol.codes import Code
from fedheart.federation.protocol.messages import Declined
from tests.consortium import (
    Consortium,
    fates,
    phantom_data,
    spoiled,
    summary_of,
    tiny_study,
    weights_hash,
)

STUDY = tiny_study(3, quorum=1)


@pytest.fixture
def pair(tmp_path, tmp_path_factory):
    return Consortium(tmp_path, phantom_data(tmp_path_factory, ["east", "north"]))


def in_round_2(fault):
    return lambda call: fault(call) if call.is_round(2) else call.honest()


def raises(call):
    return call.reply(Declined(ticket=call.ticket, code=Code.SITE_ERROR))


@pytest.fixture(scope="module")
def without_the_message(tmp_path_factory):
    """East never trains round 2, so equal weights also show that it rolls that round back."""
    data = phantom_data(tmp_path_factory, ["east", "north"])
    consortium = Consortium(tmp_path_factory.mktemp("yardstick"), data)
    consortium.behaviour["east"] = in_round_2(raises)
    run = consortium.run(STUDY)
    assert fates(run, "east") == ["accepted", Code.SITE_ERROR, "accepted"]
    return weights_hash(run.model)


def with_value(value):
    def fault(call):
        reply, payload = call.answer()
        return call.reply(reply, spoiled(call.request, payload, value))

    return fault


def cut_short(call):
    reply, payload = call.answer()
    return call.reply(reply, payload[:-30])


def undeclared_metric(call):
    reply, payload = call.answer()
    figures = {"Jane Doe": Moments(n=5, sum=1, sum_sq=1)}
    return call.reply(reply.model_copy(update={"figures": figures}), payload)


def earlier_ticket(call):
    reply, payload = call.answer()
    ticket = reply.ticket.model_copy(update={"round": 0})
    return call.reply(reply.model_copy(update={"ticket": ticket}), payload)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (with_value(np.nan), Code.NOT_FINITE),
        (with_value(5), Code.OUTSIZED),
        (cut_short, Code.MALFORMED),
        (undeclared_metric, Code.MALFORMED),
        (earlier_ticket, Code.MALFORMED),
    ],
)
def test_a_bad_reply_is_refused_whole_and_its_site_is_named(pair, without_the_message, fault, code):
    pair.behaviour["east"] = in_round_2(fault)
    run = pair.run(STUDY)
    assert fates(run, "east") == ["accepted", code, "accepted"]
    assert weights_hash(run.model) == without_the_message
    assert f"east {code.words}" in run.log.read_text()
    assert "Jane" not in run.log.read_text() + run.summary.read_text()


def test_late_and_duplicate_replies_change_nothing(pair, without_the_message):
    held = []

    def east(call):
        reply = call.honest()
        if call.is_round(2):
            held.append(reply)
            return None
        return [reply, reply]

    pair.behaviour["east"] = east
    pair.behaviour["north"] = lambda call: [call.honest(), *(held if call.is_round(3) else [])]
    run = pair.run(tiny_study(3, quorum=1, round_deadline_s=0.5))
    assert fates(run, "east")[:2] == ["accepted", Code.TOO_SLOW]
    assert weights_hash(run.model) == without_the_message


def test_a_late_joiner_gets_the_whole_model_once(pair):
    pair.offline = {"east"}

    def north(call):
        if call.is_round(2):
            pair.offline.clear()
        return call.honest()

    pair.behaviour["north"] = north
    run = pair.run(tiny_study(4, quorum=1, join_wait_s=0))
    assert fates(run, "east") == [Code.OFFLINE, Code.OFFLINE, "accepted", "accepted"]
    calls = [call for site, call in pair.calls if site == "east" and call.ticket.step == "train"]
    assert [call.request.model.payload for call in calls].count("whole") == 1
    assert summary_of(run).sites["east"].fingerprint.train_patients == 1


def test_a_site_that_stays_away_is_waited_for_once(pair):
    def vanish(call):
        pair.offline.add("east")
        return call.lost()

    waits = set()
    pair.behaviour["east"] = in_round_2(vanish)
    pair.on_poll = lambda: waits.update(
        (pair.current.status().round, s) for s in pair.current.status().waiting_for
    )
    run = pair.run(tiny_study(4, quorum=1, round_deadline_s=2.5))
    assert fates(run, "east") == ["accepted"] + [Code.OFFLINE] * 3
    assert {number for number, site in waits if site == "east" and number} == {1}


def test_without_a_quorum_the_round_outlasts_its_deadline(pair):
    def vanish_once(call):
        pair.behaviour.clear()
        pair.offline.add("east")
        return call.lost()

    def return_when_missed():
        status = pair.current.status()
        if status.waiting_for == ("east",) and status.sites["east"] is Code.OFFLINE:
            pair.offline.clear()

    pair.behaviour["east"], pair.on_poll = in_round_2(vanish_once), return_when_missed
    assert fates(pair.run(tiny_study(2, round_deadline_s=0.1)), "east") == ["accepted"] * 2


def test_a_quorum_that_cannot_come_fails_the_run_which_can_be_resumed(pair):
    pair.behaviour["east"] = in_round_2(raises)
    run = pair.run(tiny_study(2))
    status = run.status()
    assert status.state == "failed" and f"east {Code.SITE_ERROR.words}" in status.message
    assert sum(site == "east" and call.is_round(2) for site, call in pair.calls) == 3
    pair.behaviour.clear()
    run.requeue()
    assert fates(pair.resume(run), "east") == ["accepted"] * 2


def test_a_site_whose_copy_of_the_model_went_wrong_notices_by_the_hash(pair):
    def garble(call):
        if call.request.model.payload == "change":
            call = call.changed(call.request, spoiled(call.request, call.payload, 0.5))
            reply, _ = call.answer()
            assert reply.code is Code.NEEDS_MODEL
        return call.honest().content

    def east(call):
        return call.reply(*wire.unpack(wire.REPLY, garble(call)))

    pair.behaviour["east"] = in_round_2(east)
    assert fates(pair.run(tiny_study(2)), "east") == ["accepted"] * 2
