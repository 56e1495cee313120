"""The group that an approval pins: who comes late, who leaves, and what a hospital reads."""

import json
import re

import pytest
from typer.testing import CliRunner

from fedheart.federation.protocol.codes import Code
from fedheart.study.study import Study
from fedheart_client import cli
from fedheart_client.site import Site
from fedheart_client.studies import Studies, study_id
from fedheart_server.rounds.planning import evaluation_study
from tests.consortium import Consortium, Killed, fates, phantom_data, summary_of, tiny_study

FINGERPRINT = r"[A-Z2-7]{4}(?:-[A-Z2-7]{4}){7}"


@pytest.fixture
def three(tmp_path, tmp_path_factory):
    consortium = Consortium(tmp_path, phantom_data(tmp_path_factory), approval="manual")
    consortium.enrol()
    return consortium


def default_study(rounds=2, **federation):
    return tiny_study(rounds, secure=None, **federation)


def command(folder, *arguments):
    arguments = [*arguments, "--dir", str(folder)]
    return CliRunner().invoke(cli.app, arguments, catch_exceptions=False).stdout


def approving(consortium, *names, again=False):
    """Have these operators approve what waits for them. Returns the screens that each saw."""
    screens = {name: [] for name in names or consortium.sites}

    def look():
        for name, seen in screens.items():
            folder = consortium.sites[name]
            if any(r.waits and (again or r.state == "pending") for r in Studies(folder).list()):
                seen.append(command(folder, "approve", "study", "--yes"))

    consortium.on_poll = look
    return screens


def after_round(consortium, number, action):
    """Do `action` once, when that round has been summed."""
    done = []

    def west(call):
        reply = call.honest()
        if (call.ticket.step, call.ticket.round) == ("unmask", number - 1) and not done:
            done.append(action())
        return reply

    consortium.behaviour["west"] = west


def add_south(consortium, **policy):
    consortium.add("south", consortium.data["east"], **{"approval": "manual"} | policy)
    consortium.enrol("south")


def steps_of(consortium, name):
    return {call.ticket.step for site, call in consortium.calls if site == name}


def test_one_approval_serves_though_the_others_have_not_connected(three):
    screens, three.offline = approving(three), {"north", "west"}
    look = three.on_poll

    def one_after_another():
        look()
        three.offline -= {"north"} if screens["east"] else set()
        three.offline -= {"west"} if screens["north"] else set()

    three.on_poll = one_after_another
    run = three.run(default_study())
    assert fates(run, "west") == ["accepted"] * 2 and summary_of(run).privacy.secure_aggregation
    (fingerprint,) = {re.search(FINGERPRINT, screen)[0] for (screen,) in screens.values()}
    assert screens["east"][0].startswith("No one will see this hospital's model update")
    assert fingerprint == Site(three.sites["north"]).study("study").group_fingerprint


def test_a_later_site_is_left_out_until_every_other_has_consented(three):
    first = approving(three)

    def join():
        add_south(three)
        approving(three, "south", "east", again=True)

    after_round(three, 1, join)
    run = three.run(default_study(4))
    assert fates(run, "east") == ["accepted"] * 4
    assert steps_of(three, "south") == {"introduce"}
    assert run.status().sites["south"] is Code.AWAITING_CONSENT
    assert "south can take part after" in run.status().message
    assert "again at north, west," in run.status().message
    waiting = Site(three.sites["north"]).study()
    assert [member.name for member in waiting.newcomers] == ["south"]
    assert waiting.group_fingerprint in first["north"][0]

    screens = approving(three, again=True)
    assert fates(three.run(default_study(4)), "south") == ["accepted"] * 4
    assert "'south' (NEW)" in screens["north"][0] and "'east'\n" in screens["north"][0]
    assert (
        len({Site(folder).study("study").group_fingerprint for folder in three.sites.values()}) == 1
    )


@pytest.mark.parametrize("approval", ["manual", "automatic"])
def test_a_later_site_joins_the_same_run_once_it_has_consent(three, approval):
    for name in three.sites:
        three.configure(name, approval=approval)
    approving(three)

    def join():
        add_south(three, approval=approval)
        if approval == "manual":
            approving(three, again=True)

    after_round(three, 1, join)
    run = three.run(default_study(6))
    assert fates(run, "east") == ["accepted"] * 6
    assert summary_of(run).history[-1].sites["south"] == "accepted"


def test_policy_peers_keeps_out_a_later_site_that_automatic_approval_would_take(three):
    three.pin()
    after_round(three, 1, lambda: add_south(three, approval="automatic"))
    assert fates(three.run(default_study(3)), "east") == ["accepted"] * 3
    assert steps_of(three, "south") == {"introduce"}


def test_an_approval_pins_the_group_that_was_shown_and_not_a_later_one(three):
    site, shown = Site(three.sites["east"]), []

    def swap():
        if not shown and (found := Studies(site.path).list()):
            shown.extend(found)
            add_south(three)
        elif shown and len(site.study().offered) == 4:
            raise Killed

    three.on_poll = swap
    with pytest.raises(Killed):
        three.run(default_study())
    assert [member.name for member in site.approve(shown[0]).newcomers] == ["south"]


