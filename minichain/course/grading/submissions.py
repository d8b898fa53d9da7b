"""Find out whose each file is, in a folder or a zip. Nothing is unpacked, and nothing written."""

import re
import stat
import unicodedata
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from minichain.course import exercises
from minichain.course.notebooks.saved import LARGEST_MB, Cell, NotANotebook, cells_of

LARGEST_ZIP_GB, MOST_FILES = 2, 50_000
LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}
MOODLE = re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_.*")
CANVAS = re.compile(r"(?P<name>.+?)_(?:(?i:late)_)?(?P<id>\d+)_\d+_.+")

Parts = tuple[str, ...]


@dataclass(frozen=True)
class File:
    name: str
    open: Callable[[], IO[bytes]]

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(path.name, lambda: path.open("rb"))

    def cells(self) -> list[Cell]:
        """Raises NotANotebook, with the reason."""
        try:
            with self.open() as stream:
                content = stream.read(LARGEST_MB * 2**20 + 1)
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise NotANotebook(f"cannot be opened: {error}.") from error
        if content.startswith(b"PK"):
            raise NotANotebook("is an archive, not a notebook. Unpack it and grade again.")
        return cells_of(content)


@dataclass(frozen=True)
class Submission:
    student: str
    files: list[File]


@contextmanager
def open_submissions(source: Path) -> Iterator[list[Submission]]:
    if source.is_dir():
        yield _by_student(dict(files_in(source)), wrapper=None)
    elif not source.exists():
        raise FileNotFoundError(f"There is no {source}.")
    else:
        with _open_zip(source) as archive:
            yield _by_student(dict(_files_in_zip(archive, source.name)), wrapper=source.stem)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name in LITTER


def files_in(folder: Path, inside: Parts = ()) -> Iterator[tuple[Parts, File | None]]:
    """Each file by its path, and None for each folder. Links are not followed."""
    for path in sorted(folder.iterdir()):
        parts = (*inside, path.name)
        if _is_litter(path.name):
            continue
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            yield parts, File(path.name, _refuse_link)
        elif path.is_dir():
            yield parts, None
            yield from files_in(path, parts)
        else:
            yield parts, File.at(path)


def _refuse_link() -> IO[bytes]:
    raise OSError("it is a link, not a file of its own")


def _open_zip(path: Path) -> zipfile.ZipFile:
    if path.stat().st_size > LARGEST_ZIP_GB * 2**30:
        raise ValueError(
            f"{path.name} is over {LARGEST_ZIP_GB} GB. Unpack it, and give the folder."
        )
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path.name} is neither a folder nor a whole zip file.") from error
    except UnicodeDecodeError as error:
        raise ValueError(
            f"The names in {path.name} are not in UTF-8. Unpack it, and give the folder."
        ) from error


def _files_in_zip(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[Parts, File | None]]:
    members = archive.infolist()
    if len(members) > MOST_FILES or sum(m.file_size for m in members) > LARGEST_ZIP_GB * 2**30:
        raise ValueError(
            f"{name} is too large: a zip may hold {MOST_FILES:,} files and {LARGEST_ZIP_GB} GB."
        )
    for member in members:
        path = PureWindowsPath(member.filename)  # which takes either kind of slash
        if path.anchor or ".." in path.parts:
            raise ValueError(f"{name} is refused: {member.filename!r} escapes its folder.")
        if path.parts and not any(map(_is_litter, path.parts)):
            is_link = stat.S_ISLNK(member.external_attr >> 16)
            file = File(path.name, _refuse_link if is_link else partial(archive.open, member))
            yield path.parts, None if member.filename.endswith(("/", "\\")) else file


def _by_student(entries: dict[Parts, File | None], wrapper: str | None) -> list[Submission]:
    while _is_wrapped(entries, wrapper):
        entries, wrapper = {parts[1:]: file for parts, file in entries.items() if parts[1:]}, None
    files: dict[tuple[str, str], list[File]] = defaultdict(list)
    for parts, file in sorted(entries.items()):
        owner = _owner(_clean(parts[0]), is_folder=len(parts) > 1 or file is None)
        files[owner] += [File(_clean("/".join(parts[1:] or parts)), file.open)] if file else []
    if not files:
        raise ValueError("There are no submissions there.")
    namesakes = Counter(name for name, _ in files)
    return [
        Submission(f"{name} ({number})" if namesakes[name] > 1 and number else name, own)
        for (name, number), own in sorted(files.items(), key=lambda item: item[0][0].casefold())
    ]


def _is_wrapped(entries: dict[Parts, File | None], wrapper: str | None) -> bool:
    """Whether one folder holds the whole class, as when a folder was zipped."""
    tops, inner = {parts[0] for parts in entries}, [parts for parts in entries if parts[1:]]
    if len(tops) != 1 or not inner or MOODLE.fullmatch(top := min(tops)):
        return False
    folders = {parts[1] for parts in inner if parts[2:]}
    from_a_site = any(site.fullmatch(parts[1]) for parts in inner for site in (MOODLE, CANVAS))
    return top == wrapper or len(folders) > 1 or from_a_site


def _clean(name: str) -> str:
    """macOS spells an accent as a character of its own, and a name may hold undecodable bytes."""
    return unicodedata.normalize("NFC", name).encode(errors="replace").decode()


def _owner(top: str, is_folder: bool) -> tuple[str, str]:
    """A name, and the number that tells namesakes apart."""
    if found := MOODLE.fullmatch(top):
        return found["name"], found["id"]
    if is_folder:
        return top, ""
    # In s_1234_03_linear.ipynb the 03 is the chapter's, and not Canvas's second number.
    chapter = rf"({'|'.join(exercises.chapters())})( ?\(\d+\)|-\d+|-Copy\d+)?"
    without_chapter = re.sub(chapter, " ", Path(top).stem, flags=re.I)
    if found := CANVAS.fullmatch(without_chapter):
        return found["name"], found["id"]
    return without_chapter.strip(" _-.") or Path(top).stem, ""
