"""Take an answer out of a saved notebook, with the imports and helpers that it uses."""

import ast
import json
import linecache
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from minichain.course import exercises
from minichain.course.kernels import KernelExercise

DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)


class NoAnswer(LookupError):
    """The notebook cannot be read, or does not hold the answer."""


@dataclass(eq=False)
class _Definition:
    statement: ast.stmt
    filename: str
    binds: set[str]
    uses: set[str]


def saved_answer(exercise: str, folder: str | Path = ".") -> Any:
    """Your `my_<exercise>`, as last saved in its chapter's notebook in `folder`.

    If it cannot be had, the result counts as still to write, and says why when it is checked.
    """
    name = f"my_{exercise}"
    try:
        return read_answer(Path(folder, f"{exercises.chapter_of(exercise)}.ipynb"), name)
    except NoAnswer as error:
        reason = str(error)
    if isinstance(exercises.find(exercise), KernelExercise):
        return f"#error {reason}"

    def missing(*args: Any, **options: Any) -> Any:
        raise NotImplementedError(reason)

    missing.__name__ = name
    return missing


def read_answer(path: Path, name: str) -> Any:
    """Run the last definition of `name` and what it needs, and nothing else in the notebook."""
    definitions = list(_definitions(path))
    if not any(name in definition.binds for definition in definitions):
        raise NoAnswer(
            f"{path.name}, as last saved, has no cell that defines `{name}` and compiles."
        )
    namespace: dict[str, Any] = {"__name__": path.stem}
    try:
        for definition in _needed(definitions, name):
            module = ast.Module([definition.statement], type_ignores=[])
            exec(compile(module, definition.filename, "exec"), namespace)
    except Exception as error:
        raise NoAnswer(f"Something that `{name}` needs in {path.name} raises {error!r}.") from error
    return namespace[name]


def _needed(definitions: list[_Definition], name: str) -> list[_Definition]:
    needed: set[_Definition] = set()
    wanted = [(name, len(definitions))]
    while wanted:
        wanted_name, before = wanted.pop()
        places = [i for i, d in enumerate(definitions[:before]) if wanted_name in d.binds]
        if places and (definition := definitions[places[-1]]) not in needed:
            needed.add(definition)
            # A function looks names up when it is called; an assignment, where it stands.
            late = isinstance(definition.statement, (ast.FunctionDef, ast.ClassDef))
            wanted += [(used, places[-1]) for used in definition.uses]
            if isinstance(definition.statement, ast.Import):  # `import a.b` adds to `import a.c`
                wanted.append((wanted_name, places[-1]))
            wanted += [(used, len(definitions)) for used in definition.uses if late]
    return [definition for definition in definitions if definition in needed]


def _code_cells(path: Path) -> dict[int, str]:
    # Plain JSON, as importing nbformat would add two seconds to the start of every chapter.
    try:
        cells = enumerate(json.loads(path.read_bytes())["cells"], 1)
        return {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except FileNotFoundError as error:
        raise NoAnswer(f"There is no {path.name} in this folder to take it from.") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NoAnswer(f"{path.name} cannot be read as a notebook: {error}") from error


def _definitions(path: Path) -> Iterator[_Definition]:
    for number, cell in _code_cells(path).items():
        filename = f"<{path.name}, cell {number}>"
        try:
            source = TransformerManager().transform_cell(cell)
            statements = [s for s in ast.parse(source).body if isinstance(s, DEFINITIONS)]
            found = [_Definition(s, filename, *_names(s)) for s in statements]
        except SyntaxError:
            continue
        # So that an exception can be shown at the learner's line.
        linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
        yield from found


def _names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The global names that a statement binds, and those that it reads."""
    top = symtable.symtable(ast.unparse(statement), "<cell>", "exec")
    binds = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    uses, scopes = set(), [top]
    while scopes:
        scope = scopes.pop()
        uses |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
        scopes += scope.get_children()
    return binds, uses
