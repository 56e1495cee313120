import pytest

from fedheart.core.metric_sums import Moments
from fedheart.federation.operations.check import Checked, CheckRequest
from fedheart.federation.operations.train import Trained, TrainingStatistics, TrainRequest
from fedheart.federation.protocol import wire
from fedheart.federation.protocol.messages import ModelRef, Ticket
from fedheart.study.fingerprint import Fingerprint, Geometry
from fedheart.study.plan import make_plan
from fedheart.study.privacy_settings import PrivacySettings
from fedheart_client.audit import AuditLog
from fedheart_client.gate import Blocked, Gate
from fedheart_client.policy import Policy
from tests.consortium import tiny_study

POLICY = Policy(approval="automatic")
TICKET = Ticket(run="20270101-000000-abcdef", step="train")
CHECK_TICKET = Ticket(run=TICKET.run, step="check")
FINGERPRINT = Fingerprint(
    train_patients=4,
    validation_patients=0,
    test_patients=0,
    diagnosed_patients=0,
    left_out=0,
    annotated=("lv",),
    geometry=None,
    device="cpu",
)


def trained(patients=5, steps=10, figure="dice/lv", n=5, ticket=TICKET):
    effort = TrainingStatistics(patients=patients, steps=steps, loss=0.5)
    figures = {figure: Moments(n=n, sum=1, sum_sq=1)}
    return Trained(ticket=ticket, effort=effort, figures=figures, seconds=1)


def checked(**changes):
    return Checked(ticket=CHECK_TICKET, fingerprint=FINGERPRINT.model_copy(update=changes))


@pytest.fixture
def gate(tmp_path):
    study = tiny_study()
    request = TrainRequest(
        ticket=TICKET,
        study=study,
        plan=make_plan(study, [FINGERPRINT]),
        model=ModelRef(digest="0" * 64),
        keep=None,
        accepted=None,
        seed=0,
    )
    return Gate(tmp_path, request, "cine")


def test_what_leaves_is_in_the_audit_log(gate):
    reply, payload = wire.unpack(wire.REPLY, gate.release(trained(), b"abc", POLICY))
    entry = AuditLog(gate.site).entries()[-1]
    assert (reply, payload) == (trained(), b"abc")
    assert entry.reply == reply.model_dump(mode="json")
    assert entry.payload_sha256.startswith("ba7816bf8f01cfea")


def test_nothing_leaves_if_it_cannot_be_logged(gate):
    AuditLog(gate.site).path.mkdir()
    with pytest.raises(OSError):
        gate.release(trained(), b"abc", POLICY)


@pytest.mark.parametrize(
    ("reply", "payload", "rule"),
    [
        (trained(patients=4), b"abc", "update from too few patients"),
        (trained(steps=9), b"abc", "too few steps"),
        (trained(n=4), b"abc", "metric over too few patients"),
        (trained(figure="dice/Jane Doe"), b"abc", "undeclared metric"),
        (trained(ticket=TICKET.model_copy(update={"round": 1})), b"abc", "ticket"),
    ],
)
def test_a_reply_that_breaks_a_rule_stays(gate, reply, payload, rule):
    with pytest.raises(Blocked, match=rule):
        gate.release(reply, payload, POLICY)
    assert AuditLog(gate.site).entries() == []


@pytest.mark.parametrize(
    ("reply", "payload", "rule"),
    [
        (checked(), b"an image", "not a declared model update"),
        (checked(annotated=("Jane Doe",)), b"", "undeclared name"),
        (checked(geometry=Geometry(shape=(1, 1, 1), spacing_mm=None)), b"", "geometry"),
        (trained(ticket=CHECK_TICKET), b"", "another operation"),
    ],
)
def test_a_check_lets_out_a_fingerprint_alone(gate, reply, payload, rule):
    gate.request = CheckRequest(ticket=CHECK_TICKET, study=gate.request.study)
    with pytest.raises(Blocked, match=rule):
        gate.release(reply, payload, POLICY)
    assert AuditLog(gate.site).entries() == []


def test_text_put_into_a_typed_field_stays(gate):
    gate.request = CheckRequest(ticket=CHECK_TICKET, study=gate.request.study)
    with pytest.raises(ValueError):
        gate.release(checked(device="Jane Doe"), b"", POLICY)


@pytest.mark.parametrize(
    ("privacy", "payload", "rule"),
    [
        (PrivacySettings(secure_aggregation=True), b"abc", "not a declared model update"),
        (PrivacySettings(secure_aggregation=True), b"", "a loss"),
        (PrivacySettings(epsilon=1), b"abc", "a loss"),
    ],
)
def test_a_protected_study_lets_out_no_bare_change_and_no_loss(gate, privacy, payload, rule):
    study = gate.request.study.model_copy(update={"privacy": privacy})
    gate.request = gate.request.model_copy(update={"study": study})
    with pytest.raises(Blocked, match=rule):
        gate.release(trained().model_copy(update={"figures": {}}), payload, POLICY)
