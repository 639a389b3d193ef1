"""Writes an invented data set in the competition's layout, with the faults of the real files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import cpu_count

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError
from ledgerbook.files import GENERATED_MARK

from hms import signals
from hms.layout import (
    CHAINS,
    CLASSES,
    ELECTRODES,
    FREQUENCIES,
    VOTES,
    Kind,
    file_of,
    power_column,
)
from hms.signals import SLOW, Patient

__all__ = ["generate"]

# More even than the real cohort, so that a small sample has every class to learn from.
_CLASS_SHARES = [0.13, 0.16, 0.16, 0.14, 0.14, 0.27]
# Row by row, what an expert who misses the class sees in its place.
_MISTAKES = np.array(
    [
        [0, 3, 2, 1, 1, 3],
        [1, 0, 1, 3, 0, 3],
        [2, 2, 0, 0, 2, 3],
        [1, 3, 0, 0, 1, 4],
        [0, 0, 2, 2, 0, 5],
        [1, 2, 1, 2, 3, 0],
    ]
)
# A window's EEG begins at this second of its spectrogram.
_LEAD = 275
_N_TEST = 3


@dataclass(frozen=True)
class _Eeg:
    """`start` is the spectrogram's offset for the EEG's offset 0."""

    id: int
    name: str
    clarity: float
    start: int
    offsets: Integers


@dataclass(frozen=True)
class _Session:
    """One spectrogram, and the EEGs that lie in it. `number` schedules its faults."""

    number: int
    id: int
    part: str
    patient: Patient
    eegs: list[_Eeg]


def _write(path: Path, columns: dict[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, compression="snappy", use_dictionary=False)


def _spoil_eeg(eeg: Floats, number: int, random: np.random.Generator) -> None:
    at = random.integers(4400, eeg.shape[1] - 4400)
    electrode = random.integers(8)
    match number % 12:
        case 0 | 6:
            for start in [at, *random.integers(eeg.shape[1], size=3)]:
                eeg[:, start : start + random.integers(1, 40)] = np.nan
        case 1:
            eeg[:, : random.integers(2000, 4200)] = np.nan
        case 2:
            eeg[:, -random.integers(2000, 4200) :] = np.nan
        case 3:
            eeg[electrode, at : at + 3] = 300_000
        case 4:
            eeg[electrode] += 80_000


def _spoil_spectrogram(power: Floats, number: int, random: np.random.Generator) -> None:
    at = random.integers(power.shape[2] - 90)
    match number % 7:
        case 0:
            power[..., at : at + random.integers(25, 90)] = np.nan
        case 1:
            power[..., at : at + 4] = 0
        case 2:
            power[random.integers(4), :8, at] = random.uniform(200_001, 900_000)


def _write_session(session: _Session, seed: int, folder: Path) -> None:
    random = np.random.default_rng([seed, session.number])
    patient = session.patient
    last = session.eegs[-1]
    seconds = -(-(last.start + int(last.offsets[-1]) + 600) // 2) * 2
    scalp = signals.background(patient, seconds, random)
    scalp += signals.artefacts(patient, scalp.shape[1], random)
    spans = [(_LEAD + x.start, _LEAD + x.start + int(x.offsets[-1]) + 50) for x in session.eegs]
    for index, (eeg, (start, end)) in enumerate(zip(session.eegs, spans, strict=True)):
        # A pattern outlasts its EEG, but stops short of the next one.
        before = start - spans[index - 1][1] if index else 2 * _LEAD
        after = spans[index + 1][0] - end if eeg is not last else 2 * _LEAD
        start, end = (
            SLOW * int(at + gap / 2 * random.uniform(0.2, 1))
            for at, gap in [(start, -before), (end, after)]
        )
        if eeg.name != "Other":
            size = patient.size * (1.5 + 5 * eeg.clarity)
            scalp[:, start:end] += size * signals.pattern(eeg.name, patient, end - start, random)

    def path(kind: Kind, number: int) -> Path:
        return file_of(folder, session.part, kind, number)

    for eeg, (start, end) in zip(session.eegs, spans, strict=True):
        rows = signals.recorded(scalp[:, SLOW * start : SLOW * end], patient, random)
        _spoil_eeg(rows, session.number, random)
        _write(path("eeg", eeg.id), dict(zip([*ELECTRODES, "EKG"], rows, strict=True)))
    power = signals.spectrogram(scalp).round(2)
    _spoil_spectrogram(power, session.number, random)
    names = [power_column(region, hz) for region in CHAINS for hz in FREQUENCIES.tolist()]
    time = np.arange(1, seconds, 2).astype(np.int16 if session.part == "test" else np.int64)
    columns = dict(zip(names, power.reshape(len(names), -1), strict=True))
    _write(path("spectrogram", session.id), {"time": time, **columns})


def _votes(eeg: _Eeg, number: int, random: np.random.Generator) -> Integers:
    """Return a row for each window. A recording has either a few experts or ten and more."""
    label = CLASSES.index(eeg.name)
    agreement = 0.55 + 0.43 * eeg.clarity
    chances = (1 - agreement) * _MISTAKES[label] / _MISTAKES[label].sum()
    chances[label] = agreement
    n_experts = random.integers(1, 8) if number % 6 == 5 else random.integers(10, 21)
    # The experts vote again only now and then.
    ballot_of = np.cumsum(random.random(len(eeg.offsets)) < 0.1)
    ballots = random.multinomial(n_experts, chances, ballot_of[-1] + 1)
    if number % 20 == 1:
        ballots[:, _MISTAKES[label].argmax()] = ballots[:, label] = ballots.max(axis=1)
    return np.asarray(ballots[ballot_of])


def generate(folder: Path, n_patients: int, seed: int) -> None:
    """Fill an empty folder with invented recordings and votes, in the competition's layout.

    A patient has about three recordings, of about seven windows each, which take about 6 MB.

    >>> generate(Path("recordings"), n_patients=8, seed=113)
    """
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Generate into a new folder.")
    (folder / GENERATED_MARK).write_text("A program made these signals. They show no patient.\n")
    random = np.random.default_rng(seed)
    used: set[int] = set()
    sessions: list[_Session] = []

    def new_id(low: int = 10**6, high: int = 2**32) -> int:
        while (number := int(random.integers(low, high))) in used:
            pass
        used.add(number)
        return number

    def new_session(part: str, patient: Patient, n_eegs: int, overlapping: bool) -> _Session:
        eegs = []
        start = 0
        for _ in range(n_eegs):
            n = int(np.clip(round(random.lognormal(np.log(4), 1)), 1, 743)) if overlapping else 1
            offsets = np.cumsum(np.r_[0, 2 * random.geometric(0.35, n - 1)])
            name = str(random.choice(CLASSES, p=_CLASS_SHARES))
            eegs.append(_Eeg(new_id(), name, random.beta(2.5, 1.5), start, offsets))
            start += int(offsets[-1]) + 2 * int(random.integers(50, 110)) + 1
        sessions.append(_Session(len(sessions), new_id(), part, patient, eegs))
        return sessions[-1]

    rows = []
    for _ in range(n_patients):
        patient_id = new_id(10_000, 66_000 + n_patients)
        patient = Patient.draw(random)
        for _ in range(1 + random.poisson(1.4)):
            session = new_session("train", patient, 1 + (len(sessions) % 4 == 2), overlapping=True)
            in_session = 0
            for eeg in session.eegs:
                for sub_id, votes in enumerate(_votes(eeg, session.number, random)):
                    offset = float(eeg.offsets[sub_id])
                    place = eeg.id, sub_id, offset, session.id, in_session, eeg.start + offset
                    rows.append((*place, new_id(), patient_id, CLASSES[votes.argmax()], *votes))
                    in_session += 1
    ends = ["id", "sub_id", "label_offset_seconds"]
    columns = [f"{kind}_{end}" for kind in ("eeg", "spectrogram") for end in ends]
    table = pd.DataFrame(
        rows, columns=[*columns, "label_id", "patient_id", "expert_consensus", *VOTES]
    )
    table.to_csv(folder / "train.csv", index=False)

    new_session("train", Patient.draw(random), 1, overlapping=False)  # Files that no row names.
    tests = [
        new_session("test", Patient.draw(random), 1, overlapping=False) for _ in range(_N_TEST)
    ]
    listed = [(x.id, x.eegs[0].id, new_id(10_000, 66_010 + n_patients)) for x in tests]
    test = pd.DataFrame(listed, columns=["spectrogram_id", "eeg_id", "patient_id"])
    test.to_csv(folder / "test.csv", index=False)
    sample = test[["eeg_id"]].assign(**dict.fromkeys(VOTES, 1 / len(VOTES)))
    sample.to_csv(folder / "sample_submission.csv", index=False)
    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(lambda session: _write_session(session, seed, folder), sessions))
