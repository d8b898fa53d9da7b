"""The data that ships with the course."""

from importlib.resources import files

import numpy as np

from minichain.arrays import Array

TrainAndTest = tuple[tuple[Array, Array], tuple[Array, Array]]

FASHION_CLASSES = (
    "T-shirt",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)


def as_examples(pixels: Array, labels: Array) -> tuple[Array, Array]:
    """Bytes as float32 in [0, 1], and labels as int64."""
    return np.divide(pixels, 255, dtype=np.float32), labels.astype(np.int64)


def fashion_mnist() -> TrainAndTest:
    """(x_train, y_train), (x_test, y_test): float32 images (N, 1, 28, 28) in [0, 1], and labels.

    The first 10,000 training and 2,000 test images of Fashion-MNIST, by Han Xiao, Kashif Rasul
    and Roland Vollgraf of Zalando Research (MIT licence).
    """
    with (files("minichain.data") / "fashion_mnist.npz").open("rb") as file, np.load(file) as saved:

        def part(name: str) -> tuple[Array, Array]:
            return as_examples(saved[f"x_{name}"].reshape(-1, 1, 28, 28), saved[f"y_{name}"])

        return part("train"), part("test")


def shakespeare() -> str:
    """Seven plays, from the Open Knowledge Foundation's Open Shakespeare (CC BY 2.5)."""
    return (files("minichain.data") / "shakespeare.txt").read_text(encoding="utf-8")
