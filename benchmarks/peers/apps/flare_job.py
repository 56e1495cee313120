"""Hand FLARE's own FedAvg recipe to its server: flare_job.py ADMIN_KIT SETTINGS_AS_JSON"""

import json
import sys
from pathlib import Path

import work
from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
from nvflare.recipe import ProdEnv

POLL_S = 0.02


class Polling(FedAvgRecipe):
    def _get_controller_kwargs(self) -> dict:
        return {"task_check_period": POLL_S}


def main(kit: Path, short_polls: bool = False, bits: str = "", **arguments: object) -> None:
    job = work.job()
    recipe = (Polling if short_polls else FedAvgRecipe)(
        model=work.task().network(job),
        min_clients=3,
        num_rounds=job["rounds"] + 1,  # The last only brings the model to where it is kept.
        train_script=str(Path(__file__).with_name("flare_client.py")),
        **arguments,
    )
    if short_polls:
        recipe.add_server_config({"server": {"task_request_interval": POLL_S}})
        recipe.add_client_config({"default_task_fetch_interval": POLL_S})
    if bits:
        from flare_filters import Dequantizer, Quantizer

        recipe.add_server_output_filter(Quantizer(bits), ["train"])
        recipe.add_client_input_filter(Dequantizer(), ["train"])
        recipe.add_client_output_filter(Quantizer(bits), ["train"])
        recipe.add_server_input_filter(Dequantizer(), ["train"])
    recipe.execute(ProdEnv(str(kit), login_timeout=60, username=kit.name))


if __name__ == "__main__":
    main(Path(sys.argv.pop(1)), **json.loads(sys.argv.pop(1)))
