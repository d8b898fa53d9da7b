"""Whole models on the device."""

import copy
from collections import Counter

import numpy as np
import pytest

import minichain as mc
from minichain import functions as F
from minichain import nn, opencl, ops, optim, windows
from minichain.arrays import device_of
from minichain.training import train_step

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.random((12, 1, 8, 8), np.float32), RNG.integers(3, size=12)
IDS = RNG.integers(7, size=(6, 4))


def mlp(*first):
    layers = nn.Linear(64, 16, activation=nn.Tanh()), nn.Linear(16, 3)
    return nn.Sequential(nn.Flatten(), *first, *layers), F.softmax_cross_entropy, IMAGES, LABELS


def cnn():
    model = nn.Sequential(
        nn.Convolution2D(1, 8, 3, pad=1, bias=False),
        nn.BatchNormalization(8),
        nn.ReLU(),
        nn.MaxPooling2D(2),
        nn.Convolution2D(8, 5, 3, pad=1, activation=nn.ReLU()),
        nn.AveragePooling2D(2),
        nn.Flatten(),
        nn.Linear(20, 3),
    )
    return model, F.softmax_cross_entropy, IMAGES, LABELS


def autoencoder():
    model = nn.Sequential(
        nn.Convolution2D(1, 4, 4, stride=2, pad=1, activation=nn.ELU()),
        nn.Deconvolution2D(4, 1, 4, stride=2, pad=1, activation=nn.Sigmoid()),
    )
    return model, F.mean_squared_error, IMAGES, IMAGES


def lstm():
    model = nn.Sequential(
        nn.EmbedID(7, 5), nn.LSTM(5, 8), lambda result: result[0].reshape(-1, 8), nn.Linear(8, 7)
    )
    return model, F.softmax_cross_entropy, IDS[:-1], IDS[1:].ravel()


class Transformer(nn.Module):
    def __init__(self):
        self.embed, self.places = nn.EmbedID(7, 6), nn.Parameter(np.eye(5, 6, dtype=np.float32))
        self.attend = nn.Sequential(nn.LayerNormalization(6), nn.MultiHeadAttention(6, 2, True))
        self.head = nn.Sequential(nn.Linear(6, 9, activation=nn.GELU()), nn.Linear(9, 7))

    def forward(self, ids):
        x = self.embed(ids) + self.places
        return self.head(x + self.attend(x)).reshape(-1, 7)


def transformer():
    return Transformer(), F.softmax_cross_entropy, IDS[:-1].T, IDS[1:].T.ravel()


def with_dropout():
    return mlp(nn.Dropout())


MODELS = [mlp, cnn, autoencoder, lstm, transformer]


def prepared(build, device):
    mc.manual_seed(0)
    model, loss, x, t = build()
    optimizer = optim.Adam(model.to(device).parameters(), lr=0.01)
    optimizer.add_hook(optim.WeightDecay(1e-3))
    optimizer.add_hook(optim.GradientClipping(0.5))
    return model, optimizer, lambda: train_step(model, optimizer, loss, x, t)


def losses(build, device, steps=20):
    step = prepared(build, device)[2]
    return [step() for _ in range(steps)]


@pytest.mark.parametrize("build", MODELS)
def test_the_loss_follows_numpy(device, build):
    ours = losses(build, device)
    np.testing.assert_allclose(ours, losses(build, "cpu"), rtol=1e-4)
    assert ours[-1] < 0.97 * ours[0]


@pytest.mark.parametrize("build", [*MODELS, with_dropout])
def test_a_step_copies_only_the_batch_in_and_the_loss_out(device, build):
    model, optimizer, step = prepared(build, device)
    before = device.copies.copy()
    step(), step()
    assert device.copies - before == Counter(to_device=2 * 2, to_host=2)
    kept = [a for p in model.parameters() for a in (p.data, p.grad, *optimizer.states[p])]
    assert {device_of(a) for a in kept} == {device}


def test_dropout_as_a_first_layer_runs_on_the_device(device):
    assert nn.Sequential(nn.Flatten(), nn.Dropout()).to(device)(IMAGES).device is device


def test_fit_reads_each_loss_once(device):
    model, optimizer, _ = prepared(cnn, device)
    before = device.copies.copy()
    mc.fit(model, optimizer, (IMAGES, LABELS), batch_size=4, progress=False)
    assert device.copies - before == Counter(to_device=3 * 2, to_host=3)
    on_host = copy.deepcopy(model).to("cpu")
    np.testing.assert_allclose(mc.predict(model, IMAGES), mc.predict(on_host, IMAGES), atol=1e-5)


