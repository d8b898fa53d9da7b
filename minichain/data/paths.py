"""The paths that learners type, and what to say when they lead nowhere."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def existing_file(reader: str, path: PathLike) -> Path:
    found = _existing(reader, path)
    if found.is_dir():
        raise IsADirectoryError(f"{reader}: {found} is a folder. Name a file inside it.")
    if not found.is_file():
        raise ValueError(f"{reader}: {found} is a pipe or a device. Save it as a file first.")
    if found.stat().st_size == 0:
        raise ValueError(f"{reader}: {found} is empty. Save or download it again.")
    return found


def existing_folder(reader: str, path: PathLike) -> Path:
    found = _existing(reader, path)
    if not found.is_dir():
        raise NotADirectoryError(
            f"{reader}: {found} is a file, not a folder. If it is an archive, unpack it first."
        )
    return found


def _existing(reader: str, path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        where = "" if found.is_absolute() else f" in {Path.cwd()}"
        raise FileNotFoundError(
            f"{reader}: there is no {found}{where}. Check the spelling, or give the full path."
        )
    return found
