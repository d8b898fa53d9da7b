"""Turn a formula on single entries into one kernel, by running it on symbols.

One ufunc is the shortest such formula. An optimizer's whole update rule is another, and so its
NumPy lines are all that is ever written.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from string import Template
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minichain.arrays import Function, Shape, as_tuple, device_of
from minichain.opencl import layout
from minichain.opencl.array import IMPLEMENTATIONS, DeviceArray, implements, lacking
from minichain.opencl.launching import spread
from minichain.opencl.runtime import C_TYPES, Device, source_of

FLOAT, INT, BOOL = C_TYPES
MOST_AXES = 7
MACROS = {FLOAT: "REAL", INT: "WHOLE", BOOL: "TRUTH"}
"""A kernel defines each as one number or as a vector, so that the same lines serve for both."""

ARITHMETIC: dict[Any, str] = {
    np.add: "{0} + {1}",
    np.subtract: "{0} - {1}",
    np.multiply: "{0} * {1}",
    np.negative: "-{0}",
    np.positive: "{0}",
    np.square: "{0} * {0}",
    np.absolute: "{0} < 0 ? -{0} : {0}",
    np.sign: "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}",
    # Unlike fmax and fmin, these let NaN through, as NumPy does.
    np.maximum: "{0} > {1} || {0} != {0} ? {0} : {1}",
    np.minimum: "{0} < {1} || {0} != {0} ? {0} : {1}",
    np.bitwise_and: "{0} & {1}",
    np.bitwise_or: "{0} | {1}",
    np.where: "{0} != 0 ? {1} : {2}",
}
ON_FLOATS: dict[Any, str] = {
    np.divide: "{0} / {1}",
    np.reciprocal: "1 / {0}",
    np.power: "pow({0}, {1})",
    np.logaddexp: "fmax({0}, {1}) + log1p(exp({0} == {1} ? 0 : -fabs({0} - {1})))",
    **{
        f: f"{f.__name__}({{0}})"
        for f in (np.cos, np.exp, np.expm1, np.floor, np.log, np.log1p, np.sin, np.sqrt, np.tanh)
    },
}
TESTS: dict[Any, str] = {
    np.equal: "{0} == {1}",
    np.not_equal: "{0} != {1}",
    np.less: "{0} < {1}",
    np.less_equal: "{0} <= {1}",
    np.greater: "{0} > {1}",
    np.greater_equal: "{0} >= {1}",
    np.isnan: "{0} != {0}",
    np.isfinite: "isfinite((REAL){0})",
    np.logical_not: "{0} == 0",
    np.logical_and: "{0} != 0 && {1} != 0",
    np.logical_or: "{0} != 0 || {1} != 0",
}
FORMULAS = ARITHMETIC | ON_FLOATS | TESTS


class Symbol(NDArrayOperatorsMixin):
    """A variable in a kernel that is being written. Arithmetic on it adds a line."""

    def __init__(self, recipe: "Recipe", name: str, dtype: np.dtype[Any]) -> None:
        self.recipe, self.name, self.dtype = recipe, name, dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        return self.recipe.compute(ufunc, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self.recipe.compute(function, *args)


class Recipe:
    """A kernel's lines, and the arrays and numbers that they read."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.lines: list[str] = []
        self.arrays: list[DeviceArray] = []
        self.numbers: list[int | float] = []
        self._is_bitwise = False

    def symbol(self, value: Any) -> Symbol:
        if isinstance(value, Symbol):
            return value
        if isinstance(value, (np.ndarray, np.generic)) and value.ndim == 0:
            value = value.item()
        if isinstance(value, (int, float)):
            value = value if abs(value) < 2**31 else float(value)
            # An argument and not a literal, so that a new learning rate needs no new kernel.
            self.numbers.append(value)
            dtype = FLOAT if isinstance(value, float) else BOOL if isinstance(value, bool) else INT
            return self._line(dtype, f"({MACROS[dtype]})n{len(self.numbers) - 1}")
        self.arrays.append(resident(value, self.device))
        return self._line(self.arrays[-1].dtype, f"ENTRY({len(self.arrays) - 1})")

    def compute(self, function: Any, *operands: Any) -> Symbol:
        self._is_bitwise |= function in (np.bitwise_and, np.bitwise_or)
        symbols = [o if type(o) is Symbol else self.symbol(o) for o in operands]
        return self._line(*_expression(function, *[(s.name, s.dtype) for s in symbols]))

    def _line(self, dtype: np.dtype[Any], code: str) -> Symbol:
        name, line = _declaration(len(self.lines), dtype, code)
        self.lines.append(line)
        return Symbol(self, name, dtype)

    @property
    def number_types(self) -> tuple[str, ...]:
        return tuple("float" if isinstance(n, float) else "int" for n in self.numbers)

    def lines_for(self, results: Sequence[Symbol], dtypes: Iterable[Any]) -> tuple[str, ...]:
        """With the lines that store `results` in the arrays after those that are read."""
        pairs = enumerate(zip(results, dtypes, strict=False), len(self.arrays))
        return (
            *self.lines,
            *(f"SET({i}, {_converted(y.name, dtype)});" for i, (y, dtype) in pairs),
        )

    def run(self, results: list[Symbol], outputs: list[DeviceArray]) -> None:
        shape, arrays = outputs[0].shape, [*self.arrays, *outputs]
        lines = self.lines_for(results, (y.dtype for y in outputs))
        lengths, *strides = _walk(shape, *((a.shape, a.strides) for a in arrays))
        pointers = [
            value
            for a, steps in zip(arrays, strides, strict=True)
            for value in (a.buffer, (a.offset, *steps))
        ]
        types = tuple(C_TYPES[a.dtype] for a in arrays)
        is_gpu, source = self.device.is_gpu, _source(types, self.number_types, lines)
        lanes = 1 if self._is_bitwise or set(types) != {"float"} else self.device.lanes
        kernel = self.device.kernel(source, "elementwise", GPU=int(is_gpu), LANES=lanes)
        count = math.prod(shape)
        sizes = spread(self.device, kernel, count, 1)
        kernel(*sizes, count, (1, *lengths), *pointers, *self.numbers)


