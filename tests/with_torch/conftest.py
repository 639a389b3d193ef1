from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from helpers import REPOSITORY, scratch_step, windows_in
from ledgerbook.project import observing
from ledgerbook.project.helpers import importing_as
from ledgerbook.runner import cache

from hms import training
from hms.cohort import assign_folds
from hms.features import windows_digest
from hms.folds import as_arrays
from hms.layout import KINDS
from hms.settings import Preprocessing
from hms.stores import stored_features

PROTOCOL = Preprocessing(eeg_seconds=10, band_pass=None)


@pytest.fixture(scope="session")
def step(tmp_path_factory):
    return scratch_step(tmp_path_factory.mktemp("arms"), "hms.multimodal")


@pytest.fixture(scope="session")
def windows(step, recordings):
    windows = windows_in(step, recordings)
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


@pytest.fixture(scope="session", autouse=True)
def modules():
    """The modules beside the arm's notebook can be imported."""
    with importing_as(REPOSITORY, "notebooks/hms/02-arm.ipynb"):
        yield


@pytest.fixture
def in_process(monkeypatch):
    """Jobs are run here, where a test can reach into them."""
    run_tasks = cache.run_tasks

    def in_turn(store, request, tasks, options):
        return run_tasks(store, request, tasks, replace(options, parallel=False))

    monkeypatch.setattr(cache, "run_tasks", in_turn)
    monkeypatch.setattr(observing, "own_modules_set_aside", nullcontext)
