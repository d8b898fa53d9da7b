"""A replayed step does what the usual one does, and one that cannot be replayed is not."""

import gc
import warnings
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minichain as mc
from minichain import functions as F
from minichain import nn, ops, optim
from minichain.opencl.replay import Replay
from minichain.opencl.sharing import shared_buffers
from minichain.opencl.tape import Launch, Slot
from minichain.seeding import generator

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.random((22, 2, 6, 6)), RNG.integers(3, size=22)
IDS = RNG.integers(7, size=(22, 5))
ACTIVATIONS = [nn.ReLU, nn.LeakyReLU, nn.ELU, nn.Tanh, nn.Sigmoid, nn.GELU]
OPTIMIZERS = [
    lambda p: optim.SGD(p, 0.05),
    optim.MomentumSGD,
    optim.AdaDelta,
    # With the usual eps, these would magnify the rounding of a gradient that is really 0.
    lambda p: optim.AdaGrad(p, eps=1e-2),
    lambda p: optim.RMSprop(p, 0.003, eps=1e-2),
    lambda p: optim.Adam(p, 0.01, eps=1e-3),
    lambda p: optim.AdamW(p, 0.01, eps=1e-3, weight_decay=0.01),
]


def halve(parameters):
    for p in parameters:
        p.grad = p.grad / 2


HOOKS = [optim.WeightDecay(0.01), optim.GradientClipping(0.3), halve]
SCHEDULES = [None, optim.CosineSchedule(9), optim.StepSchedule(4, 0.5), lambda t: 1 / (1 + t)]


def cnn(activation=nn.ReLU, pooling=(2,), channels=3, dropout=0.0):
    body = nn.Sequential(
        nn.Convolution2D(2, channels, 3, pad=1),
        nn.BatchNormalization(channels, initial_gamma=np.linspace(-1, 1.5, channels)),
        activation(),
        nn.MaxPooling2D(*pooling),
        nn.Flatten(),
        *[nn.Dropout(dropout)] * bool(dropout),
    )
    return nn.Sequential(*body, nn.Linear(mc.predict(body, IMAGES[:1]).size, 3))


class Run:
    def __init__(self, device, build=cnn, optimizer=OPTIMIZERS[0], hooks=(), schedule=None):
        mc.manual_seed(0)
        self.model = build().to(device)
        self.optimizer = optimizer(self.model.parameters())
        for hook in hooks:
            self.optimizer.add_hook(hook)
        if schedule and "lr" in self.optimizer.settings:
            self.optimizer.set_schedule(schedule)

    def fit(self, train=(IMAGES, LABELS), **options):
        options = {"batch_size": 4, "epochs": 2, "progress": False} | options
        self.history = mc.fit(self.model, self.optimizer, train, **options)
        return self

    def numbers(self):
        states = [a for state in self.optimizer.states.values() for a in state]
        grads = [p.grad for p in self.model.parameters() if p.grad is not None]
        arrays = [a.numpy() for a in (*states, *grads)]
        return [*self.model.state_dict().values(), *arrays, generator().random()]


def assert_alike(run_with):
    """`run_with(replay)` trains. Returns how many steps were replayed."""
    results = []
    for replay in (False, True):
        run = run_with(replay)
        results.append([*run.numbers(), run.optimizer.t, run.history.loss, run.history.test_loss])
        assert replay or not run.history.replayed
    for usual, replayed in zip(*results, strict=True):
        np.testing.assert_allclose(replayed, usual, rtol=2e-4, atol=2e-5)
    return run.history.replayed


@settings(max_examples=12)
@given(
    st.sampled_from(ACTIVATIONS),
    st.sampled_from([(2,), (3, 2, 1), (4, 3)]),
    st.sampled_from([3, 16]),
    st.sampled_from([0.0, 0.4]),
    st.sampled_from(OPTIMIZERS),
    st.lists(st.sampled_from(HOOKS), max_size=2),
    st.sampled_from(SCHEDULES),
)
def test_random_runs_reach_the_same_weights(
    device, activation, pooling, channels, dropout, optimizer, hooks, schedule
):
    def run_with(replay):
        run = Run(
            device, lambda: cnn(activation, pooling, channels, dropout), optimizer, hooks, schedule
        )
        return run.fit(test=(IMAGES, LABELS), replay=None if replay else False)

    assert assert_alike(run_with) == 8  # of 12, two are short and two are recordings


class Reader(nn.Module):
    def __init__(self, size=16, extra=lambda self, x: x):
        self.embed, self.places = nn.EmbedID(7, size), nn.EmbedID(5, size)
        self.lstm, self.attend = nn.LSTM(size, size), nn.MultiHeadAttention(size, 1, causal=True)
        self.head = nn.Sequential(nn.LayerNormalization(size), nn.Dropout(0.2), nn.Linear(size, 7))
        self.extra = extra

    def forward(self, ids):
        x = self.embed(ids.T) + self.places(np.arange(ids.shape[1])[:, None])
        hs, _ = self.lstm(self.extra(self, x))
        return self.head(self.attend(hs.transpose(1, 0, 2)).transpose(1, 0, 2)).reshape(-1, 7)


