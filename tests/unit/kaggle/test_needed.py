"""Which of a project's files go to Kaggle."""

import pytest

from helpers import edit_text, git, ledgerbook, recording_project, write_files
from unpacking import carried

FILES = [
    "data/train.csv",
    "data/test.csv",
    "data/patients.bin",
    "data/fold0.npy",
    "data/fold1.npy",
    "data/images/a.png",
    "data/images/b.png",
    "data/.env",
    "src/models/__init__.py",
    "src/models/small.py",
    "src/models/large.py",
    "src/unused.py",
    "private/keys.py",
    "notebooks/helper.py",
    "notebooks/second.py",
    "notebooks/script.py",
]


@pytest.fixture
def travels(tmp_path, cli):
    def files(code, first=lambda root: None):
        root = recording_project(tmp_path, {"a": f"{code}\nn = 1"})
        write_files(root, dict.fromkeys(FILES, "") | {".gitignore": "/private/\n/data/\n"})
        write_files(root, {"notebooks/helper.py": "import second"})
        git(root, "init")
        first(root)
        cli(root, "kaggle", "--kernel", "me/first")
        return " ".join(sorted(carried(root / "runs/_kaggle/first").keys() & FILES))

    return files


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("open(DATA / 'train.csv')", "data/train.csv"),
        ("open('../data/test.csv')", "data/test.csv"),
        ("open(Path('..') / 'data' / 'test.csv')", "data/test.csv"),
        ("open(DATA / f'fold{k}.npy')", "data/fold0.npy data/fold1.npy"),
        ("DATA.glob('*.csv')", "data/test.csv data/train.csv"),
        (
            "load(DATA / 'images', DATA / 'train.csv')",
            "data/images/a.png data/images/b.png data/train.csv",
        ),
        (
            "DATA / 'test.csv'; import helper",
            "data/test.csv notebooks/helper.py notebooks/second.py",
        ),
        ("DATA / 'test.csv'\n%run script.py", "data/test.csv notebooks/script.py"),
        (
            "DATA / 'test.csv'; __import__('models.small')",
            "data/test.csv src/models/__init__.py src/models/small.py",
        ),
        ("DATA / 'test.csv'; settings['unused']", "data/test.csv"),
        ("DATA / 'test.csv'; import_module(dict(a='unused')['a'])", "data/test.csv src/unused.py"),
        ("DATA / 'test.csv'; print('keys')", "data/test.csv"),
        ("DATA / 'test.csv'; import keys", "data/test.csv private/keys.py"),
    ],
)
def test_a_step_that_has_not_run_takes_what_its_code_picks(travels, code, expected):
    assert travels(code) == expected


def test_files_that_its_settings_or_its_shell_script_name_travel_too(travels):
    named = {"notebooks/a.yaml": "rows: ../data/train.csv", "notebooks/go.sh": "python helper.py"}
    code = "DATA / 'test.csv'; open('a.yaml')\n!bash go.sh"
    expected = "data/test.csv data/train.csv notebooks/helper.py notebooks/second.py"
    assert travels(code, lambda root: write_files(root, named)) == expected


def test_what_stays_and_what_to_attach_is_said_by_its_own_name(tmp_path, cli):
    code = "open(DATA / 'index.csv'); import dotenv\n# api_key = 'm4de_up_value'"
    root = recording_project(tmp_path, {"a": code})
    write_files(root, {"data/index.csv": "file\na.png", "data/a.png": ""})
    write_files(root, {".env": "DATABASE_URL=postgresql://me:m4de_up_word@host/db"})
    said = " ".join(cli(root, "kaggle", "--kernel", "me/first").split())
    assert "No step is known to read data/a.png" in said
    assert said.partition("Their labels are: ")[2].startswith("DATABASE_URL: that variable")
    assert "API_KEY" not in said and "URL_PASSWORD" not in said


def test_a_folder_that_is_listed_travels_whole_but_for_its_credentials(travels):
    found = travels("DATA / 'train.csv', os.listdir(DATA)").split()
    assert set(found) == {x for x in FILES if x.startswith("data/")} - {"data/.env"}


def test_a_step_that_has_run_takes_just_what_it_read(travels):
    code = "open(DATA / ('tra' + 'in.csv')), str(DATA / 'patients.bin')"
    assert travels(code, lambda root: ledgerbook(root, "run")) == "data/train.csv"


def test_the_suite_can_send_more(travels):
    def declare(root):
        listed = "title: Toy\n    kaggle: {files: [src/unused.py, data/images]}"
        edit_text(root / "params/suite.yml", "title: Toy", listed)

    expected = "data/images/a.png data/images/b.png data/test.csv src/unused.py"
    assert travels("DATA / 'test.csv'", declare) == expected


def test_data_that_holds_a_secret_is_refused(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "m4de_up_value")
    root = recording_project(tmp_path, {"a": "open(DATA / 'log.csv')"})
    write_files(root, {"data/log.csv": "a,m4de_up_value"})
    said = cli(root, "kaggle", "--kernel", "me/first", status=2)
    assert "data/log.csv holds the secret MY_API_KEY" in said
    assert not (root / "runs/_kaggle").exists()


def test_what_a_pattern_left_at_home_makes_no_merged_result_stale(tmp_path, cli):
    code = "n = len([x.read_text() for x in DATA.glob('*.csv')]) + Path('../.env').exists()"
    there, here = (recording_project(tmp_path / name, {"a": code}) for name in ("there", "here"))
    write_files(there, {"data/a.csv": 1})
    write_files(here, {"data/a.csv": 1, "data/patients.bin": 1, ".env": ""})
    ledgerbook(there, "run")
    cli(there, "pack")
    cli(here, "merge", str(there / "laptop.ledgerbook"))
    assert "0 of 1 steps would run" in cli(here, "run", "--dry-run")
    write_files(here, {"data/b.csv": 1})
    assert "the folder data gained b.csv" in cli(here, "run", "--dry-run")
