"""`step.cached` without a kernel: what a key covers, and what becomes of a job."""

import linecache
import sys
import uuid
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from helpers import edit_text, scratch_step
from ledgerbook.cache import ADDED_LATER, made_with, settings_fields
from ledgerbook.errors import InputError
from ledgerbook.project import observing

NOTEBOOK = '''
import numpy as np

RATE = 0.1
WIDTHS = {"hidden": [8, 8]}
line_width = 1

class Model:
    depth = 2

    def score(self, x):
        return helper(x) * self.depth

def helper(x, shift=1):
    return np.float64(x) * RATE + shift + sum(WIDTHS["hidden"])

def plot():
    return line_width

def train(work, fold):
    """Trains."""
    (work.folder / "score").write_text(str(Model().score(fold)))  # why
'''


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "project"


@pytest.fixture
def step(root, monkeypatch):
    step = scratch_step(root, "topics.data")
    monkeypatch.chdir(root / "notebooks")
    return step


def from_cell(source):
    """The function `train`, as a notebook would have it after running that cell."""
    name = f"<cell {uuid.uuid4()}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    namespace = {"__name__": "__main__"}
    exec(compile(source, name, "exec"), namespace)
    return namespace["train"]


def folder_of(step, function, **job):
    return step.cached(function, [job], parallel=False)[0]


@pytest.mark.parametrize(
    ("old", "new", "trains_again"),
    [
        ("line_width = 1", "line_width = 3", False),
        ("return line_width", "return 2 * line_width", False),
        ("# why", "# because", False),
        ("Trains.", "Fits a fold.", False),
        ("def train(work, fold):", "\n\ndef train(\n    work,\n    fold,\n):", False),
        ("RATE = 0.1", "RATE = 0.2", True),
        ("[8, 8]", "[8, 9]", True),
        ("depth = 2", "depth = 3", True),
        ("* self.depth", "/ self.depth", True),
        ("shift=1", "shift=2", True),
        ("+ shift", "- shift", True),
        ("score(fold)", "score(fold + 1)", True),
    ],
)
def test_a_key_covers_what_the_function_reaches_and_no_more(step, old, new, trains_again):
    assert old in NOTEBOOK
    before = folder_of(step, from_cell(NOTEBOOK), fold=1)
    after = folder_of(step, from_cell(NOTEBOOK.replace(old, new)), fold=1)
    scores = {(folder / "score").read_text() for folder in (before, after)}
    assert (before != after, len(scores) == 2) == (trains_again, trains_again)


def keep(work, x):
    (work.folder / "x").write_text(repr(x))


FRAME = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
LONG = np.zeros(5000)


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (np.arange(6)[::2], np.array([0, 2, 4]), True),
        (np.eye(2, 3), np.asfortranarray(np.eye(2, 3)), True),
        (FRAME, FRAME.astype({"b": object}), True),
        (Ridge(2), Ridge(2), True),
        ({"a", "b"}, {"b", "a"}, True),
        (1, 1.0, False),
        (1, True, False),
        ("1", 1, False),
        (LONG, np.where(np.arange(5000) == 2500, 1e-9, LONG), False),
        (np.zeros((2, 3)), np.zeros((3, 2)), False),
        (np.zeros(2, np.int64), np.zeros(2), False),
        (FRAME, FRAME.rename(columns={"a": "c"}), False),
        (FRAME, FRAME.set_axis([1, 0]), False),
        (FRAME, FRAME.assign(b=["x", "z"]), False),
        (sparse.eye_array(3), 2 * sparse.eye_array(3), False),
        (Ridge(2), Ridge(3), False),
    ],
)
def test_arguments_count_by_value(step, first, second, is_same):
    assert (folder_of(step, keep, x=first) == folder_of(step, keep, x=second)) is is_same


def test_a_path_counts_by_its_content_wherever_it_lies(step, tmp_path):
    paths = [tmp_path / place / "rows.csv" for place in "abc"]
    for path, content in zip(paths, "112", strict=True):
        path.parent.mkdir()
        path.write_text(content)
    here, moved, changed = (folder_of(step, keep, x=path) for path in paths)
    assert here == moved != changed


def test_a_file_that_a_job_reads_counts_and_its_old_work_is_found_again(step, root):
    train = from_cell(
        "import pandas as pd\n"
        "def train(work):\n"
        "    pd.read_csv('../' + 'rows' + '.csv').to_csv(work.folder / 'copy', index=False)"
    )
    folders = []
    for content in ("a\n1\n", "a\n2\n", "a\n1\n", "a\n2\n"):
        (root / "rows.csv").write_text(content)
        folders.append(folder_of(step, train))
        assert (folders[-1] / "copy").read_text() == content
    assert len(set(folders)) == len(step.stored("fits")) == 2