def by_step(y, t):
    return F.softmax_cross_entropy(y, t.T.reshape(-1), ignore_label=-1)


def read(device, replay, train=(IDS[:, :-1], IDS[:, 1:]), **options):
    return Run(device, lambda: Reader(**options)).fit(train, loss=by_step, replay=replay)


@pytest.mark.parametrize("size", [5, 16])
def test_a_forward_of_ones_own_is_replayed_only_when_asked(device, size):
    train = IDS[:, :-1], np.where(IDS[:, 1:] == 3, -1, IDS[:, 1:])
    assert assert_alike(lambda replay: read(device, replay, train, size=size)) == 8
    assert read(device, None, size=size).history.replayed == 0


def test_nothing_is_replayed_unasked_that_might_differ_from_step_to_step(device):
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * x

    for layer in (Doubled, lambda: lambda x: x, lambda: F.dropout.__call__):
        assert Run(device, lambda layer=layer: cnn(layer)).fit().history.replayed == 0
    assert Run(device).fit(loss=lambda y, t: F.softmax_cross_entropy(y, t)).history.replayed == 0
    with mc.swap(ops.relu, lambda x: ops.relu(x)):
        assert Run(device).fit().history.replayed == 0
    assert Run("cpu").fit(replay=True).history.replayed == 0


def branches(self, x):
    return 2 * x if x.sum().item() > 0 else x


def counts(self, x):
    self.calls = getattr(self, "calls", 0) + self.training
    return x * (self.calls < 9)


def carries(self, x):
    if self.training and x.shape[1] == 4:
        x = x + getattr(self, "kept", 0)
        self.kept = x.detach() / 2
    return x


def draws(self, x):
    return x * 2 if generator().random() < 0.1 else x


def hides_a_read(self, x):
    try:
        return x * (1 + x.numpy().max())
    except Exception:
        return x


@pytest.mark.parametrize("extra", [branches, counts, carries, draws, hides_a_read])
def test_a_step_that_differs_runs_as_usual_and_says_so(device, extra):
    with pytest.warns(UserWarning, match="cannot be replayed"):
        assert assert_alike(lambda replay: read(device, replay, extra=extra)) == 0


@pytest.mark.parametrize(
    ("column", "value", "error", "says"),
    [
        (0, 7, ValueError, "id 7 is out of range"),
        (0, -(10**6), ValueError, "is out of range"),
        (0, 2**40, ValueError, "is out of range"),
        (1, 7, ValueError, "label 7 is out of range"),
    ],
)
def test_a_bad_id_or_label_stops_it_where_it_would_have(device, column, value, error, says):
    results = []
    for replay in (False, True):
        run, train = Run(device, Reader), [IDS[:, :-1].copy(), IDS[:, 1:].copy()]
        update = run.optimizer._update

        def spoiling(active, run=run, train=train, update=update):
            update(active)
            if run.optimizer.t == 3:
                train[column][:, 1] = value

        run.optimizer._update = spoiling
        with pytest.raises(error, match=says):
            run.fit(train, loss=by_step, replay=replay)
        results.append([run.optimizer.t, *run.numbers()])
    assert results[0][0] == 3
    for usual, replayed in zip(*results, strict=True):
        np.testing.assert_allclose(replayed, usual, rtol=2e-4, atol=2e-5)


def test_a_stray_id_does_no_harm(device):
    """To memory, which is for Oclgrind to say."""
    ids = np.array([0, -5, 99, 1])
    run = Run(device, lambda: nn.Sequential(nn.EmbedID(2, 3)))
    with pytest.raises(ValueError, match="id 99 is out of range"):
        run.fit((ids, ids))


@pytest.mark.parametrize("spoilt", ["batch", "update"])
def test_diverged_leaves_the_model_as_it_last_was_sound(device, spoilt):
    def run_with(replay):
        images = IMAGES.copy()

        def spoil(parameters):
            if run.optimizer.t == 3 and spoilt == "batch":
                images[:] = np.nan
            elif run.optimizer.t == 3:
                parameters[0].grad = parameters[0].grad * np.inf

        run = Run(device, hooks=[spoil])
        with pytest.raises(mc.Diverged) as caught:
            run.fit((images, LABELS), replay=replay)
        run.history = caught.value.history
        assert all(np.isfinite(a).all() for a in run.model.state_dict().values())
        return run

    assert assert_alike(run_with) == 2


def test_a_hook_may_change_the_run_and_keep_what_it_sees(device):
    def run_with(replay):
        held = []

        def meddle(parameters):
            norm = run.model[1]
            arrays = parameters[0].data, parameters[0].grad, norm.avg_mean
            held.extend((array, array.numpy()) for array in arrays)
            run.optimizer.lr *= 0.9
            if run.optimizer.t == 6:
                run.model.eval()
            norm.gamma.requires_grad = run.optimizer.t < 12

        run = Run(device, lambda: cnn(dropout=0.3), hooks=[meddle])
        run.fit(epochs=4, replay=replay)
        assert all(np.array_equal(array.numpy(), copy) for array, copy in held)
        return run

    assert assert_alike(run_with) > 10