def test_fit_measures_a_loss_that_reads_the_weights(device):
    model, optimizer, _ = prepared(mlp, device)

    def loss(y, t):
        return F.softmax_cross_entropy(y, t) + (model[1].W ** 2).sum()

    both = IMAGES, LABELS
    history = mc.fit(model, optimizer, both, loss=loss, test=both, progress=False)
    assert history.test_loss == pytest.approx([loss(model(IMAGES), LABELS).item()])


def test_memory_stays_flat_over_a_thousand_steps(device):
    step = prepared(cnn, device)[2]
    for _ in range(5):
        step()
    held, in_use = device.memory_held, device.pool.active_bytes
    for _ in range(1000):
        step()
    assert device.memory_held == held
    assert device.pool.active_bytes <= in_use


@pytest.mark.parametrize("outward", [True, False])
def test_a_checkpoint_moves_between_devices(device, outward, tmp_path):
    first, second = ("cpu", device) if outward else (device, "cpu")
    model, optimizer, step = prepared(cnn, first)
    step(), step()
    mc.save(tmp_path / "run.safetensors", model, optimizer)
    resumed, resumed_optimizer, resumed_step = prepared(cnn, second)
    mc.load(tmp_path / "run.safetensors", resumed, resumed_optimizer)
    assert resumed[0].W.device is device_of(resumed[1].avg_var) is (device if outward else None)
    assert [resumed_step() for _ in range(3)] == pytest.approx([step() for _ in range(3)], 1e-4)


def test_a_model_can_move_in_the_middle_of_a_run(device):
    model, _, step = prepared(cnn, "cpu")
    seen = []
    for place in ("cpu", device, "cpu"):
        model.to(place)
        seen += [step(), step()]
    assert seen == pytest.approx(losses(cnn, "cpu", 6), 1e-4)


def test_a_gradient_finds_its_way_back_to_the_host(device):
    x = mc.Tensor([1.0, 2.0], requires_grad=True)
    y = x.to(device)
    (y * y).sum().backward()
    assert x.grad.tolist() == [2, 4]
    assert repr(y).startswith("Tensor([1., 2.], requires_grad=True, device=<OpenCL")


@pytest.mark.parametrize(
    ("build", "piece"),
    [
        (cnn, opencl.matmul),
        (cnn, opencl.add_bias),
        (cnn, opencl.matmul_bias_relu),
        (cnn, opencl.column_sums),
        (cnn, opencl.rectify),
        (cnn, opencl.deconvolve),
        (autoencoder, opencl.deconvolve),
        (autoencoder, opencl.matmul),
        (lstm, opencl.matmul),
        (mlp, opencl.linear_gx),
        (mlp, opencl.linear_gW),
        # These run their NumPy formulas on the device's array.
        (mlp, ops.tanh),
        (mlp, ops.linear),
        (mlp, ops.log_sum_exp),
        (mlp, optim.rules.adam),
        (cnn, windows.im2col),
        (autoencoder, windows.col2im),
        (cnn, ops.max_pooling_2d),
        (cnn, ops.batch_normalization),
        (cnn, ops.batch_statistics),
        (lstm, ops.lstm_cell),
        (lstm, ops.embed_id),
        (transformer, ops.gelu),
        (transformer, ops.softmax),
    ],
)
def test_a_swap_wins_over_the_fused_kernels(device, build, piece):
    with mc.swap(piece, lambda *args, **options: piece(*args, **options)):
        ours = losses(build, device, 3)
    assert ours == pytest.approx(losses(build, "cpu", 3), 1e-4)


def test_an_activation_is_fused_unless_a_subclass_changes_it(device):
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * super().forward(x)

    fused, doubled = (
        nn.Linear(1, 1, activation=layer, initial_W=1).to(device)(np.ones((1, 1)))
        for layer in (nn.ReLU(), Doubled())
    )
    assert (fused.creator.name, fused.item(), doubled.item()) == ("linear", 1, 2)


def test_clear_errors(device):
    model = nn.Linear(2, 2).to(device)
    with pytest.raises(TypeError, match=r"linear: mixed devices.*the host.*\.to\(device\)"):
        model(mc.Tensor(np.ones((1, 2), np.float32)))
    with pytest.raises(ValueError, match="Set in_size=3"):
        model(np.ones((1, 3)))
    with pytest.raises(TypeError, match="is no device"):
        model.to("cuda")
    with pytest.raises(TypeError, match="backward returned a NumPy array"):
        mc.apply(lambda b: (b, lambda gy: np.zeros(2)), model.b).sum().backward()

    half = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2).astype(np.float64))
    with pytest.raises(TypeError, match="float32, not float64"):
        half.to(device)
    assert half[0].W.device is None
