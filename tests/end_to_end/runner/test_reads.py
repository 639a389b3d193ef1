"""A step depends on whatever any process under it read, listed or looked for."""

import json
import re
import shutil
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from helpers import (
    call,
    commit_all,
    edit_cell,
    executed,
    git,
    ledgerbook,
    numbers,
    recording_project,
    search_path,
    toy_project,
    values,
    wait_for,
    write_files,
)
from ledgerbook.project.observing import is_installed
from ledgerbook.tracking.recording import Recording

READERS = {
    "parquet": "import pandas as pd\nn = pd.read_parquet(DATA / 'rows.parquet')['x'][0]",
    "parts": "import pandas as pd\nn = len(pd.read_parquet('../data/parts'))",
    "database": "import sqlite3\nrows = sqlite3.connect('file:../data/rows.db?mode=ro', uri=True)\n"
    "n = rows.execute('select x from t').fetchone()[0]",
    "child": "import subprocess\nn = subprocess.check_output(['cat', DATA / ('n' + '.txt')])",
    "script": "lines = !{sys.executable} script.py\nn = lines[0]",
    "pool": "from joblib import Parallel, delayed\n"
    "[n] = Parallel(2)(delayed(Path.read_text)(DATA / f'{x}.txt') for x in 'n')",
    "sites": "import glob\nn = len(glob.glob('site_*.csv'))",
    "careful": "here = Path('.')\nassert here.exists() and here.is_dir() and here.stat()\n"
    "n = len(list(here.glob('site_*.csv')))",
    "child_glob": "code = 'from pathlib import Path; print(len([*Path().glob(\"site_*\")]))'\n"
    "n = __import__('subprocess').check_output([sys.executable, '-c', code])",
    "many": "for _ in range(1100):\n    open('../data/same.txt').close()\n"
    "n = open('../data/n.txt').read()",
    "optional": "n = 1 + (DATA / 'extra.csv').exists()",
    "size": "n = (DATA / 'sized').stat().st_size",
    "outside": "n = open('../../beside.txt').read()",
    "hidden": "n = open('../../.cache/hub/rows.txt').read()",
    "package": "import mine\nn = mine.N",
    "variable": "n = os.environ.get('toy_' + 'offset', 1)",
    "shell": "lines = !echo $$TOY_SCALE\nn = lines[0]",
    "prefixed": "n = 1 + sum(name.startswith('TOY_EXTRA_') for name in os.environ)",
    "plugin": "try:\n    from plugin import N as n\nexcept ImportError:\n    n = 1",
    "prompt": "import prompts\nn = prompts.Task.__doc__",
    "source": "n = open('../src/text.py').read().split()[-1]",
}


def fill(root, n, monkeypatch):
    rows = pd.DataFrame({"x": [n]})
    write_files(
        root,
        {
            "data/n.txt": n,
            "data/same.txt": "",
            "data/sized": "x" * n,
            "notebooks/script.py": "import model\nprint(model.N)\n",
            "notebooks/model.py": f"N = {n}\n",
            f"notebooks/site_{n}.csv": "",
            "src/prompts.py": f'class Task:\n    "{n}"\n',
            "src/text.py": f"# {n}\n",
            "../beside.txt": n,
            "../.cache/hub/rows.txt": n,
            "../packages/mine.py": f"N = {n}\n",
            **({"data/extra.csv": "", "src/plugin.py": "N = 2\n"} if n > 1 else {}),
        },
    )
    (root / "data/parts").mkdir(exist_ok=True)
    rows.to_parquet(root / f"data/parts/{n}.parquet")
    rows.to_parquet(root / "data/rows.parquet")
    with closing(sqlite3.connect(root / "data/rows.db")) as database:
        rows.to_sql("t", database, if_exists="replace")
    monkeypatch.setenv("TOY_SCALE", str(n))
    if n > 1:
        monkeypatch.setenv("toy_offset", str(n))
        monkeypatch.setenv("TOY_EXTRA_ROWS", "")


def due(said):
    return set(re.findall(r"(?m)^toy\.(\w+) +would run", said))


