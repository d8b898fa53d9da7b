"""Chapter 13 trains on a learner's text when one line is changed."""

import nbformat
import numpy as np
import pytest

from minichain import data, ops
from minichain.course.drawing import png
from tests.project import ROOT

LINE = "text = data.shakespeare()"


def run_on(text, folder):
    """Run the cells from that line to the picture of the gates. Return their names."""
    path = folder / "mine.txt"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    notebook = nbformat.read(ROOT / "chapters/13_lstm.ipynb", 4)
    imports, *cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    code = "\n".join(cells)
    code = code[code.index(LINE) : code.index("\n", code.index("gates_over_text("))]
    code = code.replace(LINE, f"text = data.read_text({str(path)!r})")
    names = {"my_lstm": lambda *arrays: ops.lstm(*arrays)}
    exec(f"{imports}\n{code.replace('gates_over_text(', 'gates = gates_over_text(')}", names)
    return names


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize(
    "text",
    [
        data.shakespeare()[:400].lower(),
        "Мой дядя самых честных правил,\n" * 99,
        "床前明月光。" * 500,
    ],
    ids=["the shortest", "Cyrillic", "no spaces or lines"],
)
def test_the_model_trains_writes_and_shows_its_gates(text, tmp_path):
    names = run_on(text, tmp_path)
    assert names["history"].loss[-1] < names["history"].loss[0] and np.isfinite(names["test_loss"])
    assert names["prime"] in text and len(names["written"]) == 400
    assert "correlation of 0 " not in names["gates"].scene.caption
    png.render(names["gates"].scene)


def test_too_short_a_text_is_told_so(tmp_path):
    with pytest.raises(AssertionError, match="has 399 characters, and needs at least 400"):
        run_on("a" * 399, tmp_path)
