"""The EEG study's files, folds, features and scores. Nothing here loads torch."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from helpers import protocol_arm, scratch_step, windows_in
from ledgerbook.errors import InputError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import bootstrap_clusters

from hms.cohort import as_predictions, assign_folds, folds_digest
from hms.features import Features, windows_digest
from hms.folds import cross_validate, prior
from hms.layout import KINDS, VOTES, file_of
from hms.sampling import by_class, one_of_each
from hms.settings import Preprocessing
from hms.stores import check_disk, features_key, standardised_window, stored_features

PROTOCOL = Preprocessing(eeg_seconds=10, band_pass=None)
FAST = Preprocessing(eeg_seconds=50, band_pass=(0.5, 40))


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    return scratch_step(tmp_path_factory.mktemp("hms"), "hms.data")


@pytest.fixture(scope="module")
def windows(step, recordings):
    windows = windows_in(step, recordings)
    return windows.assign(fold=assign_folds(windows["patient_id"], 3))


@pytest.fixture
def folder(recordings, tmp_path):
    return shutil.copytree(recordings, tmp_path / "hms")


def test_one_message_lists_every_fault_with_its_rows(step, folder):
    table = pd.read_csv(folder / "train.csv").astype({"gpd_vote": object})
    rows = table[table[VOTES].sum(axis=1) >= 8].drop_duplicates("spectrogram_id")
    at, eegs, images = rows.index, rows["eeg_id"].tolist(), rows["spectrogram_id"].tolist()
    file_of(folder, "train", "eeg", eegs[0]).unlink()
    path = file_of(folder, "train", "spectrogram", images[1])
    path.write_bytes(path.read_bytes()[:-100])
    path = file_of(folder, "train", "eeg", eegs[2])
    pd.read_parquet(path).drop(columns="T3").to_parquet(path)
    table.loc[at[3], "lpd_vote"], table.loc[at[4], "gpd_vote"] = -1, "many"
    table.loc[at[5], "eeg_label_offset_seconds"] = 9000
    table.loc[at[6], "spectrogram_label_offset_seconds"] = -2
    table.loc[at[7], "label_id"] = table["label_id"][at[8]]
    table.drop(columns="patient_id").to_csv(folder / "train.csv", index=False)

    with pytest.raises(InputError) as refusal:
        windows_in(step, folder)
    lines = str(refusal.value).splitlines()[1:-1]
    expected = {
        "train.csv lacks the columns patient_id": None,
        f"train_eegs/{eegs[0]}.parquet is missing": at[0],
        f"train_spectrograms/{images[1]}.parquet is unreadable": at[1],
        f"train_eegs/{eegs[2]}.parquet lacks the columns T3": at[2],
        "lpd_vote is negative": at[3],
        "gpd_vote is not a whole number": at[4],
        f"50 s from the offset are outside train_eegs/{eegs[5]}": at[5],
        f"600 s from the offset are outside train_spectrograms/{images[6]}": at[6],
        "label_id is used twice": at[7],
    }
    assert len(lines) == len(expected)
    for text, index in expected.items():
        [line] = [line for line in lines if text in line]
        assert index is None or str(index + 2) == line.rpartition(": ")[2].split()[1].strip(",")


@pytest.mark.parametrize(("kind", "too_far"), [("eeg", 0.005), ("spectrogram", 2)])
def test_an_offset_one_row_past_its_file_is_an_error(step, folder, windows, kind, too_far):
    table = pd.read_csv(folder / "train.csv")
    column = f"{kind}_label_offset_seconds"
    last = table[table[f"{kind}_id"] == windows[f"{kind}_id"][0]][column].idxmax()
    table.loc[last, column] = np.ceil(table[column][last] / 2) * 2 + too_far
    table.to_csv(folder / "train.csv", index=False)
    with pytest.raises(InputError, match=rf"are outside train_{kind}s.*: row {last + 2}\n"):
        windows_in(step, folder, 1)


def test_a_recording_of_two_patients_is_an_error(step, folder):
    table = pd.read_csv(folder / "train.csv")
    table.loc[table.index[table["eeg_sub_id"] == 1][0], "patient_id"] += 1
    table.to_csv(folder / "train.csv", index=False)
    with pytest.raises(InputError, match="one eeg_id has several patients"):
        windows_in(step, folder, 1000)


def test_a_table_saved_by_a_spreadsheet_gives_the_same_windows(step, folder, windows):
    table = pd.read_csv(folder / "train.csv").rename(columns=str.upper).iloc[::-1, ::-1]
    table.to_csv(folder / "train.csv", sep=";", encoding="utf-8-sig", lineterminator="\r\n\r\n")
    pd.testing.assert_frame_equal(windows_in(step, folder), windows.drop(columns="fold"))


def test_folds_are_stable_and_no_patient_crosses_them(step, recordings, windows):
    assert set(windows.groupby("patient_id")["fold"].nunique()) == {1}
    assert list(assign_folds(pd.Series([9, 3, 7, 7, 5, 1]), 3)) == [2, 2, 0, 0, 1, 1]
    shuffled = windows.sample(frac=1, random_state=0)
    assert list(assign_folds(shuffled["patient_id"], 3)) == list(shuffled["fold"])
    assert folds_digest(windows.assign(fold=2 - windows["fold"])) != folds_digest(windows)
    with pytest.raises(InputError, match="2 patients cannot fill 3 folds"):
        assign_folds(pd.Series([1, 2, 2]), 3)
    leaky = windows.assign(fold=windows.index % 3)
    with pytest.raises(InputError, match="patient's windows lie in several folds"):
        cross_validate(step, recordings, leaky, PROTOCOL, protocol_arm(), None)


def edited(step, folder, windows, kind, edit):
    """A window at the start of its files, after an edit of the file of that kind."""
    row = windows[windows["spectrogram_label_offset_seconds"] == 0].iloc[0]
    path = file_of(folder, "train", kind, row[f"{kind}_id"])
    edit(pd.read_parquet(path).fillna(1)).to_parquet(path)
    table = pd.read_csv(folder / "train.csv")
    table[table["label_id"] == row["label_id"]].to_csv(folder / "train.csv", index=False)
    return windows_in(step, folder)


def test_gaps_and_padding_stay_out_of_the_statistics_and_are_counted(step, folder, windows):
    def gaps(frame):
        frame.iloc[100:130, 1:] = np.nan
        return frame[:300].drop(index=range(200, 210))

    one = edited(step, folder, windows, "spectrogram", gaps)
    span = standardised_window(folder, "spectrogram", one, PROTOCOL)
    absent = [*range(38), *range(138, 168), *range(238, 248), *range(338, 375)]
    assert list(np.flatnonzero(np.isnan(span).any(axis=(0, 2)))) == absent
    np.testing.assert_allclose(np.nanmean(span, axis=(1, 2)), 0, atol=1e-4)
    np.testing.assert_allclose(np.nanstd(span, axis=(1, 2)), 1, atol=1e-4)
    store = stored_features(step, folder, "spectrogram", one, PROTOCOL)
    about = Features(store, "spectrogram", windows_digest("spectrogram", one)).about
    assert [about["padded_share"], about["missing_share"]] == pytest.approx([75 / 375, 40 / 375])


def test_offsets_outliers_and_flat_channels_survive_float16(step, folder, windows):
    wave = np.sin(np.arange(200_000) / 5, dtype=np.float32)

    def spoil(frame):
        frame[:] = 0
        frame["Fp1"] = 90_000 + 20 * wave[: len(frame)]
        frame.loc[5000, "T4"] = 1e9
        frame["C4"] = np.float32(np.inf)
        return frame

    span = standardised_window(folder, "eeg", edited(step, folder, windows, "eeg", spoil), PROTOCOL)
    np.testing.assert_allclose(span[0, :, 0], 2**0.5 * wave[3600:6400], atol=0.01)
    assert (span[6].argmax(), span[6].max()) == (1400, pytest.approx(2799**0.5, rel=1e-3))
    assert not span[1].any()
    assert np.isnan(span[13:15]).all()


def test_the_band_pass_keeps_the_band_in_place_and_50_s_are_padded(step, folder, windows):
    def tones(frame):
        time = np.arange(len(frame)) / 200
        frame[:] = 0
        frame["Fp1"] = sum(np.sin(2 * np.pi * hertz * time) for hertz in (0.05, 10, 70))
        return frame[:10_000]

    span = standardised_window(folder, "eeg", edited(step, folder, windows, "eeg", tones), FAST)[
        0, :, 0
    ]
    assert (len(span), np.isnan(span[:400]).all(), np.isnan(span).sum()) == (10_800, True, 800)
    expected = 2**0.5 * np.sin(2 * np.pi * 10 * np.arange(4000, 6000) / 200)
    np.testing.assert_allclose(span[4400:6400], expected, atol=0.05)


def test_a_stores_key_covers_windows_files_and_preprocessing_but_not_votes(windows):
    def keys(rows, preprocessing=PROTOCOL):
        return np.array([features_key(kind, rows, preprocessing) for kind in KINDS])

    def changes(*arguments):
        return list(keys(*arguments) != keys(windows))

    assert changes(windows.assign(lpd_vote=50)) == [False, False]
    assert changes(windows[1:]) == [True, True]
    assert changes(windows.assign(eeg_label_offset_seconds=0.0)) == [False, True]
    assert changes(windows.assign(spectrogram_sha256="0" * 64)) == [True, False]
    for other in ({"eeg_seconds": 50, "band_pass": None}, {"eeg_seconds": 10, "band_pass": (1, 9)}):
        assert changes(windows, Preprocessing(**other)) == [False, True]


def test_a_stale_or_half_built_store_is_never_used(step, folder, windows):
    store = stored_features(step, folder, "eeg", windows, PROTOCOL)
    whole = (store / "values.f16").read_bytes()
    with pytest.raises(InputError, match="serve other windows"):
        Features(store, "eeg", windows_digest("eeg", windows[::-1]))
    with (store / "values.f16").open("r+b") as file:
        file.truncate(1000)
    assert stored_features(step, folder, "eeg", windows, PROTOCOL) == store
    assert (store / "values.f16").read_bytes() == whole

    shutil.rmtree(store)
    first, second = (file_of(folder, "train", "eeg", x) for x in windows["eeg_id"].unique()[:2])
    shutil.copy(first, second)
    with pytest.raises(InputError, match="changed after it was checked"):
        stored_features(step, folder, "eeg", windows, PROTOCOL)
    assert not store.exists()


def test_too_little_disk_is_said_before_anything_is_built(
    tmp_path, recordings, windows, monkeypatch
):
    step = scratch_step(tmp_path, "hms.data")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(InputError, match=r"needs \d+ MB in .*, and 1 MB are free"):
        check_disk(step, windows, PROTOCOL)
    with pytest.raises(InputError, match="are free"):
        cross_validate(step, recordings, windows, PROTOCOL, protocol_arm(), None)
    assert not step.stored("features")


def test_the_sampler_follows_its_power():
    labels, random = np.repeat([0, 5], [9000, 1000]), np.random.default_rng(0)
    for power, share in [(0, 0.1), (0.5, 0.25), (1, 0.5)]:
        drawn = by_class(labels, power, random)
        assert (len(drawn), len(set(drawn)) < len(labels)) == (len(labels), True)
        assert (labels[drawn] == 5).mean() == pytest.approx(share, abs=0.015)
    recordings = np.arange(10_000) // 7
    first, second = (one_of_each(recordings, random) for _ in range(2))
    assert sorted(recordings[first]) == list(range(1429))
    assert set(first) != set(second)


def paper_windows():
    votes = [[5, 5, 0, 0, 0, 0], [10, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 20]]
    ids = {"label_id": [1, 2, 3], "eeg_id": [2**32 + 1, 2**32 + 1, 1], "fold": [0, 0, 1]}
    return pd.DataFrame(votes, columns=VOTES).assign(**ids)


def test_kl_is_the_official_one_by_row_and_by_recording(tmp_path):
    said = np.array([[0.25, 0.25, 0.5, 0, 0, 0], [1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0]])
    as_predictions(paper_windows(), said).save(tmp_path / "saved.parquet")
    rows = Predictions.load(tmp_path / "saved.parquet")
    assert list(rows.labels) == [0, 0, 5]
    assert compute("kl", rows) == pytest.approx((np.log(2) + np.log(1e15)) / 3)
    assert compute("kl_by_group", rows) == pytest.approx((np.log(2) / 2 + np.log(1e15)) / 2)
    assert prior(paper_windows()).tolist() == [[0, 0, 0, 0, 0, 1]] * 2 + [[0.75, 0.25, 0, 0, 0, 0]]


def test_the_bootstrap_redraws_whole_patients(windows):
    said = np.random.default_rng(1).dirichlet(np.ones(6), len(windows))
    found = bootstrap_clusters(as_predictions(windows, said), windows["patient_id"], 5, seed=7)
    patients = list(windows.groupby("patient_id").indices.values())
    chances = np.full(len(patients), 1 / len(patients))
    for index, times in enumerate(np.random.default_rng(7).multinomial(len(patients), chances, 5)):
        copies = [rows for rows, n in zip(patients, times, strict=True) for _ in range(n)]
        rows, copy_of = (
            np.concatenate(copies),
            np.repeat(range(len(copies)), list(map(len, copies))),
        )
        table = windows.iloc[rows].assign(
            eeg_id=lambda x, copy_of=copy_of: x["eeg_id"] * 100 + copy_of
        )
        again = as_predictions(table, said[rows])
        expected = {name: compute(name, again) for name in ("kl", "kl_by_group", "accuracy")}
        options = {"labels": range(6), "average": "macro", "zero_division": 0}
        expected["macro_f1"] = f1_score(again.labels, again.predicted, **options)
        assert {name: x[index] for name, x in found.items()} == pytest.approx(expected)