@pytest.mark.parametrize("observe", ["1", "0"], ids=["seen", "unseen"])
def test_every_kind_of_read_counts(tmp_path, cli, monkeypatch, observe):
    monkeypatch.setenv("LEDGERBOOK_OBSERVE", observe)
    monkeypatch.setenv("PYTHONPATH", search_path(tmp_path / "packages"))
    monkeypatch.syspath_prepend(tmp_path / "packages")
    root = recording_project(tmp_path / "project", READERS)
    fill(root, 1, monkeypatch)
    cli(root, "run")
    assert numbers(root) == dict.fromkeys(READERS, 1)
    write_files(root, {"data/parts/.DS_Store": "x", "notebooks/.DS_Store": "x"})
    assert executed(cli(root, "run")) == []
    fill(root, 2, monkeypatch)
    assert {tuple(entry["status"]) for entry in values(root).values()} == {("stale",)}
    cli(root, "run")
    assert numbers(root) == dict.fromkeys(READERS, 2)
    write_files(root, {"data/unread.txt": "1"})
    assert due(cli(root, "run", "--dry-run")) == (set() if observe == "1" else set(READERS))


def test_no_value_of_a_variable_is_stored_and_secrets_do_not_count(tmp_path, cli, monkeypatch):
    names = ["TOY_MODE", "TOY_API_KEY", "HF_TOKEN", "CUDA_VISIBLE_DEVICES"]
    code = f"n = len([os.environ[name] for name in {names}])\ncopy = os.environ.copy()"
    root = recording_project(tmp_path, {"a": code})
    for name in names:
        monkeypatch.setenv(name, "made-up-value")
    cli(root, "run")
    assert not [
        x for x in root.glob("runs/**/*") if x.is_file() and b"made-up-value" in x.read_bytes()
    ]
    for name in [*names[1:], "TOY_UNREAD"]:
        monkeypatch.setenv(name, "other")
    assert executed(cli(root, "run")) == []
    monkeypatch.setenv("TOY_MODE", "other")
    assert "the variable TOY_MODE changed" in cli(root, "run", "--dry-run")


def install(folder, version):
    shutil.rmtree(folder, ignore_errors=True)
    record = f"theirs-{version}.0.dist-info"
    files = {
        "theirs.py": f"N = {version}\n",
        "stray.py": f"N = {version}\n",
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: theirs\nVersion: {version}.0\n",
        f"{record}/RECORD": "theirs.py,,\n",
        f"{record}/direct_url.json": '{"url": "file:///built/elsewhere", "dir_info": {}}',
        "local.py": f"N = {version}\n",
        "local-0.1.dist-info/RECORD": "local.py,,\n",
        "local-0.1.dist-info/direct_url.json": json.dumps({"url": folder.as_uri(), "dir_info": {}}),
    }
    write_files(folder, files)


def test_a_new_version_is_named_and_code_with_no_version_counts(tmp_path):
    packages = tmp_path / "site-packages"
    variables = {"PYTHONPATH": search_path(packages)}
    code = {name: f"from {name} import N as n" for name in ("theirs", "stray", "local")}
    root = recording_project(tmp_path / "project", code)
    install(packages, 1)
    ledgerbook(root, "run", **variables)
    ledgerbook(root, "snapshot", **variables)
    assert "theirs==1.0" in (root / "results/laptop/requirements.txt").read_text().splitlines()
    install(packages, 22)
    said = ledgerbook(root, "run", **variables)
    assert sorted(executed(said)) == ["toy.local", "toy.stray"]
    assert "theirs 1.0 (now 22.0)" in said
    said = ledgerbook(root, "reproduce", status=1, **variables)
    assert "toy.theirs: 1 is stored, and 22 came out" in said
    assert "theirs 1.0 (now 22.0)" in said


def test_the_appendix_names_the_steps_that_used_the_network(tmp_path, cli, stitched):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket\nsocket.create_connection({server.getsockname()}).close()\nn = 1"
        root = recording_project(tmp_path, {"online": connect, "offline": "n = 1"})
        cli(root, "run")
    (root / "report/abstract.md").write_text("{{< environment >}}\n")
    assert re.search(r"used the network[^\n]*: toy\\?.online\.", stitched(root))


