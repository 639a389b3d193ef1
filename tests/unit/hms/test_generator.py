"""Generated recordings, against what is known of the competition's."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import competition
from ledgerbook.errors import InputError
from ledgerbook.files import folder_digests

from hms.generator import generate
from hms.layout import BIPOLAR, VOTES, file_of


def test_the_generator_has_the_layout_and_every_irregularity(recordings):
    table = pd.read_csv(recordings / "train.csv")
    assert ",".join(table) == competition.TRAIN_HEADER
    votes, offsets = table[VOTES].to_numpy(), table.filter(like="offset")
    assert set(offsets.dtypes) == {np.dtype(float)}
    assert table["eeg_id"].max() > 2**31
    assert (votes.sum(axis=1) < 8).any()
    assert not {8, 9} & set(votes.sum(axis=1))
    assert (np.sort(votes)[:, -1] == np.sort(votes)[:, -2]).any()
    assert (offsets.iloc[:, 1] % 2 == 1).any()
    assert table.groupby("spectrogram_id")["eeg_id"].nunique().max() > 1

    found = Counter()
    for eeg_id, rows in table.groupby("eeg_id"):
        eeg = pd.read_parquet(file_of(recordings, "train", "eeg", eeg_id))
        assert " ".join(eeg) == competition.EEG_HEADER
        assert set(eeg.dtypes) == {np.dtype("float32")}
        assert len(eeg) == 200 * (rows["eeg_label_offset_seconds"].max() + 50)
        gaps = eeg["Fp1"].isna()
        found.update(start=gaps[:2000].all(), end=gaps[-2000:].all(), run=0 < gaps.sum() < 200)
        found.update(outlier=(eeg.abs() > 65_504).any(axis=None))
    for number in table["spectrogram_id"].unique():
        frame = pd.read_parquet(file_of(recordings, "train", "spectrogram", number))
        assert list(frame) == ["time", *competition.POWER_COLUMNS]
        assert (frame["time"].dtype, list(frame["time"][:3])) == ("int64", [1, 3, 5])
        power = frame.iloc[:, 1:]
        found.update(zero=(power == 0).all(axis=1).any(), huge=(power > 2e5).any(axis=None))
        found.update(gap=power.isna().all(axis=1).any())
    assert sorted(+found) == ["end", "gap", "huge", "outlier", "run", "start", "zero"]
    assert len(list(recordings.glob("train_eegs/*"))) > table["eeg_id"].nunique()

    [spectrogram_id, eeg_id, _] = pd.read_csv(recordings / "test.csv").iloc[0]
    time = pd.read_parquet(file_of(recordings, "test", "spectrogram", spectrogram_id))["time"]
    assert (len(time), time.dtype) == (300, "int16")
    assert len(pd.read_parquet(file_of(recordings, "test", "eeg", eeg_id))) == 10_000


def test_a_generated_spectrogram_is_that_of_its_eeg_from_second_275(recordings):
    def agreement(row, shift):
        eeg = pd.read_parquet(file_of(recordings, "train", "eeg", row.eeg_id))
        frame = pd.read_parquet(file_of(recordings, "train", "spectrogram", row.spectrogram_id))
        begins = row.spectrogram_label_offset_seconds - row.eeg_label_offset_seconds + 275
        frame = frame[frame["time"].between(begins + 22, begins + 40)]
        chain = np.diff(eeg[["Fp1", "F7", "T3", "T5", "O1"]].to_numpy(float), axis=1).T
        starts = (200 * (frame["time"] - begins - 2 - shift)).astype(int)
        spectra = [np.fft.rfft(chain[:, at : at + 800] * np.hanning(800), 1024) for at in starts]
        ours = np.log((np.abs(spectra) ** 2).mean(axis=1)[:, 5:40])
        theirs = np.log(frame.filter(like="LL").to_numpy()[:, 2:37] + 0.01)
        return np.corrcoef(*((x - x.mean(axis=0)).ravel() for x in (ours, theirs)))[0, 1]

    rows = list(pd.read_csv(recordings / "train.csv").drop_duplicates("eeg_id")[:8].itertuples())
    assert np.nanmedian([agreement(row, 0) for row in rows]) > 0.95
    assert np.nanmedian([agreement(row, 4) for row in rows]) < 0.5


def test_the_generator_repeats_itself_and_overwrites_nothing(tmp_path):
    for name in "ab":
        generate(tmp_path / name, 1, seed=3)
    assert folder_digests(tmp_path / "a") == folder_digests(tmp_path / "b")
    with pytest.raises(InputError, match="is not empty"):
        generate(tmp_path / "a", 1, seed=4)


def dirt(folder):
    """By recording: the power under 0.5 Hz, the worst channel's hum, and the ratio of widths."""
    rows = []
    for path in folder.glob("train_eegs/*"):
        eeg = pd.read_parquet(path)[:10_000].astype(float).interpolate(limit_direction="both")
        signals = np.array([eeg[first] - eeg[second] for first, second in BIPOLAR])
        hertz, power = signal.periodogram(signals, 200)
        shares = power / power.sum(axis=1, keepdims=True).clip(1e-9)
        low, high = np.percentile(signals, [25, 75], axis=1)
        rows.append(
            {
                "drift": np.median(shares[:, hertz < 0.5].sum(axis=1)),
                "hum": shares[:, abs(hertz - 60) < 1].sum(axis=1).max(),
                "widths": (high - low).max() / (high - low).min().clip(1e-9),
            }
        )
    return pd.DataFrame(rows)


@pytest.mark.parametrize("source", ["recordings", "eeg_sample"])
def test_generated_signals_pass_for_as_dirty_as_real_ones(request, source):
    found = dirt(request.getfixturevalue(source))
    assert 0.15 < found["drift"].median() < 0.4
    assert found["hum"].max() > 0.9
    assert 2.5 < found["widths"].median() < 7
