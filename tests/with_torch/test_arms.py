"""The EEG study's batches, networks and training, against the plain implementation."""

import shutil
import socket
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from helpers import protocol_arm, scratch_step, tiny_arm
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.files import folder_digests
from ledgerbook.inputs.pretrained import Pretrained
from reference import windows as plain

from hms import features, folds, training
from hms.audit import Faults, check_files
from hms.batches import Batches
from hms.features import Features, windows_digest
from hms.folds import cross_validate
from hms.layout import KINDS, file_of, offset_column
from hms.network import Network, logits_of
from hms.parts import parts_of
from hms.settings import Preprocessing
from hms.stores import stored_features
from hms.training import Start

PROTOCOL, ARM = Preprocessing(eeg_seconds=10, band_pass=None), protocol_arm()
SETTINGS, TINY = SimpleNamespace(**ARM.settings), tiny_arm()


def quiet(*_):
    pass


def draw(batches, n, random):
    return batches.draw(
        n, random, SETTINGS.mask_share, SETTINGS.swap_probability, SETTINGS.mixup_probability
    )


@pytest.fixture(scope="module")
def batches(data):
    return Batches(
        {kind: Features(at, kind, x) for kind, (at, x) in data.stores.items()}, SETTINGS, "cpu"
    )


def test_batches_equal_the_plain_ones_for_interior_windows(step, recordings, windows):
    column = offset_column("spectrogram")
    last = windows.groupby("spectrogram_id")[column].transform("max")
    windows = windows[last >= 160].groupby("spectrogram_id").head(3).copy()
    rows = np.arange(len(windows))
    windows[column] = 75.0 + rows % 7
    store = stored_features(step, recordings, "spectrogram", windows, PROTOCOL)
    opened = Features(store, "spectrogram", windows_digest("spectrogram", windows))
    batches = Batches({"spectrogram": opened}, SETTINGS, "cpu")
    assert (len(rows) > 5, opened.about["padded_share"]) == (True, 0)
    drawn = replace(draw(batches, len(rows), np.random.default_rng(0)), weight=0.3)
    for choices in (batches.centred(len(rows)), drawn):
        expected = np.stack(
            [
                plain.crop_image(plain.spectrogram(recordings, row), *chosen)
                for row, *chosen in zip(
                    windows.iloc[rows].itertuples(),
                    choices.columns,
                    choices.swapped,
                    choices.masks,
                    strict=True,
                )
            ]
        )
        mixed = choices.weight * expected + (1 - choices.weight) * expected[choices.partners]
        np.testing.assert_allclose(batches.inputs(rows, choices)["spectrogram"], mixed, atol=5e-3)
    assert list(batches.centred(1).columns) == [32]


def test_the_eeg_of_every_recording_equals_the_plain_one(recordings, windows, batches):
    chosen = windows.drop_duplicates("eeg_id")
    choices = replace(draw(batches, len(chosen), np.random.default_rng(0)), weight=1.0)
    found = batches.inputs(chosen.index.to_numpy(), choices)["eeg"]
    for row, ours, *drawn in zip(
        chosen.itertuples(), found, choices.samples, choices.swapped, strict=True
    ):
        expected = plain.crop_eeg(span := plain.eeg(recordings, row), *drawn)
        # An outlier is clipped before it inflates its channel's deviation.
        peaks = np.abs(plain.mirrored(span) if drawn[1] else span).max(axis=1, keepdims=True)
        allowed = np.where(peaks == 20, 0.2, 0.01)
        assert (np.abs(ours.numpy() - expected) <= allowed).all()


def test_the_swap_moves_both_inputs_together(batches):
    rows = np.arange(16)
    swapped = draw(batches, 16, np.random.default_rng(0)).swapped
    before = batches.inputs(rows)
    after = batches.inputs(rows, replace(batches.centred(16), swapped=swapped))
    assert set(swapped) == {0, 1}
    for row, swap in enumerate(swapped):
        for old, new in [
            (before["spectrogram"][row, 0], after["spectrogram"][row, 0]),
            (before["eeg"][row], after["eeg"][row]),
        ]:
            np.testing.assert_allclose(new, plain.mirrored(old.numpy()) if swap else old, atol=1e-5)


