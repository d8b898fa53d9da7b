"""The benchmarks time the right things. How long those take is not tested."""

import pytest

from benchmarks import with_minichain
from benchmarks.race import Entry, race


@pytest.mark.parametrize("workload", ["mlp", "cnn", "lstm"])
def test_each_step_trains(workload):
    step = getattr(with_minichain, workload)("cpu", 1)
    assert len(step(2)) == with_minichain.BATCHES
    assert min(step.history.loss[1:]) < step.history.loss[0]


def test_a_device_is_timed_by_whole_epochs_that_are_replayed(device):
    step = with_minichain.mlp(device, 1)
    assert len(step(3)) == 2
    assert step.history.replayed >= 2 * with_minichain.BATCHES


def test_a_race_reports_on_each_entry():
    small, large = race([Entry("NumPy", "sgemm", (n, n, 1)) for n in (1, 3000)], rounds=1)
    assert min(len(small.times), len(large.times)) >= 2
    assert large.memory >= small.memory > 10


@pytest.mark.pytorch
def test_both_sides_train_models_of_the_same_shapes(monkeypatch):
    from benchmarks import with_pytorch

    monkeypatch.setattr(with_minichain, "Fitting", lambda *arguments, **_: arguments[:3])
    monkeypatch.setattr(with_pytorch, "_training", lambda *arguments: arguments[:3])
    for workload in ("mlp", "cnn", "lstm", "transformer"):
        ours = getattr(with_minichain, workload)("cpu", 1)
        theirs = getattr(with_pytorch, workload)("cpu", 1, False)
        # `fit` takes the samples first, where PyTorch's LSTM takes the time.
        assert sorted(ours[1].shape) == sorted(theirs[1].shape)
        assert ours[2].size == theirs[2].numel()
        # PyTorch's LSTM has a second bias, which only adds to the first.
        weights = [p for name, p in theirs[0].named_parameters() if "bias_hh" not in name]
        if workload == "transformer":
            # Theirs makes q, k and v with one matrix, and gives each block's keys an idle bias.
            count = sum(p.numel() for p in weights) - 2 * 128
            assert sum(p.data.size for p in ours[0].parameters()) == count
        else:
            assert sorted(p.shape for p in ours[0].parameters()) == sorted(p.shape for p in weights)
