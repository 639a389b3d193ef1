"""The encoder and its training loop, against the plain implementation."""

import copy
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from helpers import REPOSITORY, scratch_step
from ledgerbook.cache import Work
from ledgerbook.errors import InputError
from ledgerbook.files import folder_digests
from ledgerbook.inputs import pretrained
from ledgerbook.inputs.pretrained import Pretrained
from reference import transformer

from intents import finetuning
from intents.bundle import seal
from intents.corpus import identify
from intents.fits import Tuning, fine_tune, fit_frozen, summarise
from intents.network import Network
from intents.sample import generate_texts
from intents.settings import FineTuning
from intents.sources import load_banking77

TRAIN, VALIDATION = generate_texts(200, 3, 0)
EXAMPLES = (TRAIN.texts, TRAIN.labels), (VALIDATION.texts, VALIDATION.labels)
SETTINGS = FineTuning(epochs=3, learning_rate=3e-3, batch_size=16, seed=1)
GROUPED = replace(SETTINGS, label_smoothing=0.05, group_by_length=True, freeze_words=True)
UNTRAINED = Pretrained("none", None)


def work_in(folder):
    return Work(folder, folder / "checkpoint", False, print)


def tiny(stock):
    torch.manual_seed(0)
    network = Network.new(None, TRAIN.texts, 12, n_classes=3 * stock)
    network.head = None if stock else torch.nn.Linear(64, 3)
    return network


@pytest.mark.parametrize(("stock", "settings"), [(True, SETTINGS), (False, GROUPED)])
def test_training_makes_the_plain_loops_updates(stock, settings, monkeypatch):
    ours, settings = tiny(stock), replace(settings, weight_decay=0.5, clip=0.1)
    for module in ours.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    theirs, before, drawn = copy.deepcopy(ours), ours.outputs(VALIDATION.texts), []
    draw = finetuning.batches
    monkeypatch.setattr(finetuning, "batches", lambda *x: drawn.append(draw(*x)) or drawn[-1])
    trainer = finetuning.Trainer(ours, settings)
    for done in range(settings.epochs):
        trainer.train_epoch(done, ours.tokenise(TRAIN.texts), TRAIN.labels, print)
    transformer.train(theirs, settings, *EXAMPLES[0], [rows for epoch in drawn for rows in epoch])

    expected = transformer.predict(theirs, VALIDATION.texts)
    assert np.abs(expected - before).max() > 0.1
    np.testing.assert_allclose(ours.outputs(VALIDATION.texts), expected, atol=1e-4)
    assert all(sorted(np.concatenate(epoch)) == list(range(len(TRAIN))) for epoch in drawn)
    assert not np.array_equal(drawn[0][0], drawn[1][0])


def test_only_the_top_layers_train_when_asked():
    network = tiny(stock=True)
    network.body.config.num_hidden_layers = 3
    network.body = type(network.body)(network.body.config)
    trained = finetuning.Trainer(network, replace(SETTINGS, top_layers=2)).weights
    parts = {re.search(r"embeddings|layer\.\d|pooler|classifier", name)[0] for name in trained}
    assert parts == {"layer.1", "layer.2", "pooler", "classifier"}


def test_batches_spread_over_threads_give_the_same_outputs_in_order(monkeypatch):
    network, before = tiny(stock=False), torch.get_num_threads()
    monkeypatch.setattr("intents.network._BATCH_TOKENS", {"cpu": 64})
    torch.set_num_threads(3)
    found, after = network.outputs(TRAIN.texts), torch.get_num_threads()
    torch.set_num_threads(before)
    assert after == 3
    np.testing.assert_allclose(found, transformer.predict(network, TRAIN.texts), atol=1e-5)


def test_grouping_by_length_saves_padding():
    lengths, random = np.random.default_rng(0).integers(3, 60, 3000), np.random.default_rng(0)
    padded = sum(lengths[x].max() * len(x) for x in finetuning.batches(lengths, GROUPED, random))
    assert padded < 1.05 * lengths.sum()


