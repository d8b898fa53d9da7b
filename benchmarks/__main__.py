"""Time minichain beside PyTorch, and print the tables of docs/performance.md."""

import argparse
import ctypes.util
import importlib.metadata
import importlib.util
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.race import Entry, Timing, race

TRAINING = ("mlp", "cnn", "lstm", "transformer")
PRODUCTS = ((1024, 1024, 1024), (1000, 777, 513))
Rows = Iterator[list[str]]


@dataclass
class Bench:
    rounds: int
    threads: list[int]
    on_device: list[str]
    """The contenders on the OpenCL device or beside it on the GPU: none, if there is no device."""

    def steps(self) -> Rows:
        """A step's best time, and in brackets its share of PyTorch's on the CPU."""
        contenders = ["PyTorch", "PyTorch tuned", "NumPy", *self.on_device]
        yield ["Step, in ms", "Threads", *contenders]
        for threads in self.threads:
            for workload in (*TRAINING, "tiny"):
                runners = contenders[:3] if workload == "tiny" else contenders
                timings = race([Entry(c, workload, threads=threads) for c in runners], self.rounds)
                yield [workload, str(threads), *_shares(timings, len(contenders))]

    def bare(self) -> Rows:
        """What no step in NumPy can do without, and in brackets its share of PyTorch's step."""
        yield ["NumPy, in ms", "Threads", "PyTorch", "The step", "Its products", "Those and Adam"]
        for threads in self.threads:
            for work, *parts in (("mlp", "mlp_products", "mlp_floor"), ("lstm", "lstm_products")):
                entries = [Entry("NumPy", each, threads=threads) for each in (work, *parts)]
                timings = race([Entry("PyTorch", work, threads=threads), *entries], self.rounds)
                yield [work, str(threads), *_shares(timings, 4)]

    def products(self) -> Rows:
        """GFLOP/s, and in brackets the share of NumPy's BLAS."""
        contenders = ["NumPy", *self.on_device[:2]]
        contenders += ["CLBlast"] if self.on_device and ctypes.util.find_library("clblast") else []
        yield ["SGEMM, in GFLOP/s", "Threads", *contenders]
        for threads in self.threads:
            for size in PRODUCTS:
                timings = race([Entry(c, "sgemm", size, threads) for c in contenders], self.rounds)
                speeds = [2 * math.prod(size) / t.best / 1e9 for t in timings]
                cells = [f"{speed:.3g} ({speed / speeds[0]:.0%})" for speed in speeds]
                yield ["×".join(map(str, size)), str(threads), *cells]

    def memory(self) -> Rows:
        contenders = ["PyTorch", "NumPy", *self.on_device[:1]]
        yield ["Peak memory, in MB", *contenders]
        for workload in TRAINING:
            peaks = [timing.memory for timing in race([Entry(c, workload) for c in contenders], 2)]
            yield [workload, *(f"{peak:.0f} ({peak / peaks[0]:.2f})" for peak in peaks)]

    def scaling(self) -> Rows:
        yield ["Ten times the batch (lstm, indexing: the sequence)", "On", "Time", "Memory"]
        for contender in ("PyTorch", "NumPy", *self.on_device[:1]):
            for workload in (*TRAINING, "indexing"):
                one, ten = race([Entry(contender, workload, (n,)) for n in (1, 10)], self.rounds)
                ratios = ten.best / one.best, ten.memory / one.memory
                yield [workload, contender, *(f"{ratio:.1f} ×" for ratio in ratios)]

    def startup(self) -> Rows:
        """From before the import to the first loss, so with finding the device and compiling."""
        yield ["First OpenCL cnn step", "Seconds"]
        with tempfile.TemporaryDirectory() as cache:
            caches = dict.fromkeys(("POCL_CACHE_DIR", "XDG_CACHE_HOME", "CUDA_CACHE_PATH"), cache)
            for state in ("cold", "cached") if self.on_device else ():
                (timing,) = race([Entry("OpenCL", "cnn")], 0, **caches)
                yield [state, f"{timing.first_step:.2f}"]


def _shares(timings: list[Timing], columns: int) -> list[str]:
    cells = [f"{1e3 * t.best:.3g} ({t.best / timings[0].best:.2f})" for t in timings]
    return cells + [""] * (columns - len(cells))


def _says(code: str) -> str:
    """Ask in another process, to keep this one small: a child's peak memory starts from it."""
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, encoding="utf-8"
    ).stdout.strip()


def main() -> None:
    tables = ("steps", "bare", "products", "memory", "scaling", "startup")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, os.cpu_count() or 1}))
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    if not importlib.util.find_spec("torch"):
        parser.error("PyTorch is the yardstick. Install it with `pip install torch`.")

    device = _says(
        "from minichain import opencl; d = opencl.device();"
        "print(d.name, d.cl_device.driver_version, d.is_gpu)"
    )
    name, _, is_gpu = device.rpartition(" ")
    on_device = ["OpenCL"] if device else []
    if is_gpu == "True" and _says("import torch; print(torch.cuda.is_available())") == "True":
        on_device += ["PyTorch GPU", "PyTorch GPU tuned"]
    versions = (f"{p} {importlib.metadata.version(p)}" for p in ("numpy", "torch", "pyopencl"))
    print(f"Python {sys.version.split()[0]}, {', '.join(versions)}; OpenCL: {name or 'none'}")

    bench = Bench(options.rounds, options.threads, on_device)
    for table in options.only:
        print()
        for i, row in enumerate(getattr(bench, table)()):
            print(f"| {' | '.join(row)} |", flush=True)
            if i == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
