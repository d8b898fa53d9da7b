"""`check`, as the notebooks call it."""

import os
from dataclasses import replace
from typing import cast

from minichain.arrays import Function
from minichain.course import exercises
from minichain.course.checker.diagnosis import diagnose
from minichain.course.checker.result import Result
from minichain.course.kernels import KernelExercise

STRICT_VARIABLE = "MINICHAIN_STRICT"


def strict_mode() -> bool:
    return os.environ.get(STRICT_VARIABLE) == "1"


def check(
    exercise: str,
    answer: Function | str,
    *,
    demo: bool = False,
    strict: bool | None = None,
    seed: int = 0,
) -> Result:
    """Try `answer` on an exercise and say what, if anything, is wrong with it.

    The answer is a function, or for a kernel its OpenCL C source.

    `demo` marks an answer that is wrong on purpose. In strict mode (also MINICHAIN_STRICT=1), an
    answer that does not pass raises AssertionError, as does a demonstration that does not fail.
    """
    found = exercises.find(exercise)
    if isinstance(found, KernelExercise):
        from minichain.course.kernels import diagnosis  # only now, as it loads OpenCL

        result = diagnosis.diagnose(found, answer, seed)
    else:
        result = diagnose(found, cast(Function, answer), seed)
    if demo:
        result = replace(result, headline=f"Demonstration · {result.headline}")
    wanted = "failed" if demo else "passed"
    if (strict_mode() if strict is None else strict) and result.status not in (wanted, "skipped"):
        raise AssertionError(str(result))
    return result
