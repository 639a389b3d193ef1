import numpy as np
import pytest

from helpers import REPOSITORY, scratch_step
from ledgerbook.hms import training
from ledgerbook.hms.cohort import assign_folds, read_cohort
from ledgerbook.hms.features import windows_digest
from ledgerbook.hms.folds import as_arrays
from ledgerbook.hms.layout import KINDS
from ledgerbook.hms.settings import Preprocessing
from ledgerbook.hms.stores import stored_features
from ledgerbook.project.helpers import importing_as

PROTOCOL = Preprocessing(eeg_seconds=10, band_pass=None)


@pytest.fixture(scope="session")
def step(tmp_path_factory):
    return scratch_step(tmp_path_factory.mktemp("arms"), "hms.multimodal")


@pytest.fixture(scope="session")
def windows(step, recordings):
    _, windows = read_cohort(step, recordings, 8, None)
    return windows.assign(fold=assign_folds(windows["patient_id"], 3))


@pytest.fixture(scope="session")
def data(step, recordings, windows):
    stores = {
        kind: (
            stored_features(step, recordings, kind, windows, PROTOCOL),
            windows_digest(kind, windows),
        )
        for kind in KINDS
    }
    is_scored = np.ones(len(windows), bool)
    return training.Data(stores, as_arrays(windows), windows["fold"].to_numpy(), is_scored)


@pytest.fixture(scope="session")
def modules():
    """The modules beside the arm's notebook can be imported."""
    with importing_as(REPOSITORY, "notebooks/hms/02-arm.ipynb"):
        yield


@pytest.fixture
def in_process(monkeypatch):
    """Jobs are run here, where a test can reach into them."""
    monkeypatch.setattr("ledgerbook.store.workers.cpu_count", lambda: 1)
