"""Each step of the strong recipe, as the profile `hms-strong` and the project's modules have it."""

import socket
from dataclasses import replace
from functools import cache, partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import save_file

from helpers import strong_design, windows_in
from pretend import DEVICE, PretendDevice
from reference import strong as plain

from hms import batches as batching
from hms.cohort import assign_folds, extend_folds, middle_windows
from hms.features import windows_digest
from hms.folds import _with_training, as_arrays
from hms.layout import VOTES
from hms.parts import parts_of
from hms.settings import Preprocessing
from hms.stages import Batch
from hms.stores import stored_features
from hms.training import Data, Start, Trainer

pytestmark = [
    pytest.mark.usefixtures("modules"),
    pytest.mark.filterwarnings("ignore:.*non-meta parameter"),
]
SIGNAL = Preprocessing(eeg_seconds=50, band_pass=(0.5, 45), shift_seconds=5, clip_microvolts=1024)
# float16 keeps 11 bits.
STORED = {"rtol": 1e-3, "atol": 0.02}


def quiet(*_):
    pass


def table_of(step, folder):
    every = windows_in(step, folder, 1)
    scored = middle_windows(every[every[VOTES].sum(axis=1) >= 10])
    scored["fold"] = assign_folds(scored["patient_id"], 3)
    return _with_training(scored, every.assign(fold=extend_folds(scored, every["patient_id"])))


def data_of(step, folder, table):
    store = stored_features(step, folder, "eeg", table, SIGNAL), windows_digest("eeg", table)
    return Data(
        {"eeg": store}, as_arrays(table), *(table[x].to_numpy() for x in ("fold", "is_scored"))
    )


@pytest.fixture(scope="module")
def table(step, recordings):
    return table_of(step, recordings)


@pytest.fixture(scope="module")
def data(step, recordings, table):
    return data_of(step, recordings, table)


@pytest.fixture(scope="module")
def recording(recordings):
    return cache(partial(plain.microvolts, recordings))


def trainer_of(data, device="cpu", **changes):
    design = strong_design(**{"eeg_backbone": "test_efficientnet"} | changes)
    return Trainer(design, data, 0, Start(), device, mixed=False)


@pytest.fixture(scope="module")
def trainer(data, modules):
    return trainer_of(data)


@pytest.fixture(scope="module")
def stages(trainer):
    return trainer.parts.stages(trainer.parts.settings)


def assert_plain_signals(trainer, table, folder):
    for row in table.drop_duplicates("eeg_id").itertuples():
        [ours] = trainer.batches.inputs(np.array([row.Index]))["eeg"]
        expected = plain.window(plain.microvolts(folder, row.eeg_id), row.eeg_label_offset_seconds)
        np.testing.assert_allclose(ours, expected, **STORED)


def test_1_the_signal_is_clipped_filtered_and_clipped_again(trainer, table, recordings):
    assert_plain_signals(trainer, table, recordings)
    assert trainer.batches._stores["eeg"].about["missing_share"] > 0
    assert trainer.batches.inputs(np.arange(len(table)))["eeg"].abs().max() == 1024


def test_1_real_signals_too(step, eeg_sample):
    table = table_of(step, eeg_sample)
    assert_plain_signals(trainer_of(data_of(step, eeg_sample, table)), table, eeg_sample)


def test_2_and_3_one_constant_scales_the_signals_which_are_folded_and_not_reshaped(trainer):
    branch = trainer.network.branches["eeg"]
    signals = 2048 * torch.rand(2, 16, 10_000) - 1024
    signals[1] /= 100
    with torch.no_grad():
        folded, images = branch.fold(signals), branch.image(signals)
    assert folded.shape == (2, 3, 160, 1000)
    assert folded[0, :, 13, 7].tolist() == [signals[0, 1, 73].item()] * 3
    for image, each in zip(images, signals.numpy(), strict=True):
        np.testing.assert_allclose(image, plain.picture(each), atol=1e-5)


