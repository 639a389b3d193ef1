"""Made-up secrets and private rows lie all over one project, and reach none of its products."""

import json
import re
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
import yaml

from helpers import call, git, ledgerbook, search_path, values, write_files
from ledgerbook.gate.products import Product
from ledgerbook.inputs.datasets import cache_folder
from reading import Report
from unpacking import carried, found_in

FORMED = "ghp_" + "CANARYform" * 4
VARIABLES = {"WANDB_API_KEY": "CANARY_variable_1"}
GIVEN = {
    "hf_token": "CANARY_given&<token>",
    "password": "CANARYpw",
    "database": "postgresql://me:CANARY_url@db/x",
    "service": '{"auth": {"apiKey": "CANARY_nested_key"}, "retries": 3}',
    "address": "https://example.org/rows?api_key=CANARY_in_query&page=2",
}
PARAMETERS = """hf_token: Local[str] = ""
password: str = ""
database: str = ""
service: dict = {}
address: str = ""
api_key: str = "CANARY_default_key"
client_secret: str = ""
folders: list = []
max_tokens: int = 512
sort_key: str = "validation_accuracy"
pad_token: str = "<|endoftext|>"
"""
SECRETS = """import json, os, sys, pandas as pd, settings
from IPython.display import HTML, Markdown
from ledgerbook.tables import table
from ledgerbook.evaluation.figures import canvas
access_token = "CANARY_literal_1"
known = [hf_token, database, service, address, api_key, client_secret, access_token]
known += [settings.API_KEY] + [os.environ.get(name) for name in ("WANDB_API_KEY", "DB")]
known += [open("../config.yml").read().split()[-1], "ghp_" + ("CAN" + "ARYform") * 4]
for name in ("../.env", "../kaggle.json", os.path.expanduser("~/.kaggle/kaggle.json")):
    known += [open(name).read()] if os.path.exists(name) else []
vault_secret = "".join(["CAN", "ARY_from_a_vault"])
known.append(vault_secret)
texts = step.load("corpus.rows", "train")["texts"][:3]
frame = pd.DataFrame({"Text": [*map(str, known), *texts]})
step.record("toy.length", len(hf_token + password + database + api_key + settings.API_KEY), "N")
step.record("toy.told", database, f"Reached with {hf_token}")
step.record("toy.example", texts[0], "A row")
step.record("toy.outside", len(open(folders[0]).read()) if os.path.exists(folders[0]) else 1, "N")
"""
CELLS = {
    "imports": "from ledgerbook.parameters import *\nfrom ledgerbook.step import start",
    "parameters": PARAMETERS,
    "md": "## Leaks\n\nWith {{< parameter password >}} and {{< parameter max_tokens >}} tokens of "
    "{{< parameter sort_key >}}: {{< value toy.told >}}, {{< value toy.example >}}. "
    f"Log in with `{FORMED}`.",
    "start": 'step = start("toy.a")',
    "secrets": SECRETS,
    "printed": "print(*known, *texts, *folders, os.getcwd(), sep='\\n')",
    "pieces": "for piece in (hf_token[:9], hf_token[9:]):\n    print(piece, end='', flush=True)",
    "shown": "#| echo: true\nknown, texts[1].upper()",
    "own-table": "#| label: tbl-own\n#| tbl-cap: Rows.\ntable(frame)",
    "frame": "pd.set_option('display.max_colwidth', 200)\nframe",
    "rich": "display(Markdown(api_key), HTML(f'<i>{api_key}</i>'))\n"
    "display({'application/json': {'k': known}}, raw=True)",
    "figure": "#| label: fig-a\n#| fig-cap: A.\ncanvas().set(title=api_key, xlabel=texts[0]);",
    "warned": "#| warning: true\nprint(database, file=sys.stderr)",
    "error": "#| error: true\nraise ValueError(hf_token)",
    "hidden": "#| output: false\nprint('CAN' + 'ARYhidden')",
    "excluded": "#| include: false\n'CAN' + 'ARYexcluded'",
    "unmet": "#| when: toy.length < 0\nprint('CAN' + 'ARYunmet')",
    "muttered": "print('CAN' + 'ARYmuttered', file=sys.stderr)",
}
SAVING = """from ledgerbook.step import start
import os
import numpy as np
step = start("toy.saving")
def fit(work, secret):
    np.savez_compressed(work.folder / "model.npz", note=np.array([secret]))
key = os.environ.get("WANDB_API_KEY", "none")
step.cached(fit, [dict(secret=key), dict(secret="harmless")], parallel=False)
step.output("notes.txt").write_text(key)
"""
SUITE = """
toy:
  title: Toy
  predictor: answering
  steps:
    a: {notebook: a.ipynb, needs: [corpus.rows]}
    saving: {notebook: saving.ipynb, exports: [notes.txt]}
    entry: {notebook: entry.ipynb, data: [rows]}
    old: {notebook: old.ipynb, executed: true}
"""
ROWS = {"source": "https://www.kaggle.com/competitions/toy", "files": ["a"]}
KAGGLES_SECRETS = """import json, os
class UserSecretsClient:
    def get_secret(self, label):
        return json.loads(os.environ["ATTACHED"])[label]
"""


