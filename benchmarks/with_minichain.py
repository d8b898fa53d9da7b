"""The workloads in minichain. Each function returns one step, which waits for its work."""

from collections.abc import Callable
from typing import Any

import numpy as np

import minichain as mc
from minichain import functions as F
from minichain import nn, optim

Step = Callable[[], object]
rng = np.random.default_rng(0)


def _training(model: nn.Module, x: Any, labels: Any, device: Any) -> Step:
    optimizer = optim.Adam(model.to(device).parameters(), lr=1e-3)

    def step() -> float:
        optimizer.zero_grad()
        loss = F.softmax_cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def mlp(device: Any, scale: int) -> Step:
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    N = 128 * scale
    x = rng.standard_normal((N, 784), np.float32)
    return _training(model, x, rng.integers(10, size=N), device)


def cnn_model() -> nn.Module:
    def block(n_in: int, n_out: int) -> tuple[nn.Module, ...]:
        convolution = nn.Convolution2D(n_in, n_out, 3, pad=1)
        return convolution, nn.BatchNormalization(n_out), nn.ReLU(), nn.MaxPooling2D(2)

    return nn.Sequential(*block(1, 32), *block(32, 64), nn.Flatten(), nn.Linear(64 * 7 * 7, 10))


def cnn(device: Any, scale: int) -> Step:
    N = 64 * scale
    x = rng.standard_normal((N, 1, 28, 28), np.float32)
    return _training(cnn_model(), x, rng.integers(10, size=N), device)


class CharacterModel(nn.Module):
    def __init__(self) -> None:
        self.embed, self.lstm, self.head = nn.EmbedID(65, 64), nn.LSTM(64, 256), nn.Linear(256, 65)

    def forward(self, ids: Any) -> mc.Tensor:
        hs, _ = self.lstm(self.embed(ids))
        return self.head(hs.reshape(-1, 256))


def lstm(device: Any, scale: int) -> Step:
    ids, labels = rng.integers(65, size=(2, 64 * scale, 32))
    return _training(CharacterModel(), ids, labels.ravel(), device)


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
