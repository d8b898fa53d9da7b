"""CLBlast's matrix product, as it comes, through its C interface."""

import ctypes
import ctypes.util
from collections.abc import Callable

import numpy as np

from minichain import opencl

ROW_MAJOR, NOT_TRANSPOSED = 101, 111


def sgemm(device: opencl.Device, M: int, N: int, K: int) -> Callable[[], object]:
    if not (path := ctypes.util.find_library("clblast")):
        raise FileNotFoundError("CLBlast is not installed")
    multiply, rng = ctypes.CDLL(path).CLBlastSgemm, np.random.default_rng(0)
    hosts = rng.standard_normal((M, K), np.float32), rng.standard_normal((K, N), np.float32)
    a, b, y = *map(device.array, hosts), device.zeros((M, N))
    size, queue = ctypes.c_size_t, ctypes.c_void_p(device.queue.int_ptr)

    def matrix(x: opencl.DeviceArray) -> tuple[object, ...]:
        return ctypes.c_void_p(x.buffer.int_ptr), size(0), size(x.shape[1])

    def step() -> None:
        status = multiply(
            *(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, size(M), size(N), size(K)),
            *(ctypes.c_float(1), *matrix(a), *matrix(b), ctypes.c_float(0), *matrix(y)),
            *(ctypes.byref(queue), None),
        )
        if status:
            raise RuntimeError(f"CLBlast failed with status {status}")
        device.finish()

    step()
    np.testing.assert_allclose(y.numpy(), hosts[0] @ hosts[1], atol=1e-2)
    return step
