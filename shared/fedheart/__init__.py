"""Federated training of cardiac imaging models. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedheart.core.errors import FedheartError
    from fedheart.data.scans import Scan, read_scan
    from fedheart.exporting.formats import export
    from fedheart.models.inference import Prediction
    from fedheart.models.model import Model, load_model
    from fedheart.models.out_of_distribution import unfamiliar
    from fedheart.results.predict import predict
    from fedheart.training.finetuning.adaptation import finetune
    from fedheart.training.finetuning.calibrating import calibrate

__version__ = "0.1.0"
__all__ = [
    "FedheartError",
    "Model",
    "Prediction",
    "Scan",
    "calibrate",
    "export",
    "finetune",
    "load_model",
    "predict",
    "read_scan",
    "unfamiliar",
]

# Loaded on first use, since every command imports this package and torch takes seconds.
_HOMES = {
    "FedheartError": "core.errors",
    "Model": "models.model",
    "Prediction": "models.inference",
    "Scan": "data.scans",
    "calibrate": "training.finetuning.calibrating",
    "export": "exporting.formats",
    "finetune": "training.finetuning.adaptation",
    "load_model": "models.model",
    "predict": "results.predict",
    "read_scan": "data.scans",
    "unfamiliar": "models.out_of_distribution",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedheart' has no attribute {name!r}")
    return getattr(import_module(f"fedheart.{_HOMES[name]}"), name)
