"""The version of the stored formats. docs/architecture.md says how to change one."""

from pathlib import Path

from fedheart.core.errors import FedheartError


def other_format(path: Path, found: object, known: object) -> FedheartError:
    """Every release reads all earlier formats, so any other comes from a later release."""
    return FedheartError(
        f"{path} has format {found!s:.20}, and this fedheart reads format {known}. "
        "Upgrade fedheart: a newer one wrote it."
    )
