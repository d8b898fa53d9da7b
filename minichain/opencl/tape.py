"""Notes of all that a step asks of a device, with its buffers known only by number."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from minichain.arrays import Shape
from minichain.opencl.array import DeviceArray


class Unrepeatable(Exception):
    """The step does something that its launches alone would not do again."""


@dataclass(frozen=True)
class Slot:
    """A buffer that each replay supplies anew, or a seed that it draws anew."""

    number: int


class Launch(NamedTuple):
    kernel: Any
    grid: Shape
    group: Shape | None
    args: tuple[Any, ...]


class Upload(NamedTuple):
    args: tuple[Slot]
    values: bytes


class Download(NamedTuple):
    """Of the loss."""

    args: tuple[Slot]


Command = Launch | Upload | Download


class Seed(tuple[int, ...]):
    """Two random ints for a kernel."""

    slot: Slot | None = None


def draw_seed(rng: np.random.Generator) -> Seed:
    tape = open_tape.get()
    before = rng.bit_generator.state if tape else {}
    seed = Seed(rng.integers(2**31, size=2).tolist())
    if tape:
        seed.slot = tape.new_slot()
        tape.seeds[seed.slot] = rng
        tape.generators.setdefault(rng, before)
    return seed


class Tape:
    """The first slots are those of `inputs`. Any other buffer from outside is kept as it is."""

    def __init__(self, inputs: Sequence[DeviceArray]) -> None:
        self.inputs, self.device = inputs, inputs[0].device
        self.commands: list[Command] = []
        self.sizes: dict[Slot, int] = {}
        """The bytes of each buffer that the step makes."""
        self.blocks: dict[int, int] = {}
        """The bytes of each block that the pool lent for those, by its handle."""
        self.seeds: dict[Slot, np.random.Generator] = {}
        self.generators: dict[np.random.Generator, Any] = {}
        """Each with its state before the step."""
        self.ranges: list[tuple[DeviceArray, int, int]] = []
        """Ids that nothing has checked yet, how many there may be, and one more that is allowed."""
        self.refusal = ""
        self._count = 0
        # By id, so that the pool may lend a buffer again, as it would with no tape.
        self._slots = {id(array.buffer): self.new_slot() for array in inputs}

    def new_slot(self) -> Slot:
        self._count += 1
        return Slot(self._count - 1)

    def allocated(self, buffer: Any, size: int) -> None:
        self._slots[id(buffer)] = slot = self.new_slot()
        self.sizes[slot] = self.blocks[buffer.int_ptr] = size

    def noted(self, value: Any) -> Any:
        """A kernel's argument, as the tape holds it."""
        if isinstance(value, DeviceArray):
            value = value.buffer
        if isinstance(value, Seed):
            return value.slot or value
        is_memory = isinstance(value, cl.MemoryObjectHolder)
        return self._slots.get(id(value), value) if is_memory else value

    def refuse(self, reason: str) -> None:
        self.refusal = reason  # in case the step catches the error
        raise Unrepeatable(reason)


open_tape: ContextVar[Tape | None] = ContextVar("tape", default=None)
