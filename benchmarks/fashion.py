"""Train the benchmarks' CNN on the whole of Fashion-MNIST. Fails below 90% on the test set."""

import argparse
import math
import sys
import time

import minichain as mc
from benchmarks.with_minichain import cnn_model
from minichain import data, opencl, optim

TARGET = 0.9
BATCH_SIZE = 64


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.fashion", description=__doc__)
    parser.add_argument("folder", nargs="?", help="of the four IDX files (default: download them)")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--numpy", action="store_true", help="train on NumPy, and not on OpenCL")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be 1 or more")
    try:
        device = None if options.numpy else opencl.device()
        folder = options.folder
        train, test = data.read_idx_folder(folder) if folder else data.download_fashion_mnist()
    except (OSError, ValueError, opencl.NoDevice) as error:
        parser.error(str(error))

    mc.manual_seed(0)
    model = cnn_model().to(device or "cpu")
    adam = optim.Adam(model.parameters(), lr=0.002)
    adam.set_schedule(optim.CosineSchedule(options.epochs * math.ceil(len(train[0]) / BATCH_SIZE)))
    start = time.perf_counter()
    mc.fit(model, adam, train, epochs=options.epochs, batch_size=BATCH_SIZE)
    seconds = time.perf_counter() - start
    accuracy = mc.accuracy(model, *test)
    print(
        f"{accuracy:.2%} of {len(test[0]):,} test images, after {options.epochs} × "
        f"{len(train[0]):,} training images in {seconds:.0f} s on "
        f"{device.name if device else 'NumPy'}"
    )
    return int(accuracy < TARGET)


if __name__ == "__main__":
    sys.exit(main())