def test_parameters_that_the_optimizer_lacks_go_on_collecting(device):
    def run_with(replay):
        return Run(device, optimizer=lambda p: optim.SGD(p[-2:])).fit(replay=replay)

    assert assert_alike(run_with) == 7


def test_an_interrupted_run_is_saved_and_resumed(device, tmp_path):
    def run_with(replay):
        def interrupt(_):
            if run.optimizer.t == 4:
                raise KeyboardInterrupt

        run = Run(device, optimizer=OPTIMIZERS[5], hooks=[interrupt])
        with pytest.raises(KeyboardInterrupt):
            run.fit(replay=replay)
        mc.save(tmp_path / "run.safetensors", run.model, run.optimizer)
        resumed = Run(device, optimizer=OPTIMIZERS[5])
        mc.load(tmp_path / "run.safetensors", resumed.model, resumed.optimizer)
        return resumed.fit(replay=replay)

    assert assert_alike(run_with) == 8


def launched_in_the_last_step(device, run, **options):
    with device.timeline() as launches:
        run.fit(epochs=1, **options)
    names = [launch.name for launch in launches]
    return names[[i for i, name in enumerate(names) if name == "update"][-2] + 1 :]


def test_pooling_is_fused_and_the_update_is_one_launch(device):
    names = launched_in_the_last_step(device, Run(device), train=(IMAGES[:20], LABELS[:20]))
    assert "normalize_activate_pool" in names and names[-1] == "update"
    assert not {"batch_normalize", "activate_all", "max_pool", "max_pool_backward"} & {*names}


class Between(nn.Module):
    """An activation after a product, joined to it in some way."""

    def __init__(self, join, own=None):
        self.first, self.last = nn.Convolution2D(2, 4, 3, activation=own), nn.Linear(64, 3)
        self.join = join
        for p in self.first.parameters():  # a backward pass would read what `own` has made
            p.requires_grad = own is None

    def forward(self, x):
        return self.last(self.join(self.first(x)).reshape(-1, 64))


@pytest.mark.parametrize(
    ("join", "own", "left"),
    [
        (F.relu, None, 0),
        (lambda z: F.leaky_relu(z, 0.3), None, 0),
        (F.tanh, nn.Sigmoid(), 1),
        (lambda z: F.relu(z) + z, None, 1),
        (lambda z: F.concat([F.tanh(z[:1])] * len(z), axis=0), None, 1),
    ],
    ids=["relu", "with a slope", "after another", "read twice", "on a part"],
)
def test_an_activation_joins_its_product_only_if_nothing_else_needs_that(device, join, own, left):
    def run():
        return Run(device, lambda: Between(join, own))

    assert assert_alike(lambda replay: run().fit(replay=replay)) == 8
    names = launched_in_the_last_step(device, run(), train=(IMAGES[:20], LABELS[:20]), replay=True)
    assert names.count("activate_all") == left


@given(
    st.lists(st.lists(st.integers(0, 9), max_size=3), max_size=12),
    st.lists(st.integers(1, 9), min_size=10, max_size=10),
    st.lists(st.integers(1, 9), max_size=5),
)
def test_slots_that_share_a_buffer_fit_it_and_never_meet(uses, sizes, pooled):
    commands = [Launch(None, (1,), None, tuple(map(Slot, numbers))) for numbers in uses]
    buffers = shared_buffers(commands, {Slot(i): size for i, size in enumerate(sizes)}, pooled)
    placed = [slot.number for _, slots in buffers for slot in slots]
    assert sorted(placed) == sorted({number for numbers in uses for number in numbers})
    for size, slots in buffers:
        assert all(sizes[slot.number] <= size for slot in slots)
        times = [[i for i, numbers in enumerate(uses) if slot.number in numbers] for slot in slots]
        assert all(earlier[-1] < later[0] for earlier, later in pairwise(sorted(times)))


def test_a_weight_that_a_loop_uses_is_packed_once(device):
    class Loop(nn.Module):
        def __init__(self, turns):
            self.layer, self.turns = nn.Linear(3, 3), turns

        def forward(self, x):
            for _ in range(self.turns):
                x = self.layer(x)
            return x

    def packs(turns):
        run, train = Run(device, lambda: Loop(turns)), (IMAGES[:20, 0, 0, :3], LABELS[:20])
        return launched_in_the_last_step(device, run, train=train, replay=True).count("pack")

    assert packs(5) - packs(4) == (0 if device.is_gpu else 1)  # x, for its gW


def test_a_replay_takes_no_more_memory_and_leaves_none_taken(device):
    held = []
    for replay in (False, True):
        gc.collect()
        device.pool.free_held()
        before = device.pool.active_bytes
        with warnings.catch_warnings(action="error"):
            Run(device, lambda: cnn(channels=16)).fit(replay=replay, test=(IMAGES, LABELS))
        held.append(device.memory_held - before)
        assert device.pool.active_bytes == before
    assert held[1] <= 1.02 * held[0]
    assert not any(isinstance(thing, Replay) for thing in gc.get_objects())
