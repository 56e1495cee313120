"""A run's curves as TensorBoard's event files."""

from pathlib import Path

from fedheart.core.errors import FedheartError
from fedheart.federation.summary import Summary


def write_curves(summary: Summary, folder: Path) -> None:
    try:
        from tensorboard.summary import Writer
    except ImportError:
        raise FedheartError(
            "This needs TensorBoard: pip install 'fedheart[tensorboard]'."
        ) from None
    if any(folder.glob("events.out.*")):
        raise FedheartError(f"{folder} already holds curves. Name a folder for each run.")
    folder.mkdir(parents=True, exist_ok=True)
    writer = Writer(str(folder))
    for entry in summary.history:
        scalars = {f"validation/{name}": m.mean for name, m in entry.validation.items()}
        scalars.pop("validation/patients", None)
        for name, value in {"loss": entry.loss, "seconds": entry.seconds, **scalars}.items():
            if value is not None:
                writer.add_scalar(f"{entry.stage}/{name}", value, entry.round)
    writer.close()
