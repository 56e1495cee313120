"""Federated training of cardiac imaging models. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedheart.errors import FedheartError
    from fedheart.exporting.formats import export
    from fedheart.familiarity import unfamiliar
    from fedheart.finetuning.adaptation import finetune
    from fedheart.finetuning.calibrating import calibrate
    from fedheart.inference import Prediction
    from fedheart.model import Model, load_model
    from fedheart.results.predict import predict
    from fedheart.scans import Scan, read_scan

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
    "FedheartError": "errors",
    "Model": "model",
    "Prediction": "inference",
    "Scan": "scans",
    "calibrate": "finetuning.calibrating",
    "export": "exporting.formats",
    "finetune": "finetuning.adaptation",
    "load_model": "model",
    "predict": "results.predict",
    "read_scan": "scans",
    "unfamiliar": "familiarity",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedheart' has no attribute {name!r}")
    return getattr(import_module(f"fedheart.{_HOMES[name]}"), name)
