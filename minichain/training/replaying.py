"""Deciding when a step on a device can be recorded and replayed, and taking it so."""

import math
import warnings
from typing import Any

import numpy as np

from minichain import functions as F
from minichain.arrays import Array, Function, device_of
from minichain.nn import Module, Parameter
from minichain.nn.statistics import open_journal
from minichain.optim import Optimizer
from minichain.seeding import generator
from minichain.swapping import anything_swapped
from minichain.tensor import Tensor

MOST_RECORDINGS = 5
"""A step is replayed once two recordings in a row are the same."""


def _is_the_librarys(thing: Any) -> bool:
    return getattr(thing, "__module__", "").startswith("minichain.")


def is_made_of_the_librarys_parts(model: Module, loss: Function) -> bool:
    """If so, every step does the same. Any other function may count, draw or branch."""
    called = [part for _, part in model._walk() if callable(part)]
    is_own = (
        getattr(f, "__module__", "").startswith(("minichain.nn.", F.__name__)) for f in called
    )
    known = loss in (F.softmax_cross_entropy, F.sigmoid_cross_entropy, F.mean_squared_error)
    return known and all(is_own) and not anything_swapped()


class Replayer:
    """Takes the forward and backward passes, and the library's hooks. The update is not recorded.

    It is one launch in any case, and by way of the optimizer's own Python, a schedule, a changed
    `lr` or a hook of the user's works as it always does.
    """

    def __init__(self, model: Module, optimizer: Optimizer, loss: Function, asked: bool) -> None:
        self.model, self.optimizer, self.loss, self._asked = model, optimizer, loss, asked
        self.replays = 0
        self._device = optimizer.parameters[0].device
        self._attempts = MOST_RECORDINGS
        self._batch: Any = None
        self._forget()

    def _forget(self) -> None:
        self._recording: Any = None
        self._replay: Any = None
        self._state = self._description()
        self._is_meddled_with = not all(map(_is_the_librarys, self._callbacks()))

    def _state_slots(self) -> list[tuple[Any, str]]:
        """Where each array is kept that one step may leave for the next."""
        trained, own = set(self.optimizer.parameters), self.model.parameters()
        slots = list(self.model._slots().values())
        slots += [(p, "data") for p in self.optimizer.parameters if p not in set(own)]
        # No `zero_grad` clears these, so each step adds to them.
        return slots + [(p, "grad") for p in own if p not in trained and p.grad is not None]

    def _callbacks(self) -> list[Any]:
        optimizer = self.optimizer
        return [type(optimizer), *optimizer.hooks, *filter(None, [optimizer.schedule])]

    def _description(self) -> list[Any]:
        """All that the launches depend on, besides the arrays."""
        found: list[Any] = [*map(id, self._callbacks())]
        for name, part in self.model._walk():
            if isinstance(part, Module):
                plain = (int, float, str, tuple, type(None))
                settings = {k: v for k, v in vars(part).items() if isinstance(v, plain)}
                found.append((name, id(part), repr(settings)))
            elif isinstance(part, Parameter):
                found.append((name, id(part), part.requires_grad))
            elif isinstance(part, (list, dict)):
                found.append((name, len(part)))
        return found

    def release(self) -> None:
        """Before other work on the device, so that the two share their memory."""
        if self._replay:
            self._replay.release()

    def passes(self, x: Array, t: Array) -> float | None:
        """The loss, with every gradient in place; or None, if this step must be taken as usual.

        That goes for a step whose loss is not finite, so that it fails in the usual way.
        """
        self._batch = self._batch or x.shape
        if self._is_meddled_with and self._description() != self._state:
            self._forget()
        loss = None
        if x.shape == self._batch and (self._replay or self._attempts):
            self.optimizer.zero_grad()
            loss = self._replayed(x, t) if self._replay else self._recorded(x, t)
        if loss is None:
            self.release()
        return loss

    def update(self) -> None:
        if self._is_meddled_with:
            self.optimizer.step()
        else:
            self.optimizer._update(self.optimizer._active())

    def _inputs(self, x: Array, t: Array) -> list[Any]:
        batch = (a.astype(np.float32, copy=False) if a.dtype.kind == "f" else a for a in (x, t))
        sent = [self._device._upload(a, wait=False) for a in batch]  # they are `fit`'s own copies
        return sent + [getattr(*slot) for slot in self._slots]

    def _replayed(self, x: Array, t: Array) -> float | None:
        try:
            inputs = self._inputs(x, t)
        except OverflowError:
            return None
        if not self._replay.fits(inputs):
            self._forget()
            return None
        loss, outputs = self._replay(inputs)
        if not math.isfinite(loss):
            return None
        journal = open_journal.get()
        for (owner, name), array in zip(self._written, outputs, strict=True):
            if journal and isinstance(owner, Module):
                journal.note(owner)
            setattr(owner, name, array)
        self.replays += 1
        return loss

    def _recorded(self, x: Array, t: Array) -> float | None:
        from minichain.opencl.replay import Recording, Replay  # only now is pyopencl needed

        self._attempts, self._slots = self._attempts - 1, self._state_slots()
        before = [(owner, dict(vars(owner))) for owner in (*self.model.modules(), *self._leaves())]
        draws, recording = generator().bit_generator.state, None
        try:
            recording = Recording(self._inputs(x, t))
            loss = self._run(recording)
        except Exception as error:  # if the fault is not the recording's, it will come again
            self._give_up(str(error))
            loss = math.nan
        if recording is None or not math.isfinite(loss):
            for owner, attributes in before:
                vars(owner).clear()
                vars(owner).update(attributes)
            if recording:
                recording.rewind()
            generator().bit_generator.state = draws
            return None
        if self._description() != self._state:
            self._give_up("The model changes an attribute of its own at each step.")
        elif self._recording and recording.repeats(self._recording):
            self._replay, self._attempts = Replay(recording), MOST_RECORDINGS
        elif not self._attempts:
            self._give_up("It does not launch the same kernels on the same values at each step.")
        self._recording = recording
        return loss

    def _leaves(self) -> list[Tensor]:
        return [owner for owner, _ in self._slots if isinstance(owner, Tensor)]

    def _run(self, recording: Any) -> float:
        x, t, *state = recording.tape.inputs
        if any(device_of(array) is not self._device for array in state):
            raise TypeError("Some of the model is not on the device.")
        numpys, ours = _numpys_generator(), generator().bit_generator.state
        with recording.open():
            L = self.loss(self.model(x), t)
            loss = recording.note_loss(L.data)
            L.backward()
            if not self._is_meddled_with:
                self.optimizer._run_hooks()
        if _numpys_generator() != numpys or not recording.draws_only_seeds(generator(), ours):
            raise RuntimeError("It draws random numbers on the host.")
        pairs = zip(self._slots, state, strict=True)
        self._written = [slot for slot, array in pairs if getattr(*slot) is not array]
        self._written += [(p, "grad") for p in self.optimizer._active()]
        recording.close([getattr(*slot) for slot in self._written])
        return loss.item()

    def _give_up(self, reason: str) -> None:
        self._attempts = 0
        if self._asked:
            warnings.warn(
                f"fit: this step cannot be replayed, so it runs as usual. {reason}", stacklevel=5
            )


def _numpys_generator() -> Any:
    return repr(np.random.get_state())  # noqa: NPY002