def test_prose_in_an_arm_leaves_its_comparison_fresh(tmp_path, cli):
    arm = {
        "parameters": "k: int = 1",
        "md": "Old.",
        "work": "step.record(f'{step.name}.k', k, 'K')",
    }
    steps = {
        "arm": ({"grid": {"k": [1, 2]}}, arm),
        "both": ({"needs": ["arm"]}, {"work": "step.arms('toy.arm')"}),
    }
    root = toy_project(tmp_path, steps)
    cli(root, "run")
    edit_cell(root / "notebooks/arm.ipynb", "md", "Old", "New")
    assert executed(cli(root, "run")) == []


def test_a_standard_library_behind_a_link_is_not_the_users(tmp_path):
    (tmp_path / "opt").symlink_to(re.__file__.removesuffix("/re/__init__.py"))
    assert is_installed(str(tmp_path / "opt/re/__init__.py"))
    assert not is_installed(str(tmp_path / "mine/re/__init__.py"))


def test_a_process_that_outlives_its_step_can_still_open_files(tmp_path, cli):
    later = "import time; time.sleep(3); open('../done', 'w').close()"
    code = f"import subprocess\nsubprocess.Popen([sys.executable, '-c', {later!r}], "
    root = recording_project(tmp_path, {"a": code + "start_new_session=True)\nn = 1"})
    cli(root, "run")
    assert wait_for((root / "done").exists, 30)


ROWS = """
n = sum(int(x.read_text()) for x in Path('../rows').iterdir()) + int(open('../private/n').read())
n += int(os.environ.get('TOY_OFFSET', 0))
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A project in git with a snapshot and an archive, made from a file that git ignores."""
    root = recording_project(tmp_path_factory.mktemp("shared") / "project", {"a": ROWS})
    ignored = "/runs/\n/private/\n*.tmp\n*.ledgerbook\n"
    files = {"rows/a": 1, "rows/b": 1, "rows/secret.tmp": 0, "private/n": 5, ".gitignore": ignored}
    write_files(root, files)
    git(root, "init", "--quiet")
    commit_all(root)
    for command in ("run", "snapshot", "pack"):
        ledgerbook(root, command, TOY_OFFSET="10")
    commit_all(root)
    return root


@pytest.fixture(params=["snapshot", "archive"])
def clone(request, shared, tmp_path, cli):
    call(["git", "clone", "--quiet", "--depth", "1", f"file://{shared}", "clone"], tmp_path)
    if request.param == "archive":
        cli(tmp_path / "clone", "merge", str(shared / "laptop.ledgerbook"))
    return tmp_path / "clone"


def test_what_a_machine_never_had_is_taken_as_it_was(clone):
    write_files(clone, {"rows/.DS_Store": ""})
    assert (values(clone)["toy.a"]["value"], values(clone)["toy.a"]["status"]) == (17, [])


@pytest.mark.parametrize("change", ["add", "edit", "delete", "variable"])
def test_a_change_in_git_counts_on_any_machine(clone, monkeypatch, change):
    if change == "delete":
        git(clone, "rm", "--quiet", "rows/a")
        commit_all(clone)
    elif change == "variable":
        monkeypatch.setenv("TOY_OFFSET", "11")
    else:
        write_files(clone, {"rows/c" if change == "add" else "rows/b": 7})
    assert values(clone)["toy.a"]["status"] == ["stale"]


def test_a_snapshot_names_nothing_that_git_ignores(shared):
    text = (shared / "results/laptop/toy.a/manifest.json").read_text()
    assert "rows/a" in text
    assert not re.search(rf"\bsecret|private|{re.escape(str(shared))}|{sys.prefix}", text)


def test_a_deletion_counts_on_the_machine_that_ran_the_step(shared, tmp_path, cli, monkeypatch):
    root = shutil.copytree(shared, tmp_path / "moved")
    monkeypatch.setenv("TOY_OFFSET", "10")
    assert values(root)["toy.a"]["status"] == []
    (root / "private/n").unlink()
    assert "private/n is missing" in cli(root, "run", "--dry-run")


def test_a_log_that_could_not_be_written_is_an_error():
    recording = Recording(Path("/dev/full"))
    with pytest.raises(OSError, match="No space"):
        recording.flush()
    recording.stop()
