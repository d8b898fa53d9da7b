"""The workloads in minichain. Each function returns one step, which waits for its work."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import minichain as mc
from benchmarks.decoding import PROMPT, TOKENS
from minichain import functions as F
from minichain import nn, optim
from minichain.arrays import to_device

Step = Callable[[], object]
BATCHES = 4
rng = np.random.default_rng(0)


class Fitting:
    """Steps through `fit`, each on the same samples."""

    def __init__(self, model: nn.Module, x: Any, labels: Any, device: Any, **options: Any) -> None:
        self.model, self.device = model.to(device), device
        self.train: Any = tuple(np.concatenate([a] * BATCHES) for a in (x, labels))
        self.options = {"batch_size": len(x), "progress": False, **options}
        self.optimizer = optim.Adam(model.parameters(), lr=1e-3)

    def __call__(self, epochs: int = 1) -> list[float]:
        """A step's seconds, in each epoch but the first, whose steps may be recordings.

        `fit` queues a step while the last one runs, and a wait in between would slow it. So a
        device is waited for only at the end of an epoch, whose steps count at their mean.
        """
        stamps, update = [], partial(optim.Adam._update, self.optimizer)
        together = 1 if self.device == "cpu" else BATCHES

        def stamped(*args: Any) -> None:  # a hook or a schedule would change how the step is run
            update(*args)
            if self.device != "cpu" and self.optimizer.t % together == 0:
                self.device.finish()
            stamps.append(time.perf_counter())

        vars(self.optimizer)["_update"] = stamped
        self.history = mc.fit(self.model, self.optimizer, self.train, epochs=epochs, **self.options)
        return (np.diff(stamps[BATCHES - 1 :: together]) / together).tolist()


def mlp(device: Any, scale: int) -> Step:
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    N = 128 * scale
    x = rng.standard_normal((N, 784), np.float32)
    return Fitting(model, x, rng.integers(10, size=N), device)


def cnn_model() -> nn.Module:
    def block(n_in: int, n_out: int) -> tuple[nn.Module, ...]:
        convolution = nn.Convolution2D(n_in, n_out, 3, pad=1)
        return convolution, nn.BatchNormalization(n_out), nn.ReLU(), nn.MaxPooling2D(2)

    return nn.Sequential(*block(1, 32), *block(32, 64), nn.Flatten(), nn.Linear(64 * 7 * 7, 10))


def cnn(device: Any, scale: int) -> Step:
    N = 64 * scale
    x = rng.standard_normal((N, 1, 28, 28), np.float32)
    return Fitting(cnn_model(), x, rng.integers(10, size=N), device)


class CharacterModel(nn.Module):
    def __init__(self) -> None:
        self.embed, self.lstm, self.head = nn.EmbedID(65, 64), nn.LSTM(64, 256), nn.Linear(256, 65)

    def forward(self, ids: Any) -> mc.Tensor:
        hs, _ = self.lstm(self.embed(ids.T))
        return self.head(hs.reshape(-1, 256))


def lstm(device: Any, scale: int) -> Step:
    def loss(y: mc.Tensor, labels: Any) -> mc.Tensor:
        return F.softmax_cross_entropy(y, labels.T.reshape(-1))

    ids, labels = rng.integers(65, size=(2, 32, 64 * scale))
    return Fitting(CharacterModel(), ids, labels, device, loss=loss, replay=True)


class Block(nn.Module):
    def __init__(self, D: int) -> None:
        self.attend = nn.Sequential(nn.LayerNormalization(D), nn.MultiHeadAttention(D, 4, True))
        self.think = nn.Sequential(
            nn.LayerNormalization(D), nn.Linear(D, 4 * D), nn.GELU(), nn.Linear(4 * D, D)
        )

    def forward(self, x: mc.Tensor) -> mc.Tensor:
        x = x + self.attend(x)
        return x + self.think(x)


class Transformer(nn.Module):
    def __init__(self, T: int = 64, D: int = 128) -> None:
        self.embed, self.places = nn.EmbedID(65, D), nn.Parameter(np.zeros((T, D), np.float32))
        self.rest = nn.Sequential(Block(D), Block(D), nn.LayerNormalization(D), nn.Linear(D, 65))

    def forward(self, ids: Any) -> mc.Tensor:
        return self.rest(self.embed(ids) + self.places).reshape(-1, 65)


def transformer(device: Any, scale: int) -> Step:
    def loss(y: mc.Tensor, labels: Any) -> mc.Tensor:
        return F.softmax_cross_entropy(y, labels.reshape(-1))

    ids, labels = rng.integers(65, size=(2, 16 * scale, 64))
    return Fitting(Transformer(), ids, labels, device, loss=loss, replay=True)


def indexing(device: Any, scale: int) -> Step:
    xs = mc.Tensor(to_device(np.ones((64 * scale, 32, 64), np.float32), device), requires_grad=True)

    def step() -> float:
        xs.grad, h = None, xs[0]
        for t in range(1, len(xs)):
            h = F.tanh(h + xs[t])
        (L := h.sum()).backward()
        return L.item()

    return step


def _products(sizes: list[tuple[int, int, int]]) -> Step:
    arrays = {(M, K, N): (np.ones((M, K), "f4"), np.ones((K, N), "f4")) for M, K, N in sizes}
    return lambda: [np.matmul(*arrays[size]).shape for size in sizes]


def _with_gradients(sizes: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    return [each for M, K, N in sizes for each in ((M, K, N), (M, N, K), (N, M, K))]


def lstm_products(device: Any, scale: int) -> Step:
    """Its matrix products, and nothing else."""
    sizes = _with_gradients([(2048, 64, 1024), (2048, 256, 65)])
    return _products([*sizes, (1024, 2048, 256), *[(32, 256, 1024), (32, 1024, 256)] * 64])


def mlp_products(device: Any, scale: int) -> Step:
    sizes = _with_gradients([(128, 256, 256), (128, 256, 10)])
    return _products([(128, 784, 256), *sizes, (256, 128, 784)])


def mlp_floor(device: Any, scale: int) -> Step:
    """Its products, and Adam's twelve passes at their cheapest: in place, on one flat array."""
    products = mlp_products(device, scale)
    p, g, m, v, scratch = np.ones((5, 256 * (785 + 257) + 2570), np.float32)

    def step() -> None:
        products()
        np.add(np.multiply(m, 0.9, m), np.multiply(g, 0.1, scratch), m)
        np.multiply(np.square(g, scratch), 0.001, scratch)
        np.add(np.multiply(v, 0.999, v), scratch, v)
        np.divide(m, np.add(np.sqrt(v, scratch), 1e-8, scratch), scratch)
        np.subtract(p, np.multiply(scratch, 0.001, scratch), p)

    return step


def decoding(device: Any, scale: int) -> Step:
    from minichain.course import language

    model, _ = language.pretrained()
    return lambda: list(language.generate(model, PROMPT, TOKENS))


def tiny(device: Any, scale: int) -> Step:
    x = mc.Tensor([1.0], requires_grad=True)

    def step() -> None:
        x.grad, y = None, x
        for _ in range(500 * scale):
            y = y * 0.999 + 0.001
        y.backward()

    return step


def sgemm(device: Any, M: int, N: int, K: int) -> Step:
    a, b = rng.standard_normal((M, K), np.float32), rng.standard_normal((K, N), np.float32)
    if device != "cpu":
        a, b = device.array(a), device.array(b)
    return lambda: (a @ b)[0, 0].item()
