import compileall
import gc
import os
import shutil
import signal
import sys

import pytest
from hypothesis import settings

import loopback_only  # noqa: F401
from helpers import (
    REPOSITORY,
    call,
    chromium,
    copy_project,
    ledgerbook,
    search_path,
)
from ledgerbook.inputs import datasets
from ledgerbook.project.suite import Project

from hms.generator import generate

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["LEDGERBOOK_OFFLINE"] = "1"
# Only this keeps Kaggle's client from the real Kaggle.
os.environ["KAGGLE_API_ENVIRONMENT"] = "LOCALHOST"
os.environ.pop("LEDGERBOOK_RUN", None)
# The test processes keep the cores busy between them.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["PYTHONPATH"] = search_path(REPOSITORY / "tests/startup")
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Hundreds of processes import the library, which would each compile it if none may cache."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(REPOSITORY / "lib", quiet=1)


def pytest_collection_finish():
    """As the command does for itself: else each collection rescans all that was imported."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share a costly fixture in one process, the longest group first."""
    items.sort(key=lambda item: "smoke_report" not in item.fixturenames)
    for item in items:
        costly = [name for name in ("smoke_report", "installation") if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(costly[0] if costly else item.path.stem))


@pytest.fixture(scope="session")
def smoke_report(tmp_path_factory):
    """The one smoke run that all tests share, and what it printed. Tests leave it unchanged."""
    root = copy_project(tmp_path_factory.mktemp("smoke") / "a {project} é")
    return root, ledgerbook(root, "report", "-p", "smoke", "--jobs", "1")


@pytest.fixture
def smoke(smoke_report, tmp_path):
    """A copy of the finished smoke project, in another place and with new file times."""
    return shutil.copytree(smoke_report[0], tmp_path / "moved", copy_function=shutil.copy)


@pytest.fixture(scope="session")
def real_data():
    def find(name):
        files = datasets.find(name, Project(REPOSITORY).suite.data[name])
        return files or pytest.skip(f"needs the {name} data: set LEDGERBOOK_DATA")

    return find


@pytest.fixture(scope="session")
def reuters_files(real_data):
    return real_data("reuters")


@pytest.fixture(scope="session")
def eeg_sample():
    """Real EEGs and their votes, under the competition's header."""
    folder = (datasets.user_folder() or REPOSITORY) / "eeg-sample"
    if not (folder / "train.csv").is_file():
        pytest.skip("needs real recordings in the folder eeg-sample of LEDGERBOOK_DATA")
    return folder


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """A generated HMS folder, which tests leave unchanged."""
    generate(folder := tmp_path_factory.mktemp("recordings"), n_patients=8, seed=113)
    return folder


@pytest.fixture
def installation(tmp_path):
    """A folder to install the frameworks in. They take gigabytes, so only one exists at a time."""
    (folder := tmp_path / "installation").mkdir()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def kaggles_python(installation):
    """An environment with Kaggle's versions, and with no ledgerbook."""
    python = os.environ.get("KAGGLE_PYTHON", sys.executable)
    call([python, "-m", "venv", installation], installation)
    versions = REPOSITORY / "tests/kaggle-versions.txt"
    call([installation / "bin/pip", "install", "--quiet", "--requirement", versions], installation)
    return installation / "bin/python"


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(autouse=True)
def one_framework():
    yield
    assert not {"torch", "tensorflow"} <= sys.modules.keys(), "move this test to tests/with_torch"


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs a command in this process, which is quicker where no kernel is involved."""
    from ledgerbook.cli import app
    from ledgerbook.terminal import guarded

    def run(root, *arguments, status=0):
        monkeypatch.chdir(root)
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            guarded(lambda: app(list(arguments), prog_name="ledgerbook"))
        output = "".join(capsys.readouterr())
        assert stop.value.code == status, output
        return output

    return run


@pytest.fixture
def stitched():
    """Gives the Markdown and the outputs from which Quarto would make a project's HTML."""
    from ledgerbook.project.runs import open_run
    from ledgerbook.report.stitch import stitch
    from ledgerbook.runner.results import read_results

    def text(root):
        parts = stitch(read_results(open_run(Project(root)))).parts
        return "\n\n".join(f"{x.text}{x.outputs or ''}" for x in parts if x.only != "pdf")

    return text