def test_the_earliest_best_epoch_is_the_one_kept(tmp_path, monkeypatch):
    scores, seen = iter([0.5, 0.7, 0.7, 0.6]), []

    def score(logits, _):
        seen.append(logits)
        return {"validation_macro_f1": next(scores)}

    monkeypatch.setattr(finetuning, "_scores", score)
    network, settings = tiny(True), replace(SETTINGS, epochs=4)
    tuned = finetuning.train(network, settings, *EXAMPLES, work_in(tmp_path), lambda *_: None)
    assert tuned.epoch == 2
    np.testing.assert_array_equal(tuned.logits, seen[1])
    np.testing.assert_array_equal(network.outputs(VALIDATION.texts), seen[1])


@pytest.mark.parametrize(("damaged", "resumes_at"), [(False, "epoch 3"), (True, "epoch 1")])
def test_an_interrupted_fit_resumes_by_epoch_to_the_same_bytes(tmp_path, damaged, resumes_at):
    def fit(step):
        return fine_tune(step, [Tuning(UNTRAINED, SETTINGS, 12)], TRAIN, VALIDATION)[0]

    def stop(text, *_):
        if "batch 25 " in text:
            raise KeyboardInterrupt

    whole, step = (
        fit(scratch_step(tmp_path / "a", "intents.data")),
        scratch_step(tmp_path / "b", "intents.data"),
    )
    step._cache.reporter = lambda _: stop
    with pytest.raises(KeyboardInterrupt):
        fit(step)
    [checkpoint] = step._cache.store.root.glob("_drafts/*.resume/checkpoint")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"\x55")

    told = []
    step._cache.reporter = lambda _: lambda text, *_: told.append(text)
    resumed = fit(step)
    assert resumes_at in told[0]
    assert resumed.about == whole.about
    assert folder_digests(resumed._members[0].folders[0]) == folder_digests(
        whole._members[0].folders[0]
    )
    assert not checkpoint.parent.exists()


def test_divergence_is_an_error(tmp_path):
    wild = replace(SETTINGS, learning_rate=1e30)
    with pytest.raises(InputError, match="diverged in epoch 1"):
        finetuning.train(tiny(True), wild, *EXAMPLES, work_in(tmp_path), lambda *_: None)


@pytest.fixture
def folder(tmp_path):
    tiny(False).save(tmp_path / "saved")
    return tmp_path / "saved/encoder"


def test_a_bundle_from_a_folder_needs_neither_the_folder_nor_the_store(folder, tmp_path):
    step = scratch_step(tmp_path / "project", "intents.transformer")
    [frozen] = fit_frozen(step, step.model(str(folder)), 8, [10], TRAIN, VALIDATION)
    [tuned] = fine_tune(step, [Tuning(frozen, GROUPED)], TRAIN, VALIDATION)
    fits = {"frozen": frozen, "tuned": tuned}
    identity = identify("toy", "1", TRAIN, VALIDATION, VALIDATION)
    bundles = {name: seal(step, name, fit, 0.7, identity) for name, fit in fits.items()}
    shutil.rmtree(folder)
    shutil.rmtree(step._cache.store.root)
    for name, bundle in bundles.items():
        expected = fits[name].predictions(bundle.temperature).probabilities
        np.testing.assert_allclose(bundle.answer(VALIDATION.texts).calibrated, expected, atol=1e-4)
        files = [path for path in bundle._folder.rglob("*") if path.is_file()]
        assert not any(str(tmp_path).encode() in path.read_bytes() for path in files)


def without_a_layer(folder):
    weights = load_file(folder / "model.safetensors")
    kept = {name: x for name, x in weights.items() if ".layer." not in name}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (without_a_layer, "lacks the weights encoder.layer.0"),
        (lambda folder: [x.unlink() for x in folder.glob("tokenizer*")], "lacks a tokenizer"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "cannot load"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot load"),
    ],
)
def test_a_spoilt_encoder_is_refused(folder, spoil, message):
    spoil(folder)
    with pytest.raises(InputError, match=message):
        Network.new(folder, [], 12)


def test_the_real_encoder_tells_real_intents_apart(real_data, tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    folder = pretrained.find(name, REPOSITORY) or pytest.skip(f"needs {name} in the hub's cache")
    labelled, _ = load_banking77(real_data("banking77"))
    train, validation = labelled.take(np.arange(0, len(labelled), 10)).split(0.3, 0)
    step = scratch_step(tmp_path, "intents.transformer")
    fits = fit_frozen(step, Pretrained(name, folder), 96, [30], train, validation)
    assert summarise(fits)["Accuracy"][0] > 0.7
