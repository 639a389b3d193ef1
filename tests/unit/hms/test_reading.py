"""The competition's files, under names that were typed from them and owe nothing to the library."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import competition
from helpers import scratch_step
from ledgerbook.errors import InputError
from ledgerbook.files import folder_digests, json_digest

from hms.cohort import by_recording, load_cohort
from hms.layout import Unusable, decode
from hms.stores import Recordings

REAL = competition.POWER_COLUMNS
VALUES = np.arange(3 * 400, dtype=np.float32).reshape(3, 400)
EXPECTED = VALUES.reshape(3, 4, 100).transpose(1, 0, 2)


def spectrogram(names=REAL, time=(1, 3, 5)):
    return pd.DataFrame(VALUES, columns=names).assign(time=time)


def test_the_typed_names_are_those_of_real_files(eeg_sample):
    for part in ("train", "test"):
        [eeg, power] = (next(eeg_sample.glob(f"{part}_{x}/*")) for x in ("eegs", "spectrograms"))
        assert " ".join(pq.read_schema(eeg).names) == competition.EEG_HEADER
        assert pq.read_schema(power).names == ["time", *REAL]
    for name, header in {
        "train.csv": competition.TRAIN_HEADER,
        "sample_submission.csv": competition.SUBMISSION_HEADER,
    }.items():
        assert (eeg_sample / name).read_text().splitlines()[0] == header


def test_real_files_give_what_pandas_reads_from_them(eeg_sample):
    path = next(eeg_sample.glob("train_spectrograms/*"))
    power = decode("spectrogram", path.read_bytes())
    np.testing.assert_array_equal(power[2, :, 13], pd.read_parquet(path)["LP_3.13"])
    path = next(eeg_sample.glob("train_eegs/*"))
    eeg = pd.read_parquet(path)
    np.testing.assert_array_equal(decode("eeg", path.read_bytes())[5, :, 0], eeg["F8"] - eeg["T4"])


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: name,
        lambda name: name.replace("_3.13", "_3.12").replace("_15.63", "_15.62"),
        lambda name: f"{name[:3]}{float(name[3:]):.3f}",
        str.lower,
    ],
    ids=["real", "first generator", "trailing zeros", "lower case"],
)
def test_a_column_is_found_by_its_frequency_in_any_order(spell):
    frame = spectrogram(list(map(spell, REAL))).iloc[:, ::-1]
    np.testing.assert_array_equal(decode("spectrogram", frame.to_parquet()), EXPECTED)


@pytest.mark.parametrize("time", [(1, 3, 7), (0, 2, 6), (1, 2, 6)])
def test_rows_are_placed_by_time_whatever_its_parity(time):
    power = decode("spectrogram", spectrogram(time=time)[::-1].to_parquet(index=False))
    np.testing.assert_array_equal(power[:, [0, 1, 3]], EXPECTED)
    assert np.isnan(power[:, 2]).all()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (spectrogram().drop(columns="RP_15.63"), r"lacks the columns RP_15\.63$"),
        (spectrogram().assign(**{"LL_3.12": 0.0}), "one frequency twice, as LL_3.13 and LL_3.12"),
        (spectrogram(time=(1, 2, 3)), "two rows within one step"),
    ],
)
def test_a_spectrogram_that_is_in_doubt_is_refused(frame, message):
    with pytest.raises(Unusable, match=message):
        decode("spectrogram", frame.to_parquet())


@pytest.fixture
def load(tmp_path):
    competition.write_folder(folder := tmp_path / "hms")
    step = scratch_step(tmp_path / "project", "hms.data")

    def load(**options):
        recordings = Recordings(json_digest(folder_digests(folder)), True, lambda: folder)
        return load_cohort(step, recordings, 8, **options)

    return load


def test_unusable_windows_are_refused_by_default_and_else_left_out_and_listed(load, tmp_path):
    (tmp_path / "hms/train_eegs/2.parquet").unlink()
    (tmp_path / "hms/train_spectrograms/3.parquet").write_bytes(b"cut")
    table = pd.read_csv(tmp_path / "hms/train.csv")
    table.loc[7, "eeg_label_offset_seconds"] = 900
    table.loc[8, "lpd_vote"] = -1
    table.to_csv(tmp_path / "hms/train.csv", index=False)
    with pytest.raises(InputError, match=r"(?s)2.parquet is missing.*hms.data.skip_unusable=true"):
        load()
    cohort = load(skip_unusable=True)
    assert list(cohort.windows["label_id"]) == [10, 11, 40, 51, 60, 61]
    assert list(cohort.unusable["row"]) == [4, 5, 6, 7, 9, 10]
    assert cohort.unusable["fault"][0] == "train_eegs/2.parquet is missing"


def test_skipping_does_not_hide_a_folder_of_which_nothing_can_be_used(load, tmp_path):
    (tmp_path / "hms/train_eegs").rename(tmp_path / "hms/elsewhere")
    with pytest.raises(InputError, match="is missing") as refusal:
        load(skip_unusable=True)
    assert "skip_unusable" not in str(refusal.value)


def test_a_subset_is_drawn_by_recording_whatever_the_order_of_rows():
    recordings = np.r_[np.zeros(700, int), np.repeat(np.arange(1, 101), 3)]
    windows = pd.DataFrame({"eeg_id": recordings, "label_id": np.arange(1000)})
    assert by_recording(windows, 50)["eeg_id"].is_unique
    drawn = by_recording(windows, 150)
    assert (len(drawn), drawn["eeg_id"].nunique(), drawn["eeg_id"].value_counts().max()) == (
        150,
        101,
        2,
    )
    assert set(by_recording(windows[::-1], 150)["label_id"]) == set(drawn["label_id"])
