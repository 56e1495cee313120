"""Copying the code that an export needs out of this package.

A bundle thus runs the very networks and preparation that trained its weights, for any task, and
there is no second version to keep in step. Only what the wanted names use at run time is copied.
"""

import ast
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from functools import cache
from importlib import import_module

PACKAGE = "scripts"
"""Where a MONAI bundle keeps its code."""


class Sources:
    def __init__(self, wanted: Iterable[str]) -> None:
        """Each of `wanted` is `module:name`. Their packages are copied from; others imported."""
        roots = [tuple(each.split(":")) for each in wanted]
        self._own = {"fedheart", *(module.partition(".")[0] for module, _ in roots)}
        self._kept: dict[str, dict[str, ast.stmt]] = defaultdict(dict)
        self.libraries: set[str] = set()
        """What the copies import, apart from the standard library."""
        for module, name in roots:
            self._keep(module, name)

    def files(self) -> dict[str, str]:
        texts = {f"{PACKAGE}/{_flat(module)}.py": self._text(module) for module in self._kept}
        return {f"{PACKAGE}/__init__.py": "", **texts}

    def _keep(self, module: str, name: str) -> None:
        statement = _definitions(module).get(name)
        if statement is None or name in self._kept[module]:  # A builtin or a local, or done.
            return
        self._kept[module][name] = statement
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            for used in _used(statement):
                self._keep(module, used)
            return
        imported = statement.names[0].name
        origin = getattr(statement, "module", imported)
        if (library := origin.partition(".")[0]) in self._own:
            self._keep(origin, imported)
        elif library not in sys.stdlib_module_names:
            self.libraries.add(library)

    def _text(self, module: str) -> str:
        lines = _source(module).splitlines()
        imports, definitions = ["from __future__ import annotations\n"], []
        for each in sorted(
            set(self._kept[module].values()), key=lambda s: (s.lineno, s.col_offset)
        ):
            if isinstance(each, ast.ImportFrom) and str(each.module).partition(".")[0] in self._own:
                origin = f"{PACKAGE}.{_flat(str(each.module))}"
                imports.append(ast.unparse(ast.ImportFrom(origin, each.names, 0)))
            elif isinstance(each, ast.Import | ast.ImportFrom):
                imports.append(ast.unparse(each))
            else:
                first = min(node.lineno for node in (each, *getattr(each, "decorator_list", ())))
                definitions.append("\n".join(lines[first - 1 : each.end_lineno]))
        heading = f'"""Copied from {module}."""\n\n' + "\n".join(imports)
        return "\n\n\n".join([heading, *definitions]) + "\n"


def target(name: str) -> str:
    """The dotted name of the copy of `module:name`."""
    module, _, attribute = name.partition(":")
    return f"{PACKAGE}.{_flat(module)}.{attribute}"


def _flat(module: str) -> str:
    return module.removeprefix("fedheart.").replace(".", "_")


def _source(module: str) -> str:
    return inspect.getsource(import_module(module))


@cache
def _definitions(module: str) -> dict[str, ast.stmt]:
    """The statement that makes each of a module's names. An import is cut down to that name."""
    found: dict[str, ast.stmt] = {}
    for statement in ast.parse(_source(module)).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                single = ast.copy_location(copy(statement), alias)
                single.names = [alias]
                found[alias.asname or alias.name.partition(".")[0]] = single
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            found[statement.name] = statement
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    found[node.id] = statement
    return found


def _used(node: ast.AST) -> Iterator[str]:
    """The names that `node` reads, apart from its annotations, which are never evaluated."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        yield node.id
    annotations = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in annotations:
            yield from _used(child)
