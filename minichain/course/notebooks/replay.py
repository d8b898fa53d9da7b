"""Run the definitions that one name needs, and no others."""

import __future__

import ast
from typing import Any
from unittest.mock import Mock

from minichain.course.notebooks.definitions import Definition

# What an answer may call in a notebook, where there is someone to see it or to reply.
JUPYTER = {"display": lambda *_, **__: None, "input": lambda *_: "", "get_ipython": Mock}


class Replay:
    """Runs definitions in the order in which they need each other, wherever their cells stand.

    A name is looked for in each of `sources` in turn.
    """

    def __init__(self, *sources: list[Definition]) -> None:
        self._sources = sources
        self._namespace: dict[str, Any] = {"__name__": "notebook", **JUPYTER}
        postponed = any("annotations" in definition.binds for definition in sources[0])
        self._flags = __future__.annotations.compiler_flag if postponed else 0
        self._bound: dict[Definition, dict[str, Any]] = {}

    def value_of(self, name: str, at: Definition) -> Any:
        """As it stands at the definition `at`, and so do the names that it uses."""
        for definition in self._sources[0]:
            if definition.imports_everything:
                self._run(definition)
        final: dict[str, Definition | None] = {}
        wanted = [name]
        while wanted:
            if (used := wanted.pop()) not in final:
                final[used] = self._binding(used, at)
                self._run(final[used])
            if not wanted:
                wanted = [n for d in self._bound for n in d.uses - final.keys() if _has_code(d)]
        self._restore(final)
        return self._namespace[name]

    def _binding(self, name: str, user: Definition) -> Definition | None:
        """The last definition of `name` before `user`, or else the next."""
        for definitions in self._sources:
            place = definitions.index(user) if user in definitions else None
            if earlier := [d for d in definitions[:place] if name in d.binds]:
                return earlier[-1]
            later = [d for d in definitions if name in d.binds]
            if later and name not in user.binds:
                return later[0]
        return None

    def _run(self, definition: Definition | None) -> None:
        if definition is None or definition in self._bound:
            return
        self._bound[definition] = {}
        needs = {name: self._binding(name, definition) for name in sorted(_read_now(definition))}
        for needed in needs.values():
            self._run(needed)
        if not definition.looks_up_late:
            # It may call a helper, which will look up names of its own.
            self._run_helpers(needs, definition)
        self._restore(needs)
        module = ast.Module([definition.statement], type_ignores=[])
        try:
            exec(compile(module, definition.filename, "exec", self._flags), self._namespace)
        except ImportError:
            if not definition.binds <= self._namespace.keys():
                raise
        held = definition.binds & self._namespace.keys()
        self._bound[definition] = {name: self._namespace[name] for name in held}

    def _run_helpers(self, needs: dict[str, Definition | None], user: Definition) -> None:
        helpers = [d for d in needs.values() if d and _has_code(d)]
        for helper in helpers:
            for name in sorted(helper.uses - needs.keys()):
                needs[name] = found = self._binding(name, user)
                self._run(found)
                helpers += [found] if found and _has_code(found) else []

    def _restore(self, bindings: dict[str, Definition | None]) -> None:
        for name, definition in bindings.items():
            if definition and name in self._bound[definition]:
                self._namespace[name] = self._bound[definition][name]


def _has_code(definition: Definition) -> bool:
    kinds = (ast.FunctionDef, ast.Lambda)
    return any(isinstance(node, kinds) for node in ast.walk(definition.statement))


def _read_now(definition: Definition) -> set[str]:
    """A function's body waits until it is called; its decorators and defaults do not."""
    statement = definition.statement
    if not isinstance(statement, ast.FunctionDef):
        return definition.uses
    header = [*statement.decorator_list, statement.args, *filter(None, [statement.returns])]
    return {node.id for part in header for node in ast.walk(part) if isinstance(node, ast.Name)}
