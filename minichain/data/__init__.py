"""Data sets, readers for your own files, and cutting data into batches."""

from minichain.data.batching import batches
from minichain.data.bundled import FASHION_CLASSES, fashion_mnist, shakespeare
from minichain.data.downloads import (
    CIFAR10_CLASSES,
    download_cifar10,
    download_fashion_mnist,
    download_mnist,
)
from minichain.data.idx import read_idx, read_idx_folder
from minichain.data.images import read_image, read_image_folder
from minichain.data.text import Vocabulary, read_text, sequence_batches

__all__ = [
    "CIFAR10_CLASSES",
    "FASHION_CLASSES",
    "Vocabulary",
    "batches",
    "download_cifar10",
    "download_fashion_mnist",
    "download_mnist",
    "fashion_mnist",
    "read_idx",
    "read_idx_folder",
    "read_image",
    "read_image_folder",
    "read_text",
    "sequence_batches",
    "shakespeare",
]