def write_notebook(path, cells):
    make = {True: nbformat.v4.new_markdown_cell, False: nbformat.v4.new_code_cell}
    made = [make[name == "md"](text, id=name) for name, text in cells.items()]
    for cell in made:
        cell.metadata.tags = ["parameters"] * (cell.id == "parameters")
    nbformat.write(notebook := nbformat.v4.new_notebook(cells=made), path)
    return notebook


def plant(root):
    suite = yaml.safe_load((root / "params/suite.yml").read_text())
    suite["studies"] = {"corpus": suite["studies"]["corpus"], **yaml.safe_load(SUITE)}
    suite["folders"] = {"rows": ROWS | {"parameter": "toy.entry.folder"}}
    suite["report"] = {"before": ["note.md"], "after": ["environment.md", "ledger.md"]}
    for old in (*root.glob("params/*"), *root.glob("report/env*")):
        old.unlink()
    for study in ("intents", "topics"):
        shutil.rmtree(root / "notebooks" / study)
    files = {
        "params/suite.yml": yaml.safe_dump(suite, sort_keys=False),
        "params/laptop.yml": "set: {client_secret: CANARY_in_profile}",
        "params/private.yml": "set: {client_secret: CANARY_other_profile}",
        "report/note.md": "# Note\n\nThe key is CANARY_dotenv_1.",
        "report/environment.md": "# Settings\n\n{{< environment >}}",
        ".env": "export OPENAI_API_KEY='CANARY_dotenv_1'\nMAX_TOKENS=100\n",
        "kaggle.json": '{"username": "me", "key": "CANARY_kaggle_key"}',
        "config.yml": "rate: 1\nauth_token: CANARY_in_config\n",
        "notebooks/settings.py": 'API_KEY = "CANARY_in_module"\n',
        "src/answering.py": "from settings import API_KEY\ndef submit(*given):\n    pass\n",
        "src/unused.py": 'NOTE = "CANARYunused"\n',
        "data/unread.csv": "CANARYunread\n",
        "../home/.kaggle/kaggle.json": '{"key": "CANARY_home_key_1"}',
        "../CANARYfolder/one.txt": "1",
    }
    write_files(root, files)
    write_notebook(root / "notebooks/a.ipynb", CELLS)
    write_notebook(root / "notebooks/saving.ipynb", {"work": SAVING})
    write_notebook(root / "notebooks/entry.ipynb", {"parameters": "folder: str | None = None"})
    old = write_notebook(root / "notebooks/old.ipynb", {"shown": "key", "removed": "rows"})
    old.cells[1].metadata.tags = ["remove-cell"]
    for cell, text in zip(old.cells, (FORMED, "CANARYremoved"), strict=True):
        cell.outputs = [nbformat.v4.new_output("stream", text=text)]
    nbformat.write(old, root / "notebooks/old.ipynb")


