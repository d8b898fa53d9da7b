"""Notebooks as students hand them in."""

import csv
import json

from minichain.course.notebooks import build
from tests.project import ROOT

EXERCISES = ["linear_forward", "linear_gx", "linear_gW", "linear_gb", "linear", "lecun_normal"]


def solved():
    solution = json.loads((ROOT / "solutions/03_linear.ipynb").read_bytes())
    return [cell | {"source": "".join(cell["source"])} for cell in solution["cells"]]


def blank():
    return list(build.read(ROOT / "chapters/03_linear.ipynb").cells)


def code(source):
    return {"cell_type": "code", "source": source}


def is_answer(cell):
    return cell["source"].startswith("def my_")


def answered(**bodies):
    """The solution, with these exercises' bodies in place of its own."""
    cells = solved()
    for cell in filter(is_answer, cells):
        head = cell["source"].partition("\n")[0]
        if (name := head[7 : head.index("(")]) in bodies:
            cell["source"] = "\n    ".join([head, *bodies.pop(name).splitlines()])
    assert not bodies
    return cells


def saved(cells):
    return json.dumps({"cells": cells}).encode()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else saved(content))
    return folder


def sheet(out):
    with (out / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}