@pytest.mark.parametrize("learn_fold", [True, False])
def test_3_the_fold_is_a_convolution_that_stays_a_weighted_mean(data, learn_fold):
    few = replace(data, folds=(np.arange(len(data.folds)) < 2).astype(int))
    trainer = trainer_of(few, learn_fold=learn_fold)
    trainer.train_epoch(1, quiet)
    fold = trainer.network.branches["eeg"].fold
    filters = fold.filters.detach()
    assert torch.equal(filters, torch.eye(10).repeat(3, 1)) != learn_fold
    assert filters.min() >= 0
    np.testing.assert_allclose(filters.sum(dim=1), 1, atol=1e-6)
    signals = torch.randn(1, 16, 10_000)
    convolved = torch.conv1d(signals.reshape(16, 1, -1), filters[:, None], stride=10)
    colours = torch.stack([convolved[:, x : x + 10].reshape(160, 1000) for x in (0, 10, 20)])
    np.testing.assert_allclose(fold(signals).detach()[0], colours, atol=1e-5)


def test_4_the_real_network_takes_a_step_at_full_size(data, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    published = timm.create_model("tf_efficientnetv2_b3.in1k").state_dict()
    save_file(published, tmp_path / "model.safetensors")
    two_labels = np.unique(data.windows.labels, return_index=True)[1][:2]
    few = replace(data, folds=np.isin(np.arange(len(data.folds)), two_labels).astype(int))
    trainer = Trainer(strong_design(), few, 0, Start({"eeg": tmp_path}), "cpu", mixed=False)
    network, seen = trainer.network, {}
    backbone = network.branches["eeg"].backbone
    assert torch.equal(backbone.conv_stem.weight, published["conv_stem.weight"])
    backbone.conv_stem.register_forward_hook(lambda _, x, __: seen.update(image=x[0]))
    backbone.bn2.register_forward_hook(lambda _, __, out: seen.update(map=out.detach()))
    network.head.register_forward_hook(lambda _, x, __: seen.update(pooled=x[0].detach()))

    assert 0 < trainer.train_epoch(1, quiet) < 5
    assert (seen["image"].shape, seen["map"].shape) == ((2, 3, 160, 1000), (2, 1536, 5, 32))
    np.testing.assert_allclose(seen["pooled"], seen["map"][..., [15, 16]].mean((2, 3)), atol=1e-6)
    assert not torch.equal(backbone.conv_stem.weight, published["conv_stem.weight"])
    assert backbone.blocks[-1][-1].drop_path.drop_prob == pytest.approx(0.2, abs=0.01)
    dropout, linear = network.head
    assert (dropout.p, linear.weight.shape) == (0.5, (6, 1536))


@pytest.mark.parametrize("room", [0, 10**10], ids=["uploaded", "resident"])
def test_4_it_takes_a_step_of_each_stage_on_the_device(data, monkeypatch, room):
    monkeypatch.setattr(batching, "_room_on", lambda _: room)
    trusted = np.flatnonzero(data.windows.votes >= 10)[:1]
    few = replace(data, folds=np.isin(np.arange(len(data.folds)), trusted).astype(int))
    with PretendDevice() as device:
        backbone = "test_efficientnet" if room else "tf_efficientnetv2_b3.in1k"
        trainer = trainer_of(few, DEVICE, eeg_backbone=backbone)
        assert ("eeg" in trainer.batches._resident) == bool(room)
        for epoch, n_uploads in {1: 3, 16: 2}.items():
            before = device.uploads
            trainer.train_epoch(epoch, quiet)
            assert device.uploads - before == n_uploads


def test_5_an_epoch_has_one_random_window_of_each_label(stages, data, table):
    random = np.random.default_rng(0)
    labels = table[["eeg_id", *VOTES]]
    trusted = labels[labels[VOTES].sum(axis=1) >= 10]
    assert len(trusted.drop_duplicates()) < len(labels.drop_duplicates()) < len(labels)
    for stage, expected in zip(stages, (labels, trusted), strict=True):
        first, second = (stage.draw(data.windows, random).rows for _ in range(2))
        assert sorted(labels.loc[first].values.tolist()) == sorted(
            expected.drop_duplicates().values.tolist()
        )
        assert set(first) != set(second)


def test_5_a_shift_is_of_up_to_5_s_and_stays_inside_the_file(trainer, table, recording):
    batches = trainer.batches
    drawn = batches.draw(20_000, np.random.default_rng(0)).samples - batches.centred(1).samples
    assert (drawn.min(), drawn.max()) == (-1000, 1000)
    longest = table[table["eeg_id"] == table["eeg_id"].mode()[0]].sort_values(
        "eeg_label_offset_seconds"
    )
    for row in longest.iloc[[0, len(longest) // 2, -1]].itertuples():
        for shift in (-1000, 1, 1000):
            choices = replace(batches.centred(1), samples=np.array([1000 + shift]))
            [ours] = batches.inputs(np.array([row.Index]), choices)["eeg"]
            expected = plain.window(recording(row.eeg_id), row.eeg_label_offset_seconds, shift)
            np.testing.assert_allclose(ours, expected, **STORED)


def test_6_and_7_the_rates_sizes_and_decay_by_epoch(stages):
    def torchs_cosine(first, last, n_steps):
        optimiser = torch.optim.SGD([torch.zeros(1)], first)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, n_steps, last)
        for _ in range(n_steps + 1):
            yield schedule.get_last_lr()[0]
            optimiser.step()
            schedule.step()

    first, second = stages
    assert first.rates == pytest.approx([2e-4, 4e-4, 6e-4, 8e-4, *torchs_cosine(1e-3, 1e-5, 10)])
    assert second.rates == pytest.approx(list(torchs_cosine(3e-4, 1e-6, 4)))
    assert [(len(x.rates), x.batch_size, x.weight_decay) for x in stages] == [
        (15, 16, 0.004),
        (5, 32, 0.004),
    ]


def test_6_the_loss_weights_each_sample_by_its_votes_and_divides_by_the_batch(
    trainer, stages, data
):
    windows = data.windows[np.unique(data.windows.votes, return_index=True)[1]]
    batch = stages[0].batch(trainer.batches, windows, np.random.default_rng(0))
    np.testing.assert_allclose(batch.weights, windows.votes / 20, rtol=1e-6)
    np.testing.assert_allclose(batch.targets, windows.targets, rtol=1e-6)  # No mixup or smoothing.
    targets = torch.tensor([[1.0, 0, 0, 0, 0, 0], [0.5, 0.5, 0, 0, 0, 0]])
    loss = trainer.parts.loss(torch.zeros(2, 6), Batch({}, targets, torch.tensor([0.15, 1])))
    assert loss == pytest.approx((0.15 * np.log(6) + np.log(3)) / 2)


def test_6_each_augmentation_has_its_range_and_its_chance(trainer):
    settings, random = trainer.parts.settings, np.random.default_rng(0)
    drawn = import_module("recipe_strong").draw_changes(settings, 20_000, 10_000, random)
    widths = drawn["ends"] - drawn["starts"]
    assert (widths.shape[1], widths.max(), drawn["starts"].max()) == (3, 200, 9_999)
    assert (widths > 0).mean() == pytest.approx(0.5, abs=0.01)
    n_zeroed = (drawn["gains"] == 0).sum(axis=1)
    assert np.bincount(n_zeroed) / 20_000 == pytest.approx([1 / 4, 33 / 64, 15 / 64], abs=0.01)
    assert (drawn["gains"].sum(axis=1) < 0).mean() == pytest.approx(0.5, abs=0.01)
    assert drawn["reverse"].mean() == pytest.approx(0.5, abs=0.01)
    for side in (plain.LEFT, plain.RIGHT):
        assert (np.sort(drawn["order"][:, side]) == side).all()
        assert (drawn["order"][:, side] == side).mean() == pytest.approx(1 / 8, abs=0.01)
    assert settings.swap_probability == 0.5


@pytest.mark.parametrize("room", [0, 10**10], ids=["uploaded", "resident"])
def test_6_a_batch_of_stage_1_equals_the_plain_samples(data, table, recording, monkeypatch, room):
    monkeypatch.setattr(batching, "_room_on", lambda _: room)
    trainer = trainer_of(data)
    settings, rows = trainer.parts.settings, np.arange(0, len(table), 9)
    first = trainer.parts.stages(settings)[0]
    batch = first.batch(trainer.batches, data.windows[rows], np.random.default_rng(0))

    again = np.random.default_rng(0)
    choices = trainer.batches.draw(len(rows), again, settings.mask_share, settings.swap_probability)
    changes = import_module("recipe_strong").draw_changes(settings, len(rows), 10_000, again)
    assert set(choices.swapped) == set(changes["reverse"]) == {0, 1}
    for place, row in enumerate(table.iloc[rows].itertuples()):
        shift = choices.samples[place] - 1000
        signals = plain.window(recording(row.eeg_id), row.eeg_label_offset_seconds, shift)
        own = {name: each[place] for name, each in changes.items()}
        expected = plain.augmented(signals, choices.swapped[place], **own)
        np.testing.assert_allclose(batch.inputs["eeg"][place], expected, **STORED)


def test_7_stage_2_only_shifts_and_has_no_weights(trainer, stages, data, table, recording):
    rows = np.arange(0, len(table), 20)
    batch = stages[1].batch(trainer.batches, data.windows[rows], np.random.default_rng(0))
    shifts = trainer.batches.draw(len(rows), np.random.default_rng(0)).samples - 1000
    assert batch.weights is None
    for row, ours, shift in zip(
        table.iloc[rows].itertuples(), batch.inputs["eeg"], shifts, strict=True
    ):
        expected = plain.window(recording(row.eeg_id), row.eeg_label_offset_seconds, shift)
        np.testing.assert_allclose(ours, expected, **STORED)


def test_7_stage_2_has_a_new_optimiser(data):
    trusted = np.flatnonzero(data.windows.votes >= 10)[:1]
    trainer = trainer_of(
        replace(data, folds=np.isin(np.arange(len(data.folds)), trusted).astype(int))
    )
    seen = []
    for epoch in (14, 15, 16, 17):
        trainer.train_epoch(epoch, quiet)
        steps = {int(state["step"]) for state in trainer.optimiser.state.values()}
        seen.append((steps, trainer.optimiser.param_groups[0]["lr"]))
    assert [steps for steps, _ in seen] == [{1}, {2}, {1}, {2}]
    assert [rate for _, rate in seen[1:3]] == pytest.approx([1e-5, 3e-4])


def test_8_no_stage_meets_a_patient_of_the_fold_and_only_middle_windows_are_scored(data, table):
    trainer, met = trainer_of(data), []
    make = trainer.batches.make

    def watched(rows, *rest):
        met.extend(rows)
        inputs, targets, _ = make(rows, *rest)
        return Batch({"eeg": inputs["eeg"][..., :320]}, targets)

    trainer.batches.make = watched
    trainer.train_epoch(1, quiet)
    trainer.train_epoch(16, quiet)
    trained_on, scored = table.loc[met], table.loc[data.scored_rows(0)]
    assert trained_on[VOTES].sum(axis=1).min() < 10 <= scored[VOTES].sum(axis=1).min()
    assert set(trained_on["patient_id"]).isdisjoint(scored["patient_id"])
    assert {*trained_on["patient_id"], *table["patient_id"][data.folds == 0]} == {
        *table["patient_id"]
    }
    met.clear()
    trainer.validate(1)
    assert met == list(scored.index)
    for row in scored.itertuples():
        label = pd.merge(table, scored.loc[[row.Index], ["eeg_id", *VOTES]])
        offsets = sorted(label["eeg_label_offset_seconds"])
        assert row.eeg_label_offset_seconds == offsets[len(offsets) // 2]


def test_an_arm_that_starts_from_trained_branches_has_only_stage_2(stages):
    parts = parts_of(strong_design(starts_from=["hms.eeg"]))
    assert [stage.rates for stage in parts.stages(parts.settings)] == [stages[1].rates]
