"""Data sets, and cutting them into batches."""

from minichain.data.batching import batches
from minichain.data.bundled import FASHION_CLASSES, fashion_mnist, shakespeare
from minichain.data.images import read_image, read_image_folder
from minichain.data.text import Vocabulary, sequence_batches

__all__ = [
    "FASHION_CLASSES",
    "Vocabulary",
    "batches",
    "fashion_mnist",
    "read_image",
    "read_image_folder",
    "sequence_batches",
    "shakespeare",
]
