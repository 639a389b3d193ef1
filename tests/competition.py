"""The HMS competition's layout, typed out from its own files. Nothing here asks the library."""

import numpy as np
import pandas as pd

TRAIN_HEADER = (
    "eeg_id,eeg_sub_id,eeg_label_offset_seconds,spectrogram_id,spectrogram_sub_id,"
    "spectrogram_label_offset_seconds,label_id,patient_id,expert_consensus,seizure_vote,lpd_vote,"
    "gpd_vote,lrda_vote,grda_vote,other_vote"
)
SUBMISSION_HEADER = "eeg_id,seizure_vote,lpd_vote,gpd_vote,lrda_vote,grda_vote,other_vote"
EEG_HEADER = "Fp1 F3 C3 P3 F7 T3 T5 O1 Fz Cz Pz Fp2 F4 C4 P4 F8 T4 T6 O2 EKG"
HERTZ = """
0.59 0.78 0.98 1.17 1.37 1.56 1.76 1.95 2.15 2.34 2.54 2.73 2.93 3.13 3.32 3.52 3.71 3.91 4.1 4.3
4.49 4.69 4.88 5.08 5.27 5.47 5.66 5.86 6.05 6.25 6.45 6.64 6.84 7.03 7.23 7.42 7.62 7.81 8.01 8.2
8.4 8.59 8.79 8.98 9.18 9.38 9.57 9.77 9.96 10.16 10.35 10.55 10.74 10.94 11.13 11.33 11.52 11.72
11.91 12.11 12.3 12.5 12.7 12.89 13.09 13.28 13.48 13.67 13.87 14.06 14.26 14.45 14.65 14.84 15.04
15.23 15.43 15.63 15.82 16.02 16.21 16.41 16.6 16.8 16.99 17.19 17.38 17.58 17.77 17.97 18.16 18.36
18.55 18.75 18.95 19.14 19.34 19.53 19.73 19.92
"""
POWER_COLUMNS = [f"{region}_{hz}" for region in ("LL", "RL", "LP", "RP") for hz in HERTZ.split()]


def write_folder(folder, n_patients=6, power_columns=POWER_COLUMNS):
    """Noise in the competition's layout: two windows of one recording for each patient."""
    random, rows = np.random.default_rng(0), [TRAIN_HEADER]
    for name in ("train_eegs", "train_spectrograms"):
        (folder / name).mkdir(parents=True)
    for number in range(1, n_patients + 1):
        signals = random.normal(0, 30, (10_800, 20)).astype(np.float32)
        pd.DataFrame(signals, columns=EEG_HEADER.split()).to_parquet(
            folder / f"train_eegs/{number}.parquet"
        )
        power = pd.DataFrame(random.lognormal(0, 2, (302, 400)), None, power_columns, np.float32)
        power.insert(0, "time", np.arange(1, 604, 2))
        power.to_parquet(folder / f"train_spectrograms/{number}.parquet")
        for window, offset in enumerate((0.0, 4.0)):
            votes = random.multinomial(12, random.dirichlet(np.ones(6)))
            place = [number, window, offset] * 2
            rows.append(",".join(map(str, [*place, 10 * number + window, number, "Other", *votes])))
    (folder / "train.csv").write_text("\n".join(rows) + "\n")
    return folder
