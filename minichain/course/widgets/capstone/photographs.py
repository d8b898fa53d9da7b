"""Still pictures, some of them in colour."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from minichain.arrays import Array
from minichain.course import plots
from minichain.course.look import GRADIENT, INK, PAPER, SERIES, VALUE, WRONG

MAX_NAME = 12


def _show(axes: Axes, image: Array, title: str = "") -> None:
    """`image` is (3, H, W), or grey and (H, W)."""
    pixels = np.moveaxis(image, 0, -1) if image.ndim == 3 else image
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title)
    axes.set_axis_off()


def show_guesses(images: Array, labels: Array, scores: Array, classes: Sequence[str]) -> None:
    """Ten images, each under the class that scored highest, and the right one if it differs."""
    with plots.picture(108, "Ten test images, each with the network's guess.") as figure:
        cells = figure.subplots(1, 10)
        for axes in cells:
            axes.set_axis_off()
        for axes, image, label, guess in zip(cells, images, labels, scores.argmax(1), strict=False):
            _show(axes, image if len(image) == 3 else 1 - image[0])
            said, truth = (classes[k][:MAX_NAME] for k in (guess, label))
            title, colour = (said, INK) if guess == label else (f"{said}\n≠ {truth}", WRONG)
            axes.set_title(title, size=10, weight="normal", color=colour.light, parse_math=False)


def show_search(
    image: Array, target: Array, visited: Sequence[Array], seen: Sequence[Array]
) -> None:
    """A square grid of points at each step of a search for `target`, and what it read there."""
    side = round(len(target) ** 0.5)
    corners = [0, side - 1, -1, -side, 0]
    alt = "A frame slides and turns over a photograph until what it shows matches a given patch."
    with plots.picture(250, alt) as figure:
        panels = figure.subplot_mosaic("AAABC;AAADE")
        _show(panels["A"], image, "The frame, from first (dashed) to last")
        for points in visited[: len(visited) // 2 : 6]:
            panels["A"].plot(*points[corners].T[::-1], color=PAPER.light, lw=0.6, alpha=0.7)
        panels["A"].plot(*visited[0][corners].T[::-1], "--", color=SERIES[2].dark)
        panels["A"].plot(*visited[-1][corners].T[::-1], color=SERIES[2].dark, lw=2.5)
        for key, step in zip("BCD", (0, len(seen) // 10, len(seen) - 1), strict=True):
            _show(panels[key], seen[step].reshape(side, side), f"step {step + 1}")
        _show(panels["E"], target.reshape(side, side), "the patch")


def show_saliency(
    photograph: Array, s: Array, probabilities: Array, classes: Sequence[str]
) -> None:
    """The photograph, the five likeliest classes, and the saliency map of the first."""
    best = np.argsort(-probabilities)[:5]
    alt = f"A photograph classified as {classes[best[0]]}, and the map of the pixels that matter."
    with plots.picture(262, alt) as figure:
        left, middle, right = figure.subplots(1, 3, width_ratios=(1, 1, 0.8))
        _show(left, photograph, "The photograph")
        shades = plots.SIGNED.from_list("saliency", ["black", GRADIENT.light, PAPER.light], N=24)
        middle.imshow(s, cmap=shades, vmin=0, vmax=np.percentile(s, 99.7), interpolation="nearest")
        middle.set_title("Its saliency map")
        middle.set_axis_off()
        right.barh(np.arange(5) + 0.3, probabilities[best], 0.25, color=VALUE.light)
        for row, k in enumerate(best):
            right.text(0, row, f"{classes[k]}: {probabilities[k]:.2%}", size=11, va="center")
        right.set(title="The five likeliest classes", xlim=(0, 1), ylim=(4.7, -0.5))
        right.set_axis_off()
