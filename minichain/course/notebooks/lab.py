"""Give a learner their own copy of the chapters, and open it."""

import shutil
import subprocess
import sys
from pathlib import Path

from minichain.course.notebooks.shipped import shipped

DEFAULT_FOLDER = Path("my_course")
SOLUTIONS_FOLDER = Path("my_solutions")


def copy_chapters(folder: Path, kind: str = "chapters") -> list[str]:
    """Copy the chapters that `folder` lacks, and return their names. Nothing is overwritten."""
    first = folder / shipped(kind)[0].name
    if kind == "solutions" and first.exists() and b"BEGIN SOLUTION" not in first.read_bytes():
        raise ValueError(f"{folder} holds chapters to work in. Give the solutions another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    copied = []
    for chapter in shipped(kind):
        target = folder / chapter.name
        if not (target.exists() or target.is_symlink()):
            # By way of another name, so that an interrupted copy is never taken for their work.
            shutil.copyfile(chapter, folder / f".{chapter.name}.part").rename(target)
            copied.append(chapter.name)
    return copied


def lab_command(folder: Path, flags: list[str]) -> list[str]:
    first = shipped("chapters")[0].name
    return [
        *(sys.executable, "-m", "jupyterlab"),
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{first}",
        *flags,
    ]


def open_lab(folder: Path, flags: list[str]) -> int:
    with subprocess.Popen(lab_command(folder, flags)) as server:
        while server.returncode is None:
            try:
                server.wait()
            except KeyboardInterrupt:  # JupyterLab gets Ctrl-C too, and asks before it stops
                continue
    return server.returncode
