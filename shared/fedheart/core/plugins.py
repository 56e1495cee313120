"""Things that a study names: those built in, and those that installed packages add."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import EntryPoints, entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar

from fedheart.core.config import unknown
from fedheart.core.errors import FedheartError

T = TypeVar("T")


class PluginError(FedheartError):
    """A mistake in a package that extends fedheart."""


class NotInstalled(FedheartError):
    """A name that is neither built in nor added by an installed package."""

    def __init__(self, noun: str, name: str, valid: Iterable[str]) -> None:
        super().__init__(
            f"{unknown(noun, name, valid)}. Correct the name, or install the package that adds it."
        )
        self.noun, self.name = noun, name


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, torch raises a plain RuntimeError."""
    phrases = ("out of memory", "can't allocate memory")
    named = type(error).__name__.endswith("MemoryError")
    return named or any(phrase in str(error) for phrase in phrases)


@dataclass(frozen=True, kw_only=True)
class Registry(Generic[T]):
    """Nothing is imported until it is asked for, and a built-in name cannot be taken over.

    Example:
        LOSSES = Registry(noun="loss", group="fedheart.losses", kind=Loss, built_in={...})
        LOSSES.get("dice")
    """

    noun: str
    group: str
    """Of entry points."""
    kind: type[T]
    built_in: Mapping[str, str] = field(default_factory=dict)
    """By name, `module:attribute`."""

    @cached_property
    def _installed(self) -> EntryPoints:
        return entry_points(group=self.group)

    def names(self) -> frozenset[str]:
        return frozenset(self.built_in) | self._installed.names

    def get(self, name: str) -> T:
        if name in self.built_in:
            return resolve_name(self.built_in[name])
        if name not in self._installed.names:
            raise NotInstalled(self.noun, name, self.names())
        with self.blamed(name, "be loaded"):
            found = self._installed[name].load()
            if not isinstance(found, self.kind):
                raise TypeError(f"it is a {type(found).__name__}, not a {self.kind.__name__}")
        return found

    @contextmanager
    def blamed(self, name: str, doing: str) -> Iterator[None]:
        """Report a failure in the block as that of `name`, which could not do `doing`."""
        try:
            yield
        except FedheartError:
            raise
        except Exception as error:
            if is_out_of_memory(error):  # Training can recover from that.
                raise
            installed = name not in self.built_in and name in self._installed.names
            source = f" ({self._installed[name].value})" if installed else ""
            raise PluginError(
                f"The {self.noun} {name!r}{source} could not {doing}: "
                f"{type(error).__name__}: {error}"
            ) from error
