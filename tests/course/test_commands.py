import os
import subprocess
import sys
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from minichain.course import cli, doctor
from minichain.course.notebooks import build, lab
from minichain.opencl import probe
from minichain.opencl.probe import Probe
from tests.project import ROOT, SOLUTIONS

ANSWER = "def my_f(x):\n    ### BEGIN SOLUTION\n    return x\n    ### END SOLUTION"


def test_lab_copies_the_chapters_and_never_overwrites(tmp_path):
    folder, names = tmp_path / "mes cours é", [path.name for path in SOLUTIONS]
    assert lab.copy_chapters(folder) == names
    (folder / names[0]).write_text("my work")
    (folder / names[1]).unlink()
    assert lab.copy_chapters(folder) == [names[1]]
    assert (folder / names[0]).read_text() == "my work"
    assert sorted(path.name for path in folder.iterdir()) == names


@pytest.mark.parametrize(
    ("words", "folder", "flags"),
    [
        (["--port", "9000"], "my_course", ["--port", "9000"]),
        (["mine", "--no-browser"], "mine", ["--no-browser"]),
    ],
)
def test_lab_passes_flags_on(monkeypatch, tmp_path, words, folder, flags):
    monkeypatch.chdir(tmp_path)
    opened = []
    monkeypatch.setattr(lab, "open_lab", lambda *arguments: opened.append(arguments))
    cli.main(["lab", *words])
    assert opened == [(Path(folder), flags)]


def test_the_default_folder_is_ignored_by_git():
    assert f"/{lab.DEFAULT_FOLDER}/" in (ROOT / ".gitignore").read_text().split()


def test_lab_on_a_file_is_a_plain_error(tmp_path, capsys):
    (tmp_path / "taken").touch()
    assert cli.main(["lab", str(tmp_path / "taken")]) == 1
    assert "taken" in capsys.readouterr().err


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "solutions").mkdir()

    def write(*sources):
        notebook = new_notebook(cells=[new_code_cell(source) for source in sources])
        build.write(notebook, tmp_path / "solutions/00_a.ipynb")
        return tmp_path / "chapters/00_a.ipynb"

    return write


def test_build_cuts_answers_and_labels_cells(checkout):
    guess = "### BEGIN SOLUTION\nculprit = 'x'\n### END SOLUTION"
    chapter = checkout(ANSWER, 'check("f", my_f)', guess)
    assert cli.main(["build"]) == 0
    answer, checked, guessed = build.read(chapter).cells
    assert answer.source == "def my_f(x):\n    # YOUR CODE HERE\n    raise NotImplementedError"
    assert guessed.source == "culprit = None  # YOUR ANSWER HERE"
    assert answer.metadata.nbgrader.solution and checked.metadata.nbgrader.points == 1


def test_build_refuses_a_marker_with_no_partner(checkout, capsys):
    chapter = checkout(ANSWER.replace("### END", "# END"))
    assert cli.main(["build"]) == 1 and not chapter.exists()
    assert "00_a.ipynb: Cell 1 has a marker" in capsys.readouterr().err


def test_build_leaves_a_chapter_that_someone_has_worked_in(checkout):
    chapter = checkout(ANSWER)
    cli.main(["build"])
    worked = build.read(chapter)
    worked.cells[0].execution_count = 1
    build.write(worked, chapter)
    assert cli.main(["build"]) == 1 and build.read(chapter) == worked


def test_a_solution_whose_answer_is_wrong_is_not_stored(checkout, capsys):
    checkout("from minichain.course import check\ncheck('linear_gb', lambda gy: gy)")
    before = Path("solutions/00_a.ipynb").read_bytes()
    assert cli.main(["build", "--run"]) == 1
    assert "not summed over the batch" in capsys.readouterr().err
    assert Path("solutions/00_a.ipynb").read_bytes() == before


def test_doctor_finds_this_install_ready():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "minichain", "doctor"]
    report = subprocess.check_output(command, text=True, env={**os.environ, "PATH": path})
    assert "10,000 training" in report and report.endswith("The course is ready.\n")


@pytest.mark.parametrize("probes", [[], [Probe("a device", "exit status -6")]])
def test_without_opencl_the_course_is_ready_and_the_doctor_has_advice(monkeypatch, capsys, probes):
    monkeypatch.setattr(probe, "probe_devices", lambda: probes)
    assert doctor.report() == 0
    assert "environment.yml" in capsys.readouterr().out


def test_a_broken_package_is_a_finding_with_a_remedy(monkeypatch, capsys):
    monkeypatch.setattr(probe, "probe_devices", list)
    monkeypatch.setitem(sys.modules, "jupyter_core.paths", None)
    assert doctor.report() == 1
    assert "BROKEN widgets" in capsys.readouterr().out