def test_a_module_of_the_project_counts_through_its_imports(step, root, monkeypatch):
    package = root / "src/mine"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "model.py").write_text("def size():\n    from .sizes import N\n    return N\n")
    (package / "sizes.py").write_text("N = 1\n")
    (package / "plots.py").write_text("WIDTH = 1\n")
    monkeypatch.syspath_prepend(root / "src")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # Workers that another test left would have the job taken to read every module.
    monkeypatch.setattr("multiprocessing.active_children", list)

    def in_a_new_kernel():
        cell = "from mine.model import size\nfrom mine import plots\n"
        cell += "def train(work):\n    (work.folder / 'n').write_text(str(size()))"
        folder = folder_of(step, from_cell(cell))
        for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
            del sys.modules[name]
        for path in package.glob("*.py"):
            observing._imported.pop(path, None)
        return folder

    first = in_a_new_kernel()
    edit_text(package / "plots.py", "1", "2")
    edit_text(package / "sizes.py", "1", "1  # units")
    assert in_a_new_kernel() == first
    edit_text(package / "sizes.py", "1", "22")
    assert (in_a_new_kernel() / "n").read_text() == "22"


def test_a_field_that_is_added_later_stays_out_of_the_key_while_it_has_its_default():
    @dataclass
    class Settings:
        rate: float = 0.1
        momentum: float = field(default=0.0, metadata=ADDED_LATER)

    assert settings_fields(Settings()) == {"rate": 0.1}
    assert settings_fields(Settings(momentum=0.9)) == {"rate": 0.1, "momentum": 0.9}


def test_folders_come_in_order_and_only_what_is_lacking_runs(step, tmp_path):
    train = from_cell(
        "def train(work, n):\n"
        f"    print(n, file=open({str(tmp_path / 'calls')!r}, 'a'), flush=True)\n"
        "    (work.folder / 'n').write_text(str(n))"
    )
    step.cached(train, [{"n": 2}], parallel=False)
    folders = step.cached(train, [{"n": n} for n in (3, 2, 1)], parallel=False)
    assert [(folder / "n").read_text() for folder in folders] == list("321")
    assert (tmp_path / "calls").read_text().split() == list("231")
    assert made_with(folders[0])["numpy"] == np.__version__

    (folders[0] / "n").write_text("damaged")
    assert (folder_of(step, train, n=3) / "n").read_text() == "3"


def test_parts_that_are_left_to_another_run_are_none_and_make_the_step_partial(step):
    jobs = [{"x": fold} for fold in range(3)]
    folders = step.cached(keep, jobs, part="x", only=[0, 2], parallel=False)
    assert [folder is not None for folder in folders] == [True, False, True]
    assert step._trace.partial
    with pytest.raises(InputError, match=r"No job has x 5\. Choose among 0, 1, 2"):
        step.cached(keep, jobs, part="x", only=[5])


# A job does not depend on a variable of that prefix.
RESUMING = """
import os
def train(work):
    done = int(work.checkpoint.read_text()) if work.checkpoint.exists() else 0
    (work.folder / "began at").write_text(f"{done} {open('rows' + '.txt').read()}")
    with work.saving_checkpoint() as path:
        path.write_text(str(done + 1))
    if os.environ["LEDGERBOOK_STOP"]:
        with work.saving_checkpoint() as path:
            path.write_text("half")
            raise KeyboardInterrupt
"""


@pytest.mark.parametrize(("rows_then", "expected"), [("old", "1 old"), ("new", "0 new")])
def test_a_checkpoint_is_resumed_unless_what_it_was_made_from_has_changed(
    step, root, monkeypatch, rows_then, expected
):
    (root / "notebooks/rows.txt").write_text("old")
    monkeypatch.setenv("LEDGERBOOK_STOP", "1")
    with pytest.raises(KeyboardInterrupt):
        folder_of(step, from_cell(RESUMING))
    assert step.stored("fits") == []
    (root / "notebooks/rows.txt").write_text(rows_then)
    monkeypatch.setenv("LEDGERBOOK_STOP", "")
    assert (folder_of(step, from_cell(RESUMING)) / "began at").read_text() == expected
    assert not list(root.glob("runs/_store/_drafts/*.resume"))


@pytest.mark.parametrize(
    ("function", "jobs", "options", "message"),
    [
        (lambda work: 3, [{}], {}, "wrote nothing, and what it returns is not kept"),
        (keep, [(1, 2)], {}, "A job is a dict"),
        (keep, [{"x": (n for n in "ab")}], {}, "whether the argument `x` has changed"),
        (keep, [{"x": "a"}], {"part": "x"}, "needs a whole number"),
        (keep, [{"x": 1}], {"kind": "../up"}, "cannot be a kind"),
        (keep, [{"x": 1}], {"keys": ["../up"]}, "one key for each job"),
    ],
)
def test_a_call_that_cannot_work_says_why(step, function, jobs, options, message):
    with pytest.raises(InputError, match=message):
        step.cached(function, jobs, parallel=False, **options)
    assert step.stored("fits") == []
