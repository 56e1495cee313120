"""Copying whole modules into a bundle's `scripts` package.

A bundle thus runs the very networks and preparation that trained its weights, for any task, and
there is no second version to keep in step.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import decode_source
from importlib.util import resolve_name as absolute_name
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name

import fedheart

PACKAGE = "scripts"
"""Where a MONAI bundle keeps its code."""


@dataclass(frozen=True, kw_only=True)
class Copies:
    files: dict[str, str]
    """By path in the bundle."""
    packages: frozenset[str]
    """Those that were copied from."""
    libraries: frozenset[str]
    """What else the copies import, apart from the standard library."""


def copy_modules(names: Iterable[str]) -> Copies:
    """Copy the module of each `module:attribute`, and all that it imports from their packages.

    Example:
        copy_modules(["fedheart.tasks.cmr.stack:StackView"]).files
    """
    waiting = {name.partition(":")[0] for name in names}
    packages = frozenset({"fedheart", *(name.partition(".")[0] for name in waiting)})
    files: dict[str, str] = {}
    seen, libraries, public = set[str](), set[str](), set[str]()
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        if (top := name.partition(".")[0]) not in packages:
            libraries.add(top)
            continue
        module = import_module(name)
        file = inspect.getsourcefile(module) if module.__file__ else None
        source = decode_source(Path(file).read_bytes()) if file else ""
        path = PurePosixPath(PACKAGE, *name.split("."))
        path = path / "__init__.py" if module.__package__ == name else path.with_suffix(".py")
        files[str(path)] = _repointed(source, packages)
        for folder in path.parents[:-1]:  # A package that nothing imports from stays empty.
            files.setdefault(str(folder / "__init__.py"), "")
        for origin, attribute in _imports(ast.parse(source), module.__package__):
            waiting.add(origin)
            if attribute and origin.partition(".")[0] in packages:
                home = inspect.getmodule(resolve_name(f"{origin}.{attribute}"))
                waiting.add(home.__name__ if home else origin)  # It may be a submodule.
                if origin == "fedheart" and home and attribute in fedheart.__all__:
                    public.add(f"from {PACKAGE}.{home.__name__} import {attribute}\n")
    if public:  # The package's own way to load these would look for the originals.
        files[f"{PACKAGE}/fedheart/__init__.py"] += "".join(sorted(public))
    return Copies(
        files=dict(sorted(files.items())),
        packages=packages,
        libraries=frozenset(libraries - sys.stdlib_module_names),
    )


def target(name: str) -> str:
    """The dotted name of the copy of `module:attribute`."""
    return f"{PACKAGE}.{name.replace(':', '.')}"


def _imports(node: ast.AST, here: str | None) -> Iterator[tuple[str, str]]:
    """Each module that `node` imports when it runs, with any name that it takes from there."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, "") for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = absolute_name("." * node.level + (node.module or ""), here)
        yield from ((origin, alias.name.strip("*")) for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, here)


def _repointed(source: str, packages: Iterable[str]) -> str:
    """`source`, importing from the copies of `packages`."""
    own = "|".join(packages)
    for statement, changed in (
        (rf"from ({own})\b", rf"from {PACKAGE}.\2"),
        (rf"import ({own})\b(?=[\w.]* as )", rf"import {PACKAGE}.\2"),
        (rf"import ({own})\b([\w.]*)", rf"import {PACKAGE}.\2\3; from {PACKAGE} import \2"),
    ):
        source = re.sub(rf"(?m)^([ \t]*){statement}", rf"\1{changed}", source)
    return source
