"""Marks for the tests that run kernels."""

import pytest

from minichain import opencl
from minichain.opencl import isolated


def _has_device():
    try:
        opencl.device()
    except opencl.NoDevice:
        return False
    return True


HAS_DEVICE = _has_device()
needs_device = pytest.mark.skipif(not HAS_DEVICE, reason="no OpenCL device")
needs_oclgrind = pytest.mark.skipif(
    not (HAS_DEVICE and isolated.oclgrind()), reason="no OpenCL device, or no Oclgrind"
)