# An update rule is traced again for every parameter at every step, so its text is kept.


@lru_cache(maxsize=4096)
def _expression(function: Any, *operands: tuple[str, Any]) -> tuple[np.dtype[Any], str]:
    names = [f"(REAL){name}" if function in ON_FLOATS else name for name, _ in operands]
    dtypes = [dtype for _, dtype in operands[function is np.where :]]
    widest = next(dtype for dtype in C_TYPES if dtype in dtypes)
    dtype = BOOL if function in TESTS else FLOAT if function in ON_FLOATS else widest
    return dtype, FORMULAS[function].format(*names)


@lru_cache(maxsize=4096)
def _declaration(number: int, dtype: np.dtype[Any], code: str) -> tuple[str, str]:
    return f"t{number}", f"const {MACROS[dtype]} t{number} = {_converted(code, dtype)};"


def _converted(code: str, dtype: np.dtype[Any]) -> str:
    return f"IS({code})" if dtype == BOOL else code


@lru_cache(maxsize=1024)
def _walk(shape: Shape, *layouts: tuple[Shape, Shape]) -> list[Shape]:
    """The lengths and each array's strides, seven apiece, in the last array's memory order."""
    order = layout.memory_order(layouts[-1][1])
    strides = [layout.broadcast_strides(*each, shape) for each in layouts]
    walk = layout.merged(*(tuple(sizes[axis] for axis in order) for sizes in (shape, *strides)))
    if (missing := MOST_AXES - len(walk[0])) < 0:
        raise ValueError(lacking(f"A walk along more than {MOST_AXES} axes"))
    return [(1,) * missing + sizes for sizes in walk]


