"""One contender on one workload, in a process of its own: it times a round whenever asked.

Separate processes keep each contender's threads, heap and peak memory its own.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import psutil

ROUND_SECONDS = 0.25


def build(contender: str, workload: str, size: list[int]) -> Callable[[], object]:
    if contender.startswith("PyTorch"):
        from benchmarks import with_pytorch

        options = {} if workload == "sgemm" else {"tuned": "tuned" in contender}
        place = "cuda" if "GPU" in contender else "cpu"
        return getattr(with_pytorch, workload)(place, *size, **options)

    from benchmarks import with_minichain

    if contender == "NumPy":
        return getattr(with_minichain, workload)("cpu", *size)

    from benchmarks import with_clblast
    from minichain import opencl

    module = with_clblast if contender == "CLBlast" else with_minichain
    return getattr(module, workload)(opencl.device(), *size)


def peak_megabytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**20
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def timed_round(step: Callable[[], object]) -> list[float]:
    times: list[float] = []
    if hasattr(step, "optimizer"):  # it is `fit`, which times its own steps
        while sum(times) < ROUND_SECONDS:
            times += step(len(times) // 4 + 3)  # type: ignore[call-arg, arg-type]
    while len(times) < 2 or sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times


def say(**report: Any) -> None:
    print(json.dumps(report), flush=True)


def main(contender: str, workload: str, size: list[int], threads: int) -> None:
    # Otherwise "one thread" on OpenCL would be two: Python's, and the driver's beside it.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    start = time.perf_counter()
    step = build(contender, workload, size)
    step()
    say(first_step=time.perf_counter() - start)
    for _ in sys.stdin:
        say(times=timed_round(step), memory=peak_megabytes())


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
