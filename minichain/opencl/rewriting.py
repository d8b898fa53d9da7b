"""What can be saved once a whole step is in view."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

from minichain.opencl.activation import IDENTITY
from minichain.opencl.launching import own_source, parts_of
from minichain.opencl.products import cpu_source, gpu_source
from minichain.opencl.tape import Command, Launch, Slot, Tape

Users = Callable[[list[str], Any], list[Launch]]
Replacements = dict[int, Command | None]
"""By a command's id. None drops it."""

# The kernels that use each of the arrays which then need never exist.
MULTIPLIED = ["product", "activate_all"]
NORMALIZED = ["batch_normalize", "activate_all"]
ACTIVATED = ["activate_all", "max_pool", "activation_backward"]
WINNERS = ["max_pool", "max_pool_backward"]
G_ACTIVATED = ["max_pool_backward", "activation_backward"]
G_NORMALIZED = ["activation_backward", "normalization_sums", "normalization_gx"]


def with_weights_packed_once(tape: Tape, commands: Iterable[Command]) -> list[Command]:
    """A step writes into none of its inputs, so the same view of one packs to the same panels."""
    first: dict[Any, Slot] = {}
    same: dict[Slot, Slot] = {}
    kept: list[Command] = []
    for command in commands:
        if isinstance(command, Launch):
            *source, panels = command.args
            is_pack = _name(command) == "pack"
            is_input = is_pack and isinstance(source[2], Slot) and source[2] not in tape.sizes
            if is_input and first.setdefault(tuple(source), panels) != panels:
                same[panels] = first[tuple(source)]
                continue
            args = (same.get(arg, arg) if isinstance(arg, Slot) else arg for arg in command.args)
            command = command._replace(args=tuple(args))
        kept.append(command)
    return kept


def with_passes_fused(tape: Tape, kept: Collection[Slot]) -> list[Command]:
    """Neighbouring passes as one, where nothing else reads what lies between them.

    `kept` are the buffers that outlive the step.
    """
    users: dict[Any, list[Any]] = defaultdict(list)
    for command in tape.commands:
        for slot in {arg for arg in command.args if isinstance(arg, Slot)}:
            users[slot].append(command)

    def only_used_by(names: list[str], slot: Any) -> list[Launch]:
        if slot in kept or slot not in tape.sizes or list(map(_name, users[slot])) != names:
            raise LookupError
        return users[slot]

    replaced: Replacements = {}
    for command in tape.commands:
        if isinstance(command, Launch) and (rule := RULES.get(_name(command))):
            with suppress(LookupError):
                replaced |= rule(tape, command, only_used_by)
    return [each for command in tape.commands if (each := replaced.get(id(command), command))]


def _name(command: Command) -> str:
    """A user's kernel has none, whatever it is called."""
    sources = own_source(), cpu_source(), gpu_source()
    is_own = isinstance(command, Launch) and command.kernel.source in sources
    return command.kernel.name if is_own else ""  # type: ignore[union-attr]


def _activated_product(tape: Tape, activate: Launch, only_used_by: Users) -> Replacements:
    """A product can apply an activation before it stores its result."""
    _, _, z, y, *activation = activate.args
    product, _ = only_used_by(MULTIPLIED, z)
    if product.args[-2:] != IDENTITY.arguments or tape.sizes[z] != tape.sizes[y]:
        return {}
    args = (y if arg == z else arg for arg in product.args[:-2])
    return {id(product): product._replace(args=(*args, *activation)), id(activate): None}


def _pooled_normalization(tape: Tape, pool: Launch, only_used_by: Users) -> Replacements:
    """Batch normalization, an activation and max pooling.

    Every activation here rises with its input, so the same pixel wins before it as after it. Only
    the winners need be activated, and only they have a share in the sums for ggamma and gbeta.
    """
    activate, _, slope = only_used_by(ACTIVATED, pool.args[2])
    normalize, _ = only_used_by(NORMALIZED, activate.args[2])
    _, spread = only_used_by(WINNERS, pool.args[4])
    only_used_by(G_ACTIVATED, spread.args[3])
    _, sums, gx = only_used_by(G_NORMALIZED, slope.args[4])
    new = _fused(tape, normalize, activate, pool, spread, sums, gx)
    fits = all(max(each.group or ()) <= each.kernel.max_group_size for each in new)
    if not fits or normalize.args[:2] != spread.args[:2]:  # the same table of pixels
        return {}
    dropped: Replacements = dict.fromkeys(map(id, (normalize, activate, slope)))
    return dropped | dict(zip(map(id, (pool, spread, sums, gx)), new, strict=True))


RULES = {"activate_all": _activated_product, "max_pool": _pooled_normalization}
"""By the kernel from which each looks around."""


def _fused(
    tape: Tape,
    normalize: Launch,
    activate: Launch,
    pool: Launch,
    spread: Launch,
    sums: Launch,
    gx: Launch,
) -> list[Launch]:
    """What takes the place of each of the last four."""
    _, _, x, mean, scale, gamma, beta, _ = normalize.args
    outputs, _, _, y, winners, *geometry = pool.args
    activation, gy = activate.args[4:], spread.args[2]
    won, gz = tape.new_slot(), tape.new_slot()
    tape.sizes[won] = tape.sizes[gz] = tape.sizes[y]

    def like(launch: Launch, name: str, *args: Any) -> Launch:
        """Another kernel of the same program, on the same table."""
        kernel = launch.kernel.sibling(name)
        return launch._replace(kernel=kernel, args=(*launch.args[:2], *args))

    statistics, span = (mean, scale), parts_of(outputs, sums.args[0])
    forward = (x, *statistics, gamma, beta, won, y, winners, *activation, *geometry)
    backward = (x, gz, winners, *statistics, gamma, *gx.args[7:], *geometry)
    return [
        like(pool, "normalize_activate_pool", *forward),
        like(pool, "activation_backward", y, gy, gz, *activation),
        like(sums, "normalization_sums", won, gz, *statistics, sums.args[6], outputs, span),
        like(gx, "pooled_normalization_gx", *backward),
    ]
