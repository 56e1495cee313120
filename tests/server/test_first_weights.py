import subprocess
import sys

from fedheart.federation.protocol import codec
from fedheart.models.networks import initial_weights, layout_of
from tests.learning import plan_of, tiny_study

BUILD = """
import sys
import fedheart_server.app
from fedheart.study.plan import Plan
from fedheart.federation.protocol import codec
from fedheart_server.rounds.first_weights import builder

with builder() as build:
    layout, weights = build(Plan.model_validate_json(sys.argv[1]))
print(codec.digest(weights), layout.size, "torch" in sys.modules)
"""


def test_the_server_gets_the_sites_first_weights_without_loading_torch():
    plan = plan_of(tiny_study(), diagnosed=True)
    said = subprocess.check_output([sys.executable, "-c", BUILD, plan.model_dump_json()], text=True)
    assert said.split() == [codec.digest(initial_weights(plan)), str(layout_of(plan).size), "False"]