def test_an_approval_from_before_groups_goes_on_with_no_new_one(three):
    study = tiny_study(1, secure=True)
    for folder in three.sites.values():
        (folder / "studies").mkdir()
        old = {
            "id": study_id(study),
            "study": study.model_dump(mode="json"),
            "dataset": "cine",
            "state": "approved",
            "first_seen": "2027-01-01T00:00:00Z",
        }
        (folder / "studies" / f"{old['id']}.json").write_text(json.dumps(old))
    assert fates(three.run(study), "east") == ["accepted"]
    site = Site(three.sites["east"])
    assert site.study("study").pinned is None and not site.study("study").waits
    assert len(site.approve("study").pinned) == 3


def test_a_site_that_only_evaluates_is_in_the_group_and_in_the_pooled_test(three):
    add_south(three)
    screens = approving(three)
    summary = summary_of(three.run(default_study(1, evaluate_only=["south"])))
    assert "'south' (only evaluates)" in screens["east"][0]
    assert summary.test.patients == 4 and "pool" in steps_of(three, "south")


def test_an_evaluation_pools_its_metrics_by_default(tmp_path, tmp_path_factory):

    small = Consortium(tmp_path, phantom_data(tmp_path_factory, patients=10), min_patients=5)
    model = small.run(tiny_study(1)).model
    summary = summary_of(small.run(evaluation_study({}, model, "a test"), model))
    assert summary.privacy.secure_aggregation and summary.test.patients == 6


@pytest.mark.parametrize("how", [Code.REVOKED, Code.WITHDRAWN])
def test_losing_one_of_three_ends_the_run_and_another_site_lets_it_resume(three, how):
    def leave():
        if how is Code.REVOKED:
            three.register.revoke("north")
            three.offline.add("north")
        else:
            Studies(three.sites["north"]).withdraw(Site(three.sites["north"]).study("study"))

    approving(three)
    after_round(three, 1, leave)
    run = three.run(default_study(3))
    status = run.status()
    assert status.state == "failed" and f"north {how.words}" in status.message
    assert "only among three" in status.message and "lower quorum" not in status.message
    add_south(three)
    approving(three, again=True)
    assert summary_of(three.resume(run)).history[-1].sites["south"] == "accepted"


def test_a_site_with_a_new_key_needs_consent_even_under_automatic_approval(three):
    for name in three.sites:
        three.configure(name)
    three.run(default_study(1))
    three.register.revoke("north")
    (three.sites["north"] / "signing.key").unlink()
    three.enrol("north")
    screens = approving(three, again=True)
    assert fates(three.run(default_study(1)), "north") == ["accepted"]
    assert "'north' (HAS A NEW KEY)" in screens["east"][0]


def test_one_of_three_with_too_few_patients_stops_the_run_and_no_update_leaves(three):
    three.configure("north", min_training_patients=50)
    approving(three)
    status = three.run(default_study()).status()
    assert status.state == "failed" and "north has too few training patients" in status.message
    assert "only among three" in status.message
    assert not any(reply.content.array_records for _, reply in three.sent)


@pytest.mark.parametrize("restart", [False, True])
def test_a_site_that_enrols_late_and_has_not_approved_raises_no_quorum(
    tmp_path, tmp_path_factory, restart
):
    alone = Consortium(tmp_path, phantom_data(tmp_path_factory, ["east"]))

    def east(call):
        if call.is_round(2) and "south" not in alone.sites:
            alone.add("south", alone.data["east"], approval="manual")
            if restart:
                raise Killed
        return call.honest()

    alone.behaviour["east"] = east
    run = alone.create(tiny_study(3))
    if restart:
        with pytest.raises(Killed):
            alone.resume(run)
    assert fates(alone.resume(run), "east") == ["accepted"] * 3
    assert run.status().sites["south"] is Code.AWAITING_APPROVAL


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"federation": {"sites": ["east"]}}, "Only one site trains"),
        ({"federation": {"sites": ["east", "west"]}}, "the other can work the update out"),
        ({"federation": {"rule": "median"}}, "has no secure aggregation"),
        ({"privacy": {"secure_aggregation": False}}, "has no secure aggregation"),
    ],
)
def test_without_secure_aggregation_the_screen_begins_with_who_sees_the_update(
    three, settings, words
):
    def stop():
        if Studies(three.sites["east"]).list():
            raise Killed

    three.on_poll = stop
    with pytest.raises(Killed):
        three.run(Study(task="cmr", **settings))
    first = " ".join(Site(three.sites["east"]).describe().split("\n\n")[0].split())
    assert first.startswith("The coordinator will see this hospital's model update on its own")
    assert words in first


def test_a_name_approves_the_study_that_waits_and_not_an_older_one_of_that_name(three):
    approving(three)
    three.run(tiny_study(1))
    three.run(default_study(1))
    assert [record.state for record in Studies(three.sites["east"]).list()] == ["approved"] * 2
