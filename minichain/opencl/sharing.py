"""Let the arrays that live within a recorded step take turns in a few buffers."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from minichain.opencl.tape import Command, Slot


def shared_buffers(
    commands: Sequence[Command], sizes: Mapping[Slot, int], pooled: Iterable[int]
) -> list[tuple[int, list[Slot]]]:
    """Buffers for the slots in `sizes`: the bytes of each, and the slots that take turns in it.

    `pooled` are the sizes of blocks that exist already. One that is too large beats a new one.
    """
    first: dict[Slot, int] = {}
    alive: dict[Slot, int] = {}  # a bit for each command from its first use to its last
    for i, command in enumerate(commands):
        for slot in (arg for arg in command.args if isinstance(arg, Slot) and arg in sizes):
            alive[slot] = (2 << i) - (1 << first.setdefault(slot, i))
    groups: list[list[Slot]] = []
    taken: list[int] = []
    for slot in sorted(alive, key=sizes.__getitem__, reverse=True):
        free = next((i for i, bits in enumerate(taken) if not bits & alive[slot]), len(groups))
        if free == len(groups):
            groups.append([])
            taken.append(0)
        groups[free].append(slot)
        taken[free] |= alive[slot]
    spare, buffers = sorted(pooled), []
    for slots in reversed(groups):
        place = bisect_left(spare, needed := sizes[slots[0]])
        buffers.append((spare.pop(place) if place < len(spare) else needed, slots))
    return buffers