@lru_cache(maxsize=1024)
def _source(arrays: tuple[str, ...], numbers: tuple[str, ...], lines: tuple[str, ...]) -> str:
    parameters = [f"global {t} *restrict a{i}, int8 layout{i}" for i, t in enumerate(arrays)]
    parameters += [f"{t} n{i}" for i, t in enumerate(numbers)]
    starts = [f"const int start{i} = locate(index, layout{i});" for i in range(len(arrays))]
    return Template(source_of("common", "elementwise")).substitute(
        parameters=", ".join(parameters),
        starts="\n".join(starts),
        is_dense=" && ".join(f"(uint)layout{i}.s7 <= 1" for i in range(len(arrays))),
        lines="\n".join(lines),
    )


def resident(values: Any, device: Device) -> DeviceArray:
    """`values` on `device`. Only labels, ids and masks are brought over without being asked."""
    if isinstance(values, DeviceArray):
        device._require_own(values)
        return values
    host = np.asarray(values)
    if host.dtype.kind not in "iub":
        raise TypeError(
            f"Mixed devices: a NumPy array of shape {host.shape} meets an array on {device.name}. "
            "Copy it there with device.array(values), or make it there with np.zeros_like(x)."
        )
    return device.array(host)


def device_among(values: Any) -> Device:
    return next(device_of(value) for value in values if isinstance(value, DeviceArray))


def evaluate(formula: Function, *operands: Any, **options: Any) -> Any:
    """`formula(*operands, **options)` as one kernel. The operands broadcast, as in NumPy."""
    recipe = Recipe(device_among(operands))
    result = formula(*map(recipe.symbol, operands), **options)
    shapes = {a.shape for a in recipe.arrays}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes.pop()
    # Laid out as an input is, so that channels-last images stay so.
    whole = (a for a in recipe.arrays if a.shape == shape and 0 not in a.strides)
    order = next((layout.memory_order(a.strides) for a in whole), None)
    results = list(as_tuple(result))
    outputs = [recipe.device.empty(shape, symbol.dtype, order) for symbol in results]
    recipe.run(results, outputs)
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]


@implements(np.copyto)
def assign(target: Any, values: Any) -> None:
    if not isinstance(target, DeviceArray):
        raise TypeError(
            f"Mixed devices: {values!r} cannot be written into a NumPy array. Make that array on "
            "the device, with np.zeros_like(x), or copy this one back with .numpy()."
        )
    if isinstance(values, DeviceArray) and values.buffer is target.buffer:
        values = values.copy()  # or work-items would read what others are writing
    shape = np.shape(values)
    if shape not in ((), target.shape) and np.broadcast_shapes(shape, target.shape) != target.shape:
        raise ValueError(f"An array of shape {shape} does not fit into one of {target.shape}.")
    if target.size and 0 in layout.merged(target.shape, target.strides)[1]:
        raise ValueError("A broadcast array is read-only. Take a .copy() first.")
    recipe = Recipe(device_of(target))
    recipe.run([recipe.symbol(values)], [target])


def _ufunc(function: Any, *operands: Any, out: Any = None, dtype: Any = None, **rest: Any) -> Any:
    if rest or (function is np.where and len(operands) != 3):
        raise TypeError(lacking(f"This form of np.{function.__name__}"))
    on_device = any(isinstance(operand, DeviceArray) for operand in operands)
    result = evaluate(function, *operands) if on_device else function(*operands)
    if out is None:
        return result if dtype is None else result.astype(dtype, copy=False)
    if not np.can_cast(result.dtype, out[0].dtype, "same_kind"):
        raise TypeError(f"A {result.dtype} result cannot be stored in an array of {out[0].dtype}.")
    assign(out[0], result)
    return out[0]


@implements(np.invert)
def _invert(x: DeviceArray) -> Any:
    return x == 0 if x.dtype == BOOL else -1 - x


IMPLEMENTATIONS.update({function: partial(_ufunc, function) for function in FORMULAS})
