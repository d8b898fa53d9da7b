"""Record a step's launches, and queue them again with none of the Python that worked them out."""

import copy
import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyopencl as cl

from minichain.arrays import device_of
from minichain.opencl.array import DeviceArray
from minichain.opencl.kernel import as_argument
from minichain.opencl.launching import launch_teams
from minichain.opencl.rewriting import with_passes_fused, with_weights_packed_once
from minichain.opencl.runtime import Device
from minichain.opencl.sharing import shared_buffers
from minichain.opencl.tape import Download, Launch, Slot, Tape, Upload, draw_seed, open_tape


def _layouts(arrays: Sequence[DeviceArray]) -> list[tuple[Any, ...]]:
    return [(a.dtype, a.shape, a.strides, a.offset) for a in arrays]


class Recording:
    """A step from `inputs` to a loss and some outputs. It is really run, as it is recorded."""

    def __init__(self, inputs: Sequence[DeviceArray]) -> None:
        self.tape, self.layouts = Tape(inputs), _layouts(inputs)
        self.outputs: list[tuple[Any, ...]] = []

    @contextmanager
    def open(self) -> Iterator[None]:
        token = open_tape.set(self.tape)
        try:
            yield
        finally:
            open_tape.reset(token)
        if self.tape.refusal:
            self.tape.refuse(self.tape.refusal)

    def note_loss(self, loss: DeviceArray) -> DeviceArray:
        """Returns a copy, which is NaN if an id or a label was out of range."""
        loss = loss.copy()
        for ids, count, ignored in self.tape.ranges:
            launch_teams("spoil_if_outside", 1, None, ids, ids.size, count, ignored, loss)
        self.tape.ranges.clear()
        self.tape.commands.append(Download((self.tape.noted(loss),)))
        return loss

    def close(self, outputs: Sequence[DeviceArray]) -> None:
        pairs = zip(outputs, _layouts(outputs), strict=True)
        self.outputs = [(self.tape.noted(array), *layout) for array, layout in pairs]
        self.tape.inputs = ()

    def draws_only_seeds(self, rng: np.random.Generator, before: Any) -> bool:
        """Whether the tape accounts for all that `rng` has given since it was in that state."""
        twin = copy.deepcopy(rng)
        twin.bit_generator.state = before
        for _ in filter(lambda drawn: drawn is rng, self.tape.seeds.values()):
            draw_seed(twin)
        return twin.bit_generator.state == rng.bit_generator.state

    def rewind(self) -> None:
        for rng, state in self.tape.generators.items():
            rng.bit_generator.state = state

    def repeats(self, other: "Recording") -> bool:
        mine, theirs = (
            (each.layouts, each.tape.commands, each.tape.seeds, each.outputs)
            for each in (self, other)
        )
        return mine == theirs


class Replay:
    """Each launch has a kernel object of its own, whose arguments stay set.

    Inputs and outputs are other buffers at each step, as they would be with no replay. So an array
    that anyone holds is never written into, and a step that goes wrong can simply be dropped.
    """

    def __init__(self, recording: Recording) -> None:
        tape = recording.tape
        self.device: Device = tape.device  # type: ignore[assignment]
        self._layouts, self._outputs = recording.layouts, recording.outputs
        self._sizes, self._seeds = tape.sizes, tape.seeds
        self._fresh = [*{slot: 0 for slot, *_ in self._outputs if slot in tape.sizes}]
        self.commands = with_weights_packed_once(tape, with_passes_fused(tape, kept=self._fresh))
        self._kernels: list[Any] = [
            c.kernel.twin() if isinstance(c, Launch) else None for c in self.commands
        ]
        own = {slot: size for slot, size in tape.sizes.items() if slot not in self._fresh}
        self._sharing = shared_buffers(self.commands, own, tape.blocks.values())
        self._scratch: dict[Slot, Any] = {}
        self._changing: list[tuple[Any, int, Slot]] = []

    def _bind(self) -> None:
        """Find memory for the buffers that live within the step, and set the lasting arguments."""
        scratch: dict[Slot, Any] = {}
        changing = []
        for size, slots in self._sharing:
            scratch |= dict.fromkeys(slots, self.device.allocate(size))
        for command, kernel in zip(self.commands, self._kernels, strict=True):
            for place, arg in enumerate(command.args if kernel else ()):
                if not isinstance(arg, Slot):
                    kernel.set_arg(place, as_argument(arg))
                elif arg in scratch:
                    kernel.set_arg(place, scratch[arg])
                else:
                    changing.append((kernel, place, arg))
        self._scratch, self._changing = scratch, changing

    def release(self) -> None:
        """Hand the memory back to the pool, for other work. The next step takes it again."""
        self._scratch, self._changing = {}, []

    def fits(self, inputs: Sequence[Any]) -> bool:
        return (
            all(device_of(a) is self.device for a in inputs) and _layouts(inputs) == self._layouts
        )

    def __call__(self, inputs: Sequence[DeviceArray]) -> tuple[float, list[DeviceArray]]:
        """The loss and the outputs. If the loss is not finite, no seed has been used up."""
        if not self._changing:
            self._bind()
        device, queue = self.device, self.device.queue
        states = {rng: rng.bit_generator.state for rng in self._seeds.values()}
        given = {Slot(i): array.buffer for i, array in enumerate(inputs)}
        given |= {slot: device.allocate(self._sizes[slot]) for slot in self._fresh}
        given |= {slot: as_argument(draw_seed(rng)) for slot, rng in self._seeds.items()}
        for kernel, place, slot in self._changing:
            kernel.set_arg(place, given[slot])

        loss, copies = np.empty(1, np.float32), []
        for command, kernel in zip(self.commands, self._kernels, strict=True):
            if isinstance(command, Launch):
                event = cl.enqueue_nd_range_kernel(queue, kernel, command.grid, command.group)
                device._launched(command.kernel.name, event)
                continue
            buffer = ChainMap(given, self._scratch)[command.args[0]]
            is_upload = isinstance(command, Upload)
            ends = (buffer, command.values) if isinstance(command, Upload) else (loss, buffer)
            copies.append(cl.enqueue_copy(queue, *ends, is_blocking=False))
            device.copies["to_device" if is_upload else "to_host"] += 1
        queue.flush()
        for event in copies:  # the backward pass goes on meanwhile
            event.wait()

        if not math.isfinite(loss[0]):
            for rng, state in states.items():
                rng.bit_generator.state = state
        outputs = [
            DeviceArray(device, given[buffer] if isinstance(buffer, Slot) else buffer, *layout)
            for buffer, *layout in self._outputs
        ]
        return loss.item(), outputs
