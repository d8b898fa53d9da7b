"""The cases recorded from Chainer."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from minichain.arrays import device_of, to_device

FOLDER = Path(__file__).parent / "chainer_cases"
INDEX = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))["cases"]


def chainer_cases(*ops):
    """Test parameters, each with `op`, `hyper`, and `arrays[group][name]`."""
    assert set(ops) <= {case["op"] for case in INDEX}
    return [
        pytest.param(_loaded(case), id=f"{case['op']}-{case['name']}")
        for case in INDEX
        if case["op"] in ops
    ]


def _loaded(case):
    with np.load(FOLDER / case["file"]) as saved:
        arrays = {
            group: {name: saved[f"{case['name']}/{group}/{name}"] for name in names}
            for group, names in case["arrays"].items()
        }
    return SimpleNamespace(op=case["op"], name=case["name"], hyper=case["hyper"], arrays=arrays)


class Backend:
    """NumPy in float64, or a device in float32."""

    def __init__(self, device):
        self.device, self.dtype = device, np.float32 if device else np.float64

    def array(self, values):
        floats = values.dtype.kind == "f"
        return to_device(values.astype(self.dtype) if floats else values, self.device)

    def model(self, model):
        return model.astype(self.dtype).to(self.device)

    def assert_agrees(self, ours, theirs, rtol=1e-9, atol=1e-9):
        assert device_of(ours) is self.device
        assert np.shape(ours) == np.shape(theirs)
        if self.device:
            rtol, atol = 2e-5, 2e-6 * np.abs(theirs).max(initial=1)
        np.testing.assert_allclose(to_device(ours, None), theirs, rtol=rtol, atol=atol)
