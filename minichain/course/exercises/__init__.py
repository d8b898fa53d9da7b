"""The exercises. A module or package named `ch03_linear` holds those of chapter `03_linear`."""

import difflib
import importlib
import pkgutil
from functools import cache
from typing import TypeVar

from minichain.course.checker import Exercise, Hunt

T = TypeVar("T")


def chapters() -> list[str]:
    return sorted(module.name.removeprefix("ch") for module in pkgutil.iter_modules(__path__))


def _defined_in(chapter: str, kind: type[T]) -> list[T]:
    if chapter not in chapters():
        raise ValueError(f"There is no chapter {chapter!r}. There are: {', '.join(chapters())}.")
    module = importlib.import_module(f"{__name__}.ch{chapter}")
    return [value for value in vars(module).values() if isinstance(value, kind)]


def of_chapter(chapter: str) -> list[Exercise]:
    return _defined_in(chapter, Exercise)


def hunt_of(chapter: str) -> Hunt | None:
    return next(iter(_defined_in(chapter, Hunt)), None)


@cache
def homes() -> dict[str, str]:
    """Every exercise's chapter. Unlike `chapter_of`, this imports them all."""
    return {exercise.id: chapter for chapter in chapters() for exercise in of_chapter(chapter)}


@cache
def chapter_of(exercise_id: str) -> str:
    known = []
    for chapter in chapters():
        known += [exercise.id for exercise in of_chapter(chapter)]
        if exercise_id in known:
            return chapter
    closest = difflib.get_close_matches(str(exercise_id), known, n=1)
    advice = f"Did you mean {closest[0]!r}?" if closest else 'Write check("linear", my_linear).'
    raise ValueError(f"There is no exercise {exercise_id!r}. {advice}")


def find(exercise_id: str) -> Exercise:
    return next(e for e in of_chapter(chapter_of(exercise_id)) if e.id == exercise_id)
