"""`minichain progress`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from minichain.course import exercises
from minichain.course.grading.marking import Marker, papers_in
from minichain.course.grading.marks import Mark
from minichain.course.grading.submissions import File
from minichain.course.notebooks.shipped import shipped

SIGNS = {"passed": "+", "failed": "x", "todo": ".", "skipped": "-"}


def progress(folder: Path) -> Iterator[str]:
    """Lines that say how far the notebooks in `folder` have got, as last saved."""
    paths = sorted(path for path in folder.glob("*.ipynb") if not path.name.startswith("."))
    if not paths:
        raise ValueError(f"There are no notebooks in {folder}. Give the folder that holds yours.")
    copies: dict[str, list[File]] = defaultdict(list)
    notes: list[str] = []
    for path in paths:
        for *_, chapter in papers_in([File.at(path)], notes):
            copies[chapter].append(File.at(path))

    chapters = [path.stem for path in shipped("chapters")]
    marker, modules = Marker(chapters), [File.at(path) for path in folder.glob("*.py")]
    everything: list[Mark] = []

    def marks_of(chapter: str) -> list[Mark]:
        marks, _ = marker.mark([*copies[chapter], *modules])
        return [mark for mark in marks if exercises.chapter_of(mark.exercise) == chapter]

    with closing(marker.in_parallel(marks_of, chapters)) as marked:
        for chapter, marks in zip(chapters, marked, strict=True):
            signs = " ".join(SIGNS[mark.result.status] for mark in marks)
            passed = sum(mark.result.status == "passed" for mark in marks)
            absent = "" if copies[chapter] else "  (no notebook here)"
            yield f"{chapter:24}{passed:2} of {len(marks):<3} {signs}{absent}"
            yield from (f"    x {_why(mark)}" for mark in marks if mark.result.status == "failed")
            everything += marks

    statuses = [mark.result.status for mark in everything]
    words = {"passed": "passed", "failed": "failed", "todo": "to do", "skipped": "need OpenCL"}
    counts = (f"{statuses.count(s)} {words[s]} ({SIGNS[s]})" for s in SIGNS if s in statuses)
    yield f"\nOf {len(statuses)} exercises: {', '.join(counts)}."
    if left := [mark.exercise for mark in everything if mark.result.status in ("failed", "todo")]:
        yield f"Next: {left[0]}, in {exercises.chapter_of(left[0])}."
    yield from notes


def _why(mark: Mark) -> str:
    titles = [finding.title for finding in mark.result.findings if finding.title]
    if titles:
        return f"{mark.exercise}: {'; '.join(titles)}."
    unrun = [] if mark.result.hints else [finding.text for finding in mark.result.findings]
    return " ".join([mark.result.headline, *unrun])
