"""What a GPU would meet: transfers, mix-ups, overflow in float16, and cards that fail."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

from helpers import tiny_arm
from ledgerbook.cache import Work
from ledgerbook.errors import LedgerbookError
from ledgerbook.store import devices
from ledgerbook.store.devices import choose_device, working_gpus
from pretend import DEVICE, MixUp, PretendDevice

from hms import batches as batching
from hms import training
from hms.batches import Batches
from hms.training import Start
from intents import finetuning
from intents.network import Network
from intents.sample import generate_texts
from intents.settings import FineTuning

SMALL = {"region_rows": 16, "image_columns": 32, "eeg_widths": (8, 8), "epochs": 2}
TINY = tiny_arm(**SMALL)
pytestmark = pytest.mark.filterwarnings("ignore:.*non-meta parameter")


def quiet(*_):
    pass


def stop_in_the_second_epoch(where, *_):
    if where == 2 or "epoch 2" in str(where):
        raise KeyboardInterrupt


def train_arm(data, folder, progress=quiet):
    few = replace(data, folds=np.where(np.arange(len(data.folds)) < 40, 1, 0))
    work = Work(folder, folder / "checkpoint", False, progress)
    training.train_fold(work, TINY, few, 0, Start(), DEVICE)


def tune(folder, stock=False, progress=quiet):
    train, validation = generate_texts(60, 3, 0)
    network = Network.new(None, train.texts, 12, n_classes=3 * stock)
    network.head = None if stock else torch.nn.Linear(64, 3)
    settings = FineTuning(epochs=2, learning_rate=3e-3, batch_size=16, seed=1)
    rows = (train.texts, train.labels), (validation.texts, validation.labels)
    work = Work(folder, folder / "checkpoint", False, quiet)
    finetuning.train(network.to(DEVICE), settings, *rows, work, progress)
    return work.rows


def test_an_arm_trains_saves_and_resumes_on_the_device(data, tmp_path):
    told = []
    with PretendDevice() as device:
        with pytest.raises(KeyboardInterrupt):
            train_arm(data, tmp_path, stop_in_the_second_epoch)
        train_arm(data, tmp_path, lambda where, *_: told.append(where))
    assert device.uploads > 0
    assert set(told) == {"fold 0, epoch 2 of 2"}
    assert (tmp_path / "probabilities.safetensors").exists()


@pytest.mark.parametrize("stock", [False, True])
def test_an_encoder_trains_saves_and_resumes_on_the_device(tmp_path, stock):
    told = []
    with PretendDevice() as device:
        with pytest.raises(KeyboardInterrupt):
            tune(tmp_path, stock, stop_in_the_second_epoch)
        rows = tune(tmp_path, stock, lambda epoch, *_: told.append(epoch))
    assert device.uploads > 0
    assert (set(told), [row["epoch"] for row in rows]) == ({2}, [1, 2])


def test_a_mix_up_planted_in_the_batches_is_caught(data, tmp_path, monkeypatch):
    image = Batches._image

    def masked_on_the_cpu(batches, *arguments):
        return image(batches, *arguments).mul_(torch.ones(TINY.settings["image_columns"]))

    monkeypatch.setattr(Batches, "_image", masked_on_the_cpu)
    with PretendDevice(), pytest.raises(MixUp):
        train_arm(data, tmp_path)


def test_a_mix_up_planted_in_the_fine_tuning_is_caught(tmp_path, monkeypatch):
    as_tensor = torch.as_tensor
    monkeypatch.setattr(
        torch, "as_tensor", lambda x, dtype=None, device=None: as_tensor(x, dtype=dtype)
    )
    with PretendDevice(), pytest.raises(MixUp):
        tune(tmp_path)


@pytest.mark.parametrize("mixup_probability", [0, 1])
def test_a_multimodal_step_makes_three_uploads_and_one_wait(data, mixup_probability):
    counts = []
    with PretendDevice() as device:
        arm = tiny_arm(**SMALL, mixup_probability=mixup_probability)
        trainer = training.Trainer(arm, data, 0, Start(), DEVICE, mixed=False)
        trainer.train_epoch(1, lambda *_: counts.append((device.uploads, device.waits)))
    assert np.unique(np.diff(counts, axis=0), axis=0).tolist() == [[3, 1]]


def overflowing(data, steps):
    """A trainer in mixed precision, whose first layer overflows in those steps."""
    arm = tiny_arm(**SMALL, modality="eeg", batch_size=2)
    trainer = training.Trainer(
        arm, replace(data, stores={"eeg": data.stores["eeg"]}), 0, Start(), "cpu", True
    )
    states = []

    def overflow(_, __, output):
        states.append({name: x.clone() for name, x in trainer.network.state_dict().items()})
        return output * np.inf if len(states) in steps else output

    trainer.network.branches["eeg"][0].register_forward_hook(overflow)
    return trainer, states


def test_a_step_that_overflows_is_skipped_and_leaves_no_trace(data):
    trainer, states = overflowing(data, {10, 11})
    assert 0 < trainer.train_epoch(1, quiet) < 5
    assert trainer.skipped >= 2
    weights = [name for name, x in states[0].items() if x.is_floating_point()]
    assert all(torch.equal(states[9][name], states[11][name]) for name in weights)
    assert not torch.equal(states[11][weights[0]], states[-1][weights[0]])
    assert all(states[-1][name].isfinite().all() for name in weights)


def test_a_run_of_such_steps_ends_the_fold(data):
    trainer, _ = overflowing(data, range(1, 10**6))
    with pytest.raises(LedgerbookError, match="not finite in 25 steps in a row, up to fold 0"):
        trainer.train_epoch(1, quiet)


def test_a_driver_that_is_too_old_is_named_every_time(monkeypatch):
    def is_available():
        if once:
            warnings.warn(once.pop(), stacklevel=1)
        return False

    once = [
        "CUDA initialization: The NVIDIA driver on your system is too old (found version 12040)"
    ]
    monkeypatch.setattr(devices, "_rejection", None)
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    for _ in range(2):
        device, described = choose_device()
        assert (device, "driver on your system is too old" in described) == ("cpu", True)


def test_a_gpu_that_fails_its_first_operation_is_passed_over(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    device, described = choose_device()
    assert device == "cpu"
    assert described.endswith("no kernel image is available)")


def test_every_visible_gpu_that_works_is_listed_by_its_own_name(monkeypatch):
    def ones(*shape, device):
        if device == "cuda:1":
            raise RuntimeError("CUDA error")
        return torch.zeros(shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert working_gpus() == ["0", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3,GPU-a")
    assert working_gpus() == ["5", "GPU-a"]


def test_a_second_fold_has_the_room_that_torch_cached_from_the_first(monkeypatch):
    def room(free, reserved, allocated):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free * 10**9, 16 * 10**9))
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: reserved * 10**9)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: allocated * 10**9)
        return batching._room_on("cuda") / 10**9

    assert [room(15, 0, 0), room(5, 10, 0), room(5, 10, 3)] == [4, 4, 1]