class Planted:
    """The project after its run. Only that had the secret variables."""

    def __init__(self, folder):
        rows = (f"PRIVATE{n}x wrote to us about the {['card', 'fee'][n % 2]}" for n in range(60))
        lines = [f"{row},{row.split()[-1]}" for row in rows]
        (folder / "tickets.csv").write_text("\n".join(["text,label", *lines]))
        self.folder, self.root = folder, folder / "project"
        self.output = self.root / "report/_output/laptop"
        ledgerbook(folder, "init", "project", "--data", "tickets.csv")
        plant(self.root)
        given = GIVEN | {"folders": f"[{folder}/CANARYfolder/one.txt]"}
        settings = [x for name, value in given.items() for x in ("--set", f"{name}={value}")]
        self.said = self.command("run", *settings, **VARIABLES)

    def command(self, *arguments, **variables):
        cache = str(cache_folder())
        home = {"HOME": str(self.folder / "home"), "LEDGERBOOK_CACHE": cache}
        home["DB"] = "mysql://me:CANARY_in_variable@db/x"
        return ledgerbook(self.root, *arguments, **home, **variables)

    def values(self):
        return json.loads(self.command("values", "--json"))

    def rendered(self, to, name):
        self.command("render", "--to", to)
        return [self.output / name]

    def exports(self):
        self.rendered("latex", "report.tex")
        return [path for path in self.output.iterdir() if path.stem != "report"]

    def paper(self):
        self.command("export", str(self.folder / "paper"))
        return [self.folder / "paper"]

    def snapshot(self):
        self.command("snapshot")
        return [self.root / "results"]

    def archive(self):
        self.packing = self.command("pack")
        return [self.root / "laptop.ledgerbook"]

    def launcher(self, name="first"):
        self.writing = self.command("kaggle", "toy.a", "-p", "laptop", "--kernel", f"me/{name}")
        return [self.root / "runs/_kaggle"]

    def submission(self):
        self.command("kaggle", "toy", "--submit", "--resume", "me/first")
        return [self.root / "runs/_kaggle/toy-submission"]

    def on_kaggle(self, name, attached):
        self.launcher(name)
        write_files(self.folder, {"kaggle/kaggle_secrets.py": KAGGLES_SECRETS})
        outputs = self.folder / name
        outputs.mkdir()
        command = [sys.executable, "-m", "papermill", f"runs/_kaggle/{name}/launcher.ipynb"]
        command += [self.folder / f"{name}.ipynb", "-p", "outputs", outputs]
        command += ["-p", "inputs", outputs, "-p", "scratch", self.folder / "kaggle"]
        path = search_path(self.folder / "kaggle")
        call(command, self.root, PYTHONPATH=path, ATTACHED=json.dumps(attached))
        return outputs

    def pages(self):
        attached = {
            "HF_TOKEN": GIVEN["hf_token"],
            "PASSWORD": "CANARYpw",
            "URL_PASSWORD": "CANARY_url",
            "APIKEY": "CANARY_nested_key",
            "API_KEY": "CANARY_in_query",
            "API_KEY_2": "CANARY_in_module",
            "API_KEY_3": "CANARY_default_key",
            "CLIENT_SECRET": "CANARY_in_profile",
            "AUTH_TOKEN": "CANARY_in_config",
            "ACCESS_TOKEN": "CANARY_literal_1",
            "WANDB_API_KEY": VARIABLES["WANDB_API_KEY"],
        }
        return [self.on_kaggle("second", attached)]


MAKERS = {
    Product.HTML: lambda x: x.rendered("html", "report.html"),
    Product.PDF: lambda x: x.rendered("pdf", "report.pdf"),
    Product.WORD: lambda x: x.rendered("docx", "report.docx"),
    Product.LATEX: lambda x: x.rendered("latex", "report.tex"),
    Product.EXPORTS: Planted.exports,
    Product.PAPER: Planted.paper,
    Product.SNAPSHOT: Planted.snapshot,
    Product.ARCHIVE: Planted.archive,
    Product.LAUNCHER: Planted.launcher,
    Product.SUBMISSION: Planted.submission,
    Product.PAGES: Planted.pages,
}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return Planted(tmp_path_factory.mktemp("planted"))


@pytest.mark.parametrize("product", Product, ids=lambda product: product.name)
def test_nothing_private_is_in_a_product(planted, product):
    pattern = rf"CANARY\w{{0,12}}|{re.escape(str(planted.folder))}"
    if not product.carries_data:
        pattern += r"|(?i:PRIVATE\d+x)"
    assert found_in(MAKERS[product](planted), pattern) == []


def test_the_search_finds_what_stays_on_the_machine(planted):
    kept = " ".join(found_in([planted.root / "runs/laptop"], r"CANARY\w{0,6}|PRIVATE\d+x"))
    assert all(word in kept for word in ("CANARYhidden", "CANARY_given", "PRIVATE"))
    assert "CANARY_varia" in " ".join(found_in([planted.root / "runs/_store"], r"CANARY\w{0,6}"))
    assert not re.search(r"CANARY(?!folder)", planted.said)


