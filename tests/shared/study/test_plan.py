import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedheart.core.errors import FedheartError
from fedheart.models.networks import initial_weights
from fedheart.study.fingerprint import Fingerprint, Geometry
from fedheart.study.plan import Plan, inherited_weights, make_plan, plan_for
from fedheart.study.study import Study
from tests.learning import plan_of, tiny_study


def site(patients=10, spacing=1.5, device="cpu", annotated=("rv", "myo", "lv"), diagnosed=0):
    return Fingerprint(
        train_patients=patients,
        validation_patients=2,
        test_patients=2,
        diagnosed_patients=diagnosed,
        left_out=0,
        annotated=annotated,
        geometry=Geometry(shape=(200, 200, 10), spacing_mm=(spacing, spacing, 10)),
        device=device,
    )


@pytest.mark.parametrize(("other", "recipe"), [("cuda", "standard"), ("cpu", "quick")])
def test_standard_is_the_default_only_where_every_site_has_a_gpu(other, recipe):
    assert make_plan(Study(task="cmr"), [site(device="cuda"), site(device=other)]).recipe == recipe


def test_the_typical_spacing_weighs_sites_by_their_patients():
    plan = make_plan(Study(task="cmr"), [site(20, spacing=1), site(10, spacing=8)])
    assert plan.consortium.geometry.spacing_mm == (2, 2, 10)


def test_rounds_stretch_the_schedule_and_keep_the_steps():
    sites = [site(diagnosed=5)]
    usual = make_plan(Study(task="cmr"), sites)
    doubled = make_plan(Study(task="cmr", rounds=2 * usual.main_stage.rounds), sites)
    assert [(s.rounds, s.steps_per_round) for s in doubled.stages] == [
        (2 * s.rounds, s.steps_per_round) for s in usual.stages
    ]


@pytest.mark.parametrize(
    ("fingerprint", "stages"),
    [(site(diagnosed=5), 2), (site(), 1), (site(diagnosed=5, annotated=("rv", "lv")), 1)],
)
def test_a_classifier_needs_diagnoses_and_the_structures_that_it_measures(fingerprint, stages):
    plan = make_plan(Study(task="cmr"), [fingerprint])
    assert len(plan.stages) == stages
    assert bool(plan.diagnoses) == (stages == 2)


@pytest.mark.parametrize("recipe", ["quick", "standard", "paper"])
def test_a_site_derives_the_plan_that_it_is_sent(recipe):
    study = Study(task="cmr", recipe=recipe)
    sent = Plan.model_validate_json(make_plan(study, [site(diagnosed=5)]).model_dump_json())
    assert plan_for(study, sent.consortium) == sent


def test_no_training_patient_is_an_error():
    with pytest.raises(FedheartError, match="No site has a usable training patient"):
        make_plan(Study(task="cmr"), [site(patients=0)])


def test_a_starting_model_keeps_its_network_and_its_grid():
    start = plan_of(tiny_study())
    plan = make_plan(Study(task="cmr"), [site(diagnosed=5)], start)
    assert (plan.spacing_mm, plan.patch) == (5, (32, 32))
    kept = inherited_weights(plan, start, initial_weights(start))
    assert set(initial_weights(plan)) - set(kept) == {"classifier.weight", "classifier.bias"}
    with pytest.raises(FedheartError, match="same task and structures"):
        make_plan(Study(task="cmr", structures=["lv"]), [site()], start)


@given(st.integers(1, 300))
def test_validations_are_spread_and_include_the_last_round(rounds):
    stage = plan_of(Study(task="cmr", rounds=rounds)).main_stage
    validated = [n for n in range(rounds + 1) if stage.validates_after(n)]
    assert (len(validated), validated[-1]) == (min(rounds, stage.validations), rounds)


@pytest.mark.parametrize(
    ("rounds", "validated"),
    [(3, [1, 2, 3]), (12, [3, 6, 9, 12]), (20, [4, 8, 12, 16, 20]), (80, list(range(10, 81, 10)))],
)
def test_a_short_run_validates_less_often(rounds, validated):
    stage = make_plan(Study(task="cmr", rounds=rounds), [site()]).main_stage
    assert [done for done in range(rounds + 1) if stage.validates_after(done)] == validated
