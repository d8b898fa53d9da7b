"""IDX files to test with."""

import gzip
import struct

import numpy as np

from minichain import data

CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, CODES[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def mnist_files(count=20):
    """The four gzipped files, by name, of the first bundled images; and those images."""
    parts = tuple((x[:count], labels[:count]) for x, labels in data.fashion_mnist())
    files = {}
    for name, (x, labels) in zip(["train", "t10k"], parts, strict=True):
        for kind, array in {"images-idx3": np.rint(x[:, 0] * 255), "labels-idx1": labels}.items():
            files[f"{name}-{kind}-ubyte.gz"] = gzip.compress(idx(array.astype(np.uint8)))
    return files, parts
