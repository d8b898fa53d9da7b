"""The same workloads in PyTorch, eager. `tuned` is fused Adam and channels-last images."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Step = Callable[[], object]

# A GPU would otherwise be allowed to round its products to TF32.
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False


def _training(model: Any, x: torch.Tensor, labels: torch.Tensor, device: str, tuned: bool) -> Step:
    model = model.to(device)
    if tuned and x.ndim == 4:
        model = model.to(memory_format=torch.channels_last)
        x = x.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=tuned or None)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def mlp(device: str, scale: int, tuned: bool) -> Step:
    model = nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    N = 128 * scale
    return _training(model, torch.randn(N, 784), torch.randint(10, (N,)), device, tuned)


def cnn(device: str, scale: int, tuned: bool) -> Step:
    def block(n_in: int, n_out: int) -> tuple[nn.Module, ...]:
        convolution = nn.Conv2d(n_in, n_out, 3, padding=1)
        return convolution, nn.BatchNorm2d(n_out), nn.ReLU(), nn.MaxPool2d(2)

    model = nn.Sequential(*block(1, 32), *block(32, 64), nn.Flatten(), nn.Linear(64 * 7 * 7, 10))
    N = 64 * scale
    return _training(model, torch.randn(N, 1, 28, 28), torch.randint(10, (N,)), device, tuned)


class CharacterModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm, self.head = (
            nn.Embedding(65, 64),
            nn.LSTM(64, 256),
            nn.Linear(256, 65),
        )

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        hs, _ = self.lstm(self.embed(ids))
        return self.head(hs.reshape(-1, 256))


def lstm(device: str, scale: int, tuned: bool) -> Step:
    ids, labels = torch.randint(65, (2, 64 * scale, 32))
    return _training(CharacterModel(), ids, labels.ravel(), device, tuned)


def tiny(device: str, scale: int, tuned: bool) -> Step:
    x = torch.ones(1, requires_grad=True)

    def step() -> None:
        x.grad, y = None, x
        for _ in range(500 * scale):
            y = y * 0.999 + 0.001
        y.backward()

    return step


def sgemm(device: str, M: int, N: int, K: int) -> Step:
    a, b = torch.randn(M, K, device=device), torch.randn(K, N, device=device)
    return lambda: (a @ b)[0, 0].item()