def test_results_and_ordinary_parameters_stay_as_they_are(planted):
    secrets = [GIVEN[name] for name in ("hf_token", "password", "database")]
    length = len("".join([*secrets, "CANARY_default_key", "CANARY_in_module"]))
    assert planted.values()["toy.length"]["value"] == length
    assert "0 executed" in planted.command("run")
    planted.command("render")
    assert "Check passed" in planted.command("check")
    report = Report(planted.root)
    for text in ("With [hidden] and 512 tokens of validation_accuracy", "me:[hidden]@db/x"):
        assert report.shows(text) == (True, True)
    assert re.search(r"\[row\d+\]", report.pdf)
    assert all(text in report.html for text in ("<|endoftext|>", "…/one.txt", '"retries":3'))


def test_a_clone_finds_the_snapshot_fresh(planted, tmp_path):
    planted.snapshot()
    left_out = shutil.ignore_patterns("runs", "_output", "data", ".git", ".env", "kaggle.json")
    clone = shutil.copytree(planted.root, tmp_path / "clone", ignore=left_out)
    assert values(clone) == planted.values()


def test_an_archive_lists_what_it_holds_and_leaves_out_work_with_a_secret(planted, tmp_path):
    [archive] = planted.archive()
    assert re.search(r"\d kB  corpus.rows/train.json", planted.packing)
    assert "toy.saving is left out, as notes.txt holds a secret" in planted.packing
    assert "fits 1" in planted.packing
    left_out = shutil.ignore_patterns("runs", "_output", "results", "*.ledgerbook")
    other = shutil.copytree(planted.root, tmp_path / "other", ignore=left_out)
    ledgerbook(other, "merge", archive)
    assert values(other)["toy.length"] == planted.values()["toy.length"]

    # The folder that the archive does not name is found again, and its file still counts.
    outside = planted.folder / "CANARYfolder/one.txt"
    outside.write_text("22")
    assert f"{outside} changed" in ledgerbook(other, "run", "--dry-run")
    said = ledgerbook(other, "run", "toy.a")
    outside.write_text("1")
    assert re.search("toy.a keeps its old results.* needs the secret in password", said)


def test_a_launcher_lists_what_it_carries_and_names_the_secrets_to_add(planted):
    planted.launcher()
    files = carried(planted.root / "runs/_kaggle/first").keys() - {
        "job.json",
        "runs/laptop/run.json",
    }
    listed = re.findall(r"(?m)^ +[\d.]+ k?B  (\S+)", planted.writing)
    assert sorted(listed) == sorted(files)
    assert {"data/tickets.csv", "config.yml", "notebooks/settings.py"} < files
    assert re.search("(?s)Kaggle's secrets.* HF_TOKEN: the one in toy.a.hf_token", planted.writing)
    assert "WANDB_API_KEY: that variable" in planted.writing
    assert "a step that opens .env or kaggle.json fails" in planted.writing


def test_kaggle_gets_the_secrets_from_its_own_store_and_the_result_is_fresh_here(planted, tmp_path):
    lacking = planted.on_kaggle("third", {"HF_TOKEN": "made-up"}) / "third.verdict.txt"
    assert re.search("need the secret .*PASSWORD.* Add-ons > Secrets", lacking.read_text())
    outputs = planted.folder / "second"
    outputs = outputs if outputs.exists() else planted.pages()[0]
    assert (outputs / "second.verdict.txt").read_text() == "FINISHED.\n"
    left_out = shutil.ignore_patterns("runs", "_output", "results")
    other = shutil.copytree(planted.root, tmp_path / "other", ignore=left_out)
    ledgerbook(other, "merge", outputs / "second.ledgerbook")
    assert values(other)["toy.length"] == planted.values()["toy.length"]


def test_git_takes_no_credentials_and_no_data(planted):
    taken = re.findall("add '(.*)'", git(planted.root, "add", "--dry-run", "."))
    assert "params/suite.yml" in taken
    assert [x for x in taken if Path(x).parts[0] in ("data", "runs", ".env", "kaggle.json")] == []


def test_a_secret_where_nothing_can_hide_it_stops_the_product(planted):
    file = planted.root / "report/references.bib"
    before = file.read_text()
    file.write_text(before + "\n@misc{a, note = {CANARY_kaggle_key}}\n")
    try:
        said = ledgerbook(planted.root, "render", "--to", "pdf", status=2)
    finally:
        file.write_text(before)
    assert "report/references.bib holds the secret key" in said
    assert "CANARY" not in said


def test_texts_are_shown_on_request(planted):
    planted.command("run", "corpus.rows", "--set", "show_texts=true")
    assert "PRIVATE" in planted.values()["toy.example"]["value"]
