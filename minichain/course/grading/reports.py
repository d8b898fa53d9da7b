"""What a class's marks are written up as: a spreadsheet, a page for each student, and a report."""

import csv
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from minichain.course import exercises
from minichain.course.cards import templates
from minichain.course.checker.faults import COMMON_FAULTS
from minichain.course.grading.marks import Mark
from minichain.course.kernels import KernelExercise
from minichain.course.kernels.faults import KERNEL_FAULTS
from minichain.course.notebooks import build, export
from minichain.course.notebooks.saved import exercises_in
from minichain.course.notebooks.shipped import shipped

POINTS = {"passed": 1, "failed": 0, "todo": 0, "skipped": ""}


class Named(NamedTuple):
    exercise: str
    mistake: str
    title: str
    says: str


@dataclass
class Row:
    """All that is kept of a student once their page is written."""

    student: str
    page: str
    statuses: dict[str, str]
    mistakes: list[Named]
    notes: list[str]

    @property
    def total(self) -> int:
        return list(self.statuses.values()).count("passed")


class Misconception(NamedTuple):
    first: Named
    exercises: list[str]
    students: list[Row]


def _named(mark: Mark) -> list[Named]:
    own = {m.id: (m.title, m.says) for m in exercises.find(mark.exercise).mistakes}
    general = KERNEL_FAULTS if isinstance(exercises.find(mark.exercise), KernelExercise) else {}
    known = {
        name: said[:2] for table in (COMMON_FAULTS, general, own) for name, said in table.items()
    }
    found = [m for m in dict.fromkeys(mark.result.mistakes) if m in known]
    return [Named(mark.exercise, mistake, *known[mistake]) for mistake in found]


def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r\n]", text) else text


class Reports:
    def __init__(self, folder: Path, chapters: Sequence[str]) -> None:
        self.folder, self.chapters = folder, chapters
        self.exercises = [name for chapter in chapters for name in exercises_in(chapter)]
        solutions = shipped("solutions", chapters) if chapters else []
        export.export(solutions, folder / "chapters", answers=False)
        self.lessons = {
            exercise: (section.title, f"chapters/{path.stem}.html#{section.anchor}")
            for path in solutions
            for exercise, section in export.sections(build.read(path)).items()
        }
        (folder / "feedback").mkdir(exist_ok=True)

    def write_feedback(self, student: str, marks: list[Mark], notes: list[str]) -> Row:
        """The page stands alone and names nobody else, so that it can be sent to the student."""
        # Safe on any file system, and distinct even for names that differ only in case.
        readable = re.sub(r"\W+", "_", student).strip("_")[:40]
        page = f"feedback/{readable}-{hashlib.sha256(student.encode()).hexdigest()[:8]}.html"
        statuses: dict[str, str] = {mark.exercise: mark.result.status for mark in marks}
        row = Row(student, page, statuses, [n for mark in marks for n in _named(mark)], notes)
        by_chapter = defaultdict(list)
        for mark in marks:
            by_chapter[exercises.chapter_of(mark.exercise)].append(mark)
        self._render("feedback.html", page, row=row, by_chapter=by_chapter)
        return row

    def write_class(self, rows: list[Row], waiting: int) -> None:
        # Excel reads UTF-8 only after a byte-order mark.
        with (self.folder / "grades.csv").open("w", encoding="utf-8-sig", newline="") as file:
            sheet = csv.writer(file)
            sheet.writerow(["student", *self.exercises, "total", "note"])
            for row in rows:
                points = [POINTS[row.statuses[exercise]] for exercise in self.exercises]
                note = " ".join(row.notes)
                sheet.writerow([as_text(row.student), *points, row.total, as_text(note)])

        failures = [(row, e) for row in rows for e in row.statuses if row.statuses[e] == "failed"]
        self._render(
            "report.html",
            "report.html",
            rows=rows,
            waiting=waiting,
            counts={e: Counter(row.statuses[e] for row in rows) for e in self.exercises},
            mistakes=self._misconceptions(rows),
            failures=len(failures),
            explained=sum(any(n.exercise == e for n in row.mistakes) for row, e in failures),
        )

    def _misconceptions(self, rows: list[Row]) -> list[Misconception]:
        """Commonest first. A slip that is carried from one exercise into the next is one slip."""
        made: dict[tuple[str, str], list[tuple[Named, Row]]] = defaultdict(list)
        for row in rows:
            for named in row.mistakes:
                made[exercises.chapter_of(named.exercise), named.title].append((named, row))
        found = []
        for cases in made.values():
            names = sorted({n for n, _ in cases}, key=lambda n: self.exercises.index(n.exercise))
            students = list({row.page: row for _, row in cases}.values())
            found.append(Misconception(names[0], [n.exercise for n in names], students))
        return sorted(found, key=lambda misconception: -len(misconception.students))

    def _render(self, template: str, name: str, **values: object) -> None:
        text = templates.get_template(template).render(
            chapters=self.chapters, lessons=self.lessons, **values
        )
        (self.folder / name).write_text(text, encoding="utf-8")
