"""Tell from a file's or a folder's name whose it is."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

from minichain.course import exercises

MOODLE = re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_.*")
CANVAS = re.compile(r"(?P<name>.+?)_(?:(?i:late)_)?(?P<id>\d+)_(?P<upload>\d+)_.+")
COPY_MARK = re.compile(r"( ?\(\d+\)|-Copy\d+)$")

Owner = tuple[str, str]
"""A name, and the number that tells namesakes apart."""


def clean(name: str) -> str:
    """macOS spells an accent as a character of its own, and a name may hold undecodable bytes."""
    return unicodedata.normalize("NFC", name).encode(errors="replace").decode()


def _around_chapter(file: str) -> list[str]:
    """Its name, cut at a chapter's. In s_1234_03_linear.ipynb, the 03 is no number of Canvas's."""
    stem = COPY_MARK.sub("", Path(clean(file)).stem)
    return re.split("|".join(exercises.chapters()), stem, flags=re.I)


def _from_a_site(tops: dict[str, bool]) -> dict[str, Owner]:
    files = (top for top, is_folder in tops.items() if not is_folder)
    canvas = {f: found for f in files if (found := CANVAS.fullmatch(" ".join(_around_chapter(f))))}
    # Canvas numbers each upload. A number that recurs is a course's or a year's, as in hw_3_2026_.
    uploads = Counter((found["id"], found["upload"]) for found in canvas.values())
    matches = {f: m for f, m in canvas.items() if uploads[m["id"], m["upload"]] == 1}
    matches |= {top: found for top in tops if (found := MOODLE.fullmatch(clean(top)))}
    return {top: (found["name"], found["id"]) for top, found in matches.items()}


def _name_in(file: str) -> str:
    return next(filter(None, (part.strip(" _-.") for part in _around_chapter(file))), "")


def owners_of(tops: dict[str, bool]) -> dict[str, Owner]:
    """`tops` says of each name whether it is a folder's."""
    own = {
        top: (clean(top) if is_folder else _name_in(top) or clean(Path(top).stem), "")
        for top, is_folder in tops.items()
    }
    return own | _from_a_site(tops)


def names_several_people(tops: dict[str, bool]) -> bool:
    """Whether these look like a class's files and folders, rather than one student's."""
    named = {top if is_folder else _name_in(top) for top, is_folder in tops.items()} - {""}
    return len(named) > 1 or bool(_from_a_site(tops))
