"""Take an answer out of a saved notebook, with the imports and helpers that it uses.

Later chapters, grading and `minichain progress` all do it this way.
"""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from minichain.course import exercises
from minichain.course.kernels import KernelExercise
from minichain.course.notebooks.definitions import Definition, definitions_in
from minichain.course.notebooks.replay import Replay
from minichain.course.notebooks.saved import (
    ANSWER,
    CHECK,
    Cell,
    NotANotebook,
    cells_of,
    chapters_in,
    given_cells,
)


class NoAnswer(LookupError):
    """The notebook does not hold the answer, in a form that runs."""


@cache
def given_definitions(chapter: str) -> list[Definition]:
    """The chapter as handed out. It supplies what a deleted cell had."""
    return [d for cell in given_cells(chapter) for d in definitions_in(cell, f"{chapter} as given")]


class Workbook:
    """One chapter's notebook, as someone left it."""

    def __init__(self, name: str, cells: list[Cell], chapter: str) -> None:
        self.name, self._given = name, given_definitions(chapter)
        self._own: list[Definition] = []
        self._broken: dict[str, str] = {}
        self._checks = [
            (cell.number, name) for cell in cells for name in CHECK.findall(cell.source)
        ]
        # A cell that is no longer of the code type counts for less than any that is.
        for cell in sorted(cells, key=lambda cell: cell.is_code):
            try:
                self._own += filter(self._is_written, definitions_in(cell, name))
            except SyntaxError as error:
                for names in ANSWER.findall(cell.source) if cell.is_code else ():
                    where = f"cell {cell.number}, line {error.lineno}: {error.msg}"
                    self._broken[f"my_{''.join(names)}"] = where

    def _is_written(self, definition: Definition) -> bool:
        """A spare copy of a blank exercise must not hide the answer."""
        if not _is_answer(definition):
            return True
        match definition.statement:
            case ast.FunctionDef(body=[only] | [ast.Expr(ast.Constant()), only]):
                if ast.unparse(only).startswith("raise NotImplementedError"):
                    return False
        text, rivals = ast.dump(definition.statement), self._given
        return all(text != ast.dump(d.statement) for d in rivals if d.binds == definition.binds)

    def has_written(self, exercise: str) -> bool:
        return any(f"my_{exercise}" in definition.binds for definition in self._own)

    def answer(self, exercise: str) -> Any:
        """Run the last definition of `my_<exercise>` and what it needs, and nothing else."""
        name = f"my_{exercise}"
        if name in self._broken and not self.has_written(exercise):
            raise NoAnswer(
                f"{self.name}, as last saved, has no cell that defines `{name}` and compiles "
                f"({self._broken[name]})."
            )
        try:
            place, here = self._checked_at(exercise), Definition(ast.Pass(), "", 0, set(), set())
            own = [*self._own[:place], here, *self._own[place:]]
            return Replay(own, self._given).value_of(name, here)
        except (Exception, SystemExit) as error:
            reason = f"Something that `{name}` needs in {self.name} raises {error!r}."
            raise NoAnswer(reason) from error

    def _checked_at(self, exercise: str) -> int:
        """How many definitions come before its check. Later ones may reuse a helper's name."""
        places = [i for i, d in enumerate(self._own) if f"my_{exercise}" in d.binds]
        if not places:
            return len(self._own)
        cell = self._own[places[-1]].cell
        ends = [number for number, name in self._checks if name == exercise and number >= cell]
        ends += [d.cell - 1 for d in self._own if d.cell > cell and _is_answer(d)]
        later = range(places[-1] + 1, len(self._own))
        return next((i for i in later if ends and self._own[i].cell > min(ends)), len(self._own))


def _is_answer(definition: Definition) -> bool:
    return any(name.startswith("my_") for name in definition.binds)


def saved_answer(exercise: str, folder: str | Path = ".") -> Any:
    """Your `my_<exercise>`, as last saved in its chapter's notebook in `folder`.

    If it cannot be had, the result counts as still to write, and says why when it is checked.
    """
    try:
        return _workbook_with(exercise, Path(folder)).answer(exercise)
    except NoAnswer as error:
        reason = str(error)
    if isinstance(exercises.find(exercise), KernelExercise):
        return f"#error {reason}"

    def missing(*args: Any, **options: Any) -> Any:
        raise NotImplementedError(reason)

    missing.__name__ = f"my_{exercise}"
    return missing


def _workbook_with(exercise: str, folder: Path) -> Workbook:
    """The notebook of the chapter's own name, unless the answer is only in a renamed copy."""
    chapter = exercises.chapter_of(exercise)
    usual, blank = folder / f"{chapter}.ipynb", []
    problem = f"There is no {usual.name} in this folder to take it from."
    for path in sorted(folder.glob("*.ipynb"), key=lambda path: (path != usual, path)):
        try:
            cells = cells_of(path.read_bytes())
        except (OSError, NotANotebook) as error:
            problem = f"{path.name} {error}" if path == usual else problem
            continue
        mentions = any(f"my_{exercise}" in cell.source for cell in cells)
        if path == usual or (mentions and chapter in chapters_in(cells)):
            blank.append(Workbook(path.name, cells, chapter))
            if blank[-1].has_written(exercise):
                return blank[-1]
    if not blank:
        raise NoAnswer(problem)
    return blank[0]
