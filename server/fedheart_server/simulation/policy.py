"""The `[policy]` table of a simulation's sites."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import tomli_w
from pydantic import JsonValue

import fedheart
from fedheart.core.config import read_toml
from fedheart.core.errors import FedheartError
from fedheart.core.files import PathInput

PolicyInput = PathInput | Mapping[str, object]

# The sites hold one user's own data, so there is nothing to guard it from.
_OPEN: dict[str, JsonValue] = {
    "min_patients": 1,
    "min_training_patients": 1,
    "min_steps": 1,
    "max_rounds": 10**6,
    "max_hours": 10**6,
}


def read_policy(given: PolicyInput) -> dict[str, JsonValue]:
    """The keys in which a real site's policy differs from the default, as that site reads them.

    `given` is its `site.toml`, its folder, or the table itself. What names the site's own data
    sets and peers is left out, as simulated sites have others.
    """
    if isinstance(given, Mapping):
        source, tables = "simulate", {"policy": {k: v for k, v in given.items() if v is not None}}
    else:
        path = Path(given).expanduser()
        path = path / "site.toml" if path.is_dir() else path
        source, tables = str(path), read_toml(path)
        if not tables:
            raise FedheartError(f"{path} holds no settings. Give --policy a site's site.toml.")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "site.toml")
        try:
            copy.write_text(tomli_w.dumps(tables), encoding="utf-8")
            policy = fedheart.Site(folder).settings().policy
        except TypeError as error:
            raise FedheartError(f"{source}: policy: {error}.") from None
        except FedheartError as error:
            raise FedheartError(str(error).replace(str(copy), source)) from None
    if policy.peers is not None:  # Naming peers is also a demand for the sum.
        policy = policy.model_copy(update={"secure_aggregation": True})
    own = {"approval", "datasets", "peers"}
    return policy.model_dump(mode="json", exclude=own, exclude_defaults=True)


def policy_table(real: Mapping[str, JsonValue] | None) -> dict[str, JsonValue]:
    """No one is there to approve a study, whatever the `real` policy says."""
    return {**(_OPEN if real is None else real), "approval": "automatic"}
