"""The course as pip installs it, used from outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from pathlib import Path

import pytest

from tests import browser
from tests.project import ROOT, SOLUTIONS


@pytest.mark.install
def test_lab_serves_the_chapters_from_a_wheel_built_from_git(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-deps", f"git+{ROOT.as_uri()}"], check=True)
    # The dependencies are borrowed from this environment; its editable minichain is not.
    (site,) = (tmp_path / "env/lib").glob("python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "env/share").symlink_to(Path(sys.prefix, "share"))
    (tmp_path / "env/etc").symlink_to(Path(sys.prefix, "etc"))

    code = (
        "import minichain as mc; from minichain.course import check; "
        "from minichain.course.widgets.linear import gradient_terms; "
        "gradient_terms(); mc.data.fashion_mnist(); check('linear_gb', sum)._repr_html_(); "
        "print(mc.__file__)"
    )
    used = subprocess.check_output([python, "-c", code], cwd=tmp_path, text=True)
    assert Path(used.strip()).is_relative_to(site)

    course = [python.with_name("minichain")]
    subprocess.run([*course, "lab", "--solutions", "--copy-only"], cwd=tmp_path, check=True)
    assert (tmp_path / "my_solutions" / SOLUTIONS[0].name).read_bytes().count(b"BEGIN SOLUTION")
    subprocess.run([*course, "build", "03", "--out", "class/blank"], cwd=tmp_path, check=True)
    subprocess.run([*course, "grade", "class", "--out", "graded"], cwd=tmp_path, check=True)
    assert b"blank,0,0,0,0,0,0,0," in (tmp_path / "graded/grades.csv").read_bytes()

    with browser.lab_server(tmp_path, python) as (address, token):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{address}/api/contents?token={token}") as reply:
            served = sorted(entry["name"] for entry in json.load(reply)["content"])
    assert served == [path.name for path in SOLUTIONS]
