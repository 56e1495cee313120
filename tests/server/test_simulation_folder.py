import pytest

from fedheart.core.errors import FedheartError
from fedheart.models.model_file import save_model
from fedheart.models.networks import initial_weights
from fedheart.tasks import get_task
from fedheart_server.simulation.folder import SiteSources, prepare
from tests.learning import plan_of, tiny_study


def test_a_simulation_that_began_from_a_runs_folder_resumes_from_it(tmp_path):
    study, out, sources = tiny_study(), tmp_path / "out", SiteSources(data=(tmp_path / "data",))
    get_task("cmr").write_phantoms(tmp_path / "data", 0, 1)
    for seed in (0, 1):
        plan = plan_of(tiny_study(seed=seed))
        save_model(tmp_path / f"run-{seed}/model.safetensors", plan, initial_weights(plan), {}, {})
    first, again = (prepare(out, study, sources, tmp_path / "run-0")[0] for _ in range(2))
    assert again.id == first.id
    with pytest.raises(FedheartError, match="differs in: from"):
        prepare(out, study, sources, tmp_path / "run-1")