def test_augmentation_has_the_protocols_ranges(batches):
    random = np.random.default_rng(0)
    drawn = draw(batches, 20_000, random)
    assert [(x.min(), x.max()) for x in (drawn.columns, drawn.samples)] == [(0, 64), (0, 800)]
    assert np.diff(drawn.masks).max(axis=0).ravel().tolist() == [57, 38, 38]
    assert drawn.masks.max(axis=(0, 2)).tolist() == [384, 256, 256]
    weights = np.array([draw(batches, 2, random).weight for _ in range(2000)])
    assert [drawn.swapped.mean(), (weights < 1).mean()] == pytest.approx([0.5, 0.5], abs=0.03)
    assert weights[weights < 1].var() == pytest.approx(1 / (8 * 0.2 + 4), abs=0.01)


@pytest.mark.parametrize(
    ("part", "seconds", "offset"),
    [
        ("train", 1000, 0),
        ("train", 1000, 200),
        ("train", 1000, 201),
        ("train", 1000, 400),
        ("test", 600, 0),
    ],
    ids=["first", "middle", "odd", "last", "test"],
)
def test_an_impulse_at_the_label_lands_on_the_centre(recordings, tmp_path, part, seconds, offset):
    names = {x: pd.read_parquet(next(recordings.glob(f"test_{x}s/*"))).columns for x in KINDS}
    image = pd.DataFrame(1.0, range(seconds // 2), names["spectrogram"])
    image["time"] = np.arange(1, seconds, 2)
    image.iloc[(offset + 300) // 2, 1:] = 1000
    eeg = pd.DataFrame(0.0, range(200 * (seconds - 550)), names["eeg"])
    eeg.loc[200 * (offset + 25), "Fp1"] = 100
    window, stores = pd.DataFrame({"label_id": [1], "eeg_id": 1, "spectrogram_id": 1}), {}
    for kind, frame in {"spectrogram": image, "eeg": eeg}.items():
        (path := file_of(tmp_path, part, kind, 1)).parent.mkdir()
        frame.to_parquet(path)
        window[offset_column(kind)] = float(offset)
        window[f"{kind}_sha256"] = check_files(tmp_path, part, kind, window, Faults(path), quiet)
        (tmp_path / kind).mkdir()
        features.build(kind, tmp_path, part, window, PROTOCOL, quiet, tmp_path / kind)
        stores[kind] = Features(tmp_path / kind, kind, windows_digest(kind, window))
    inputs = Batches(stores, SETTINGS, "cpu").inputs(np.zeros(1, int))
    columns = inputs["spectrogram"][0, 0].mean(dim=0)
    assert inputs["spectrogram"].shape == (1, 3, 384, 256)
    assert columns[128] == pytest.approx(columns.max())
    assert columns[128] > 5 * max(columns[:127].max(), columns[130:].max()) + 1
    assert (inputs["eeg"][0, 0].argmax(), inputs["eeg"].max()) == (1000, 20)


def test_the_real_architecture_takes_a_step_at_full_size(data, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    published = timm.create_model(SETTINGS.backbone).state_dict()
    save_file(published, tmp_path / "model.safetensors")
    two_rows = replace(data, folds=np.where(np.arange(len(data.folds)) < 2, 1, 0))
    trainer = training.Trainer(
        ARM, two_rows, 0, Start({"spectrogram": tmp_path}), "cpu", mixed=False
    )
    backbone, seen = trainer.network.branches["spectrogram"], []
    assert torch.equal(backbone.conv_stem.weight, published["conv_stem.weight"])
    backbone.register_forward_hook(lambda _, inputs, out: seen.append((inputs[0].shape, out.shape)))
    before = {name: x.clone() for name, x in trainer.network.named_parameters()}

    assert 0 < trainer.train_epoch(1, quiet) < 5
    assert seen == [((2, 3, 384, 256), (2, 1280))]
    weights = dict(trainer.network.named_parameters())
    assert not [name for name, x in before.items() if x.ndim > 1 and torch.equal(x, weights[name])]
    assert sum(x.numel() for x in backbone.parameters()) == 4_007_548
    assert sum(x.numel() for x in trainer.network.branches["eeg"].parameters()) == 306_080
    # The head's is the only dropout, unless the backbone's is asked for.
    assert (backbone.drop_rate, trainer.network.head[2].p) == (0, 0.5)
    assert (
        Network(parts_of(tiny_arm(backbone_dropout=0.2))).branches["spectrogram"].drop_rate == 0.2
    )


def test_weights_load_from_a_torch_file_and_wrong_ones_are_refused(tmp_path):
    network, weights = Network(parts_of(TINY)), timm.create_model("test_resnet").state_dict()
    torch.save(weights, tmp_path / "good.pth")
    network.load_backbone(tmp_path / "good.pth")
    assert torch.equal(network.branches["spectrogram"].bn1.weight, weights["bn1.weight"])
    assert torch.equal(network.branches["spectrogram"].conv1[0].weight, weights["conv1.0.weight"])
    torch.save(timm.create_model("test_efficientnet").state_dict(), tmp_path / "other.pth")
    torch.save(TINY, tmp_path / "object.pth")
    (tmp_path / "cut.safetensors").write_bytes(b"abc")
    for name in ("other.pth", "object.pth", "cut.safetensors"):
        with pytest.raises(InputError, match="does not hold this backbone's weights"):
            network.load_backbone(tmp_path / name)
    with pytest.raises(InputError, match="nearest valid name is 'resnet18'"):
        Network(parts_of(tiny_arm(backbone="resnet_18")))


def test_the_rate_is_torchs_cosine_schedule_by_epoch():
    optimiser = torch.optim.AdamW([torch.zeros(1)], SETTINGS.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 15, eta_min=1e-6)
    [stage] = parts_of(ARM).stages(SETTINGS)
    for done in range(15):
        assert stage.rates[done] == pytest.approx(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()


def test_a_fold_is_the_same_alone_in_sequence_and_resumed(
    step, recordings, windows, tmp_path, in_process
):
    def run(step, wanted):
        outcome = cross_validate(step, recordings, windows, PROTOCOL, TINY, None, wanted, "cpu")
        return folder_digests(
            step._cache.store.root / "folds" / outcome.about["folds"]["1"]
        ), outcome

    def stop(text, *_):
        if "epoch 3" in text:
            raise KeyboardInterrupt

    in_sequence, whole = run(step, [0, 1])
    other, told = scratch_step(tmp_path, "hms.multimodal"), []
    other._cache.reporter = lambda _: stop
    with pytest.raises(KeyboardInterrupt):
        run(other, [1])
    other._cache.reporter = lambda _: lambda text, *_: told.append(text)
    resumed, part = run(other, [1])
    assert set(told) == {"fold 1, epoch 3 of 3"}
    del resumed["entry.json"]
    assert resumed.items() <= in_sequence.items()
    assert other._trace.partial
    assert set(part.windows["fold"]) == {1}
    assert len(whole.last) == (windows["fold"] < 2).sum()


def test_the_last_epoch_is_reported_and_both_checkpoints_are_kept(
    tmp_path, recordings, windows, batches, in_process, monkeypatch
):
    train_epoch = training.Trainer.train_epoch

    def spoil_the_last(trainer, epoch, progress):
        loss = train_epoch(trainer, epoch, progress)
        trainer.network.head[3].bias.data[0] += 8 * (epoch == 3)
        return loss

    monkeypatch.setattr(training.Trainer, "train_epoch", spoil_the_last)
    step, arm = scratch_step(tmp_path, "hms.eeg"), tiny_arm(modality="eeg")
    shutil.copytree(
        recordings, source := tmp_path / "eeg-only", ignore=shutil.ignore_patterns("*_spec*")
    )
    unused = Pretrained("unused", tmp_path / "absent")
    outcome = cross_validate(step, source, windows, PROTOCOL, arm, unused, [0], "cpu")
    logged = outcome.history["validation_kl"]
    assert compute("kl", outcome.last) == pytest.approx(logged[2], abs=5e-6)
    assert compute("kl", outcome.best) == pytest.approx(logged[:2].min(), abs=5e-6)
    assert logged[2] > logged.min() + 1
    # The arm neither built nor opened anything of the spectrograms.
    assert (len(step.stored("features")), outcome.about["weights"]) == (1, None)

    folder, network = (
        step._cache.store.root / "folds" / outcome.about["folds"]["0"],
        Network(parts_of(arm)),
    )
    for name in ("last", "best"):
        network.load_state_dict(load_file(folder / f"{name}.safetensors"))
        again = logits_of([network], batches, outcome.windows.index.to_numpy(), 32)[0].softmax(
            dim=1
        )
        np.testing.assert_allclose(again, getattr(outcome, name).probabilities, atol=1e-6)

    with pytest.raises(LedgerbookError, match="the saved probabilities give"):
        folds._read(folder, outcome.windows, [*logged[:2], logged[2] + 1e-5])


def test_new_votes_reuse_the_features_and_train_again(step, recordings, windows, in_process):
    arm, votes = tiny_arm(modality="eeg", epochs=1), windows.assign(lpd_vote=100)
    before = cross_validate(step, recordings, windows, PROTOCOL, arm, None, [0], "cpu")
    stores = step.stored("features")
    after = cross_validate(step, recordings, votes, PROTOCOL, arm, None, [0], "cpu")
    assert step.stored("features") == stores
    assert before.about["folds"] != after.about["folds"]
    assert set(after.last.labels) == {1}


def test_mixup_gives_both_inputs_and_the_targets_one_weight_and_order(data, batches):
    rows = np.arange(0, 64, 8)
    drawn = draw(batches, len(rows), np.random.default_rng(0))
    plain_inputs, targets, _ = batches.make(
        rows, replace(drawn, weight=1.0), data.windows.targets[rows]
    )
    inputs, mixed_targets, _ = batches.make(
        rows, replace(drawn, weight=0.3), data.windows.targets[rows]
    )
    np.testing.assert_allclose(targets, data.windows.targets[rows], atol=1e-7)
    pairs = [(inputs[kind], plain_inputs[kind]) for kind in KINDS] + [(mixed_targets, targets)]
    for mixed, unmixed in pairs:
        np.testing.assert_allclose(mixed, 0.3 * unmixed + 0.7 * unmixed[drawn.partners], atol=1e-5)


def test_training_stops_at_the_first_loss_that_is_not_finite(data):
    trainer = training.Trainer(tiny_arm(learning_rate=1e30), data, 0, Start(), "cpu", mixed=False)
    with pytest.raises(LedgerbookError, match="loss is nan in fold 0, epoch 1 of 3, batch 2"):
        trainer.train_epoch(1, quiet)


def test_mixed_precision_follows_full_precision_where_a_cpu_can_try_it(data):
    arm, only_eeg = tiny_arm(modality="eeg"), {"eeg": data.stores["eeg"]}
    losses, kinds = [], set()
    for mixed in (False, True):
        trainer = training.Trainer(arm, replace(data, stores=only_eeg), 0, Start(), "cpu", mixed)
        trainer.network.head.register_forward_hook(lambda _, __, out: kinds.add(out.dtype))
        losses.append(trainer.train_epoch(1, quiet))
    assert kinds == {torch.float32, torch.float16}
    assert losses[1] == pytest.approx(losses[0], abs=0.03)


def test_without_a_working_gpu_training_stops_before_anything_is_built(
    tmp_path, recordings, windows, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    step = scratch_step(tmp_path, "hms.eeg", "full")
    device = step._run.parameters(step._spec)["device"]
    with pytest.raises(InputError, match=r"add --set hms\.device=cpu"):
        cross_validate(step, recordings, windows, PROTOCOL, TINY, None, None, device)
    assert not step.stored("features")
