"""Finding, fetching and doing without pretrained models. The hub is a server on loopback."""

import hashlib
import importlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import competition
from helpers import REPOSITORY, copy_project, edit_cell, executed, ledgerbook, toy_project, values
from ledgerbook.inputs.pretrained import REVISIONS, find, shown_name
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.parameters import declared_parameters
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results

FILES = {"model.safetensors": b"weights", "config.json": b"{}", "vocab.txt": b"a", "run.py": b"x"}
CODE = """model = step.model(encoder)
weights = (model.path / "model.safetensors").read_text() if model.path else "none"
step.record("toy.weights", weights, "W")
step.record("toy.name", model.name, "Name")"""


@pytest.fixture
def refusals():
    """The statuses with which the hub answers its next requests for a listing."""
    return []


@pytest.fixture
def hub(monkeypatch, tmp_path, refusals):
    # The hub's library reads its variables once, and later tests need the real cache.
    importlib.import_module("huggingface_hub.constants")
    served = dict(FILES)
    listing = {"id": "lab/tiny", "sha": "c" * 40, "siblings": [{"rfilename": x} for x in FILES]}
    tree = [
        {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
        for name, body in FILES.items()
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            pages = {f"/lab/tiny/resolve/main/{name}": body for name, body in served.items()}
            pages["/api/models/lab/tiny/revision/main"] = json.dumps(listing).encode()
            pages["/api/models/lab/tiny/tree/main"] = json.dumps(tree).encode()
            body = pages.get(self.path.partition("?")[0].replace("c" * 40, "main"), b"")
            if refusals and "/revision/" in self.path:
                self.send_response(refusals.pop(0))
                self.send_header("Retry-After", "0")
            else:
                self.send_response(200 if body else 404)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf/hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        http.shutdown()


@pytest.fixture
def root(tmp_path, hub):
    cells = {"parameters": 'encoder: str = "lab/tiny"', "md": "## One", "use": CODE}
    steps = {"a": ({"models": ["encoder"]}, cells), "b": ({"needs": ["a"]}, {"md": "## Two"})}
    return toy_project(tmp_path / "project", steps)


def weights_and_status(root):
    entry = values(root)["toy.weights"]
    return entry["value"], entry["status"]


def test_an_untrained_model_stands_in_until_a_whole_download_works(root, hub, tmp_path):
    del hub["vocab.txt"]
    output = ledgerbook(root, "run", LEDGERBOOK_OFFLINE="")
    assert "a small untrained one stands in" in output
    assert weights_and_status(root) == ("none", ["reduced"])
    source = stitch(read_results(open_run(Project(root)))).source("html").decode()
    assert source.count("**Untrained model.**") == 3

    hub.update(FILES)
    assert "if lab/tiny can be downloaded" in ledgerbook(
        root, "run", "--dry-run", LEDGERBOOK_OFFLINE=""
    )
    assert "pretrained encoder takes over" in ledgerbook(root, "run", LEDGERBOOK_OFFLINE="")
    assert weights_and_status(root) == ("weights", [])
    assert not list(tmp_path.glob("hf/**/run.py"))

    shutil.rmtree(tmp_path / "hf")
    assert executed(ledgerbook(root, "run")) == []
    edit_cell(root / "notebooks/a.ipynb", "use", '"W"', '"Weights"')
    assert "keeps its old results, marked stale" in ledgerbook(root, "run")
    assert weights_and_status(root) == ("weights", ["stale"])


def test_full_stops_and_says_how_to_get_the_model(root):
    arguments = "run", "-p", "full", "--set", "encoder=lab/tinny"
    output = ledgerbook(root, *arguments, status=2, LEDGERBOOK_OFFLINE="")
    assert "the hub answers 404; check the name" in output
    assert "hf download lab/tinny --local-dir DIR" in output


def test_a_hub_that_is_busy_is_asked_again_and_its_status_is_said(root, refusals):
    command = "run", "toy.a", "-p", "full"
    refusals += [429] * 5
    assert "answered 429 to 5 tries" in ledgerbook(root, *command, status=2, LEDGERBOOK_OFFLINE="")
    refusals += [429, 503]
    output = ledgerbook(root, *command, LEDGERBOOK_OFFLINE="")
    assert all(f"The hub answers {status} for lab/tiny" in output for status in (429, 503))
    assert values(root, "--run", "full")["toy.weights"]["value"] == "weights"


def test_weights_are_sought_before_the_recordings_are_read(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("ledgerbook.inputs.folders.fingerprint", lambda *_: pytest.fail("read"))
    root = copy_project(tmp_path)
    competition.write_folder(root / "mine", 1)
    settings = "--set", "hms.data.folder=mine", "--set", "hms.weights=lab/absent"
    assert "needs the model lab/absent" in cli(
        root, "run", "hms", "-p", "full", *settings, status=2
    )


def test_every_default_model_has_a_pinned_revision():
    project = Project(REPOSITORY)
    runs = [open_run(project, profile) for profile in ("laptop", "full")]
    steps = project.steps.values()
    names = {run.parameters(step)[key] for run in runs for step in steps for key in step.models}
    own = read_notebook(
        REPOSITORY / "lib/ledgerbook/scaffold/_own/notebooks/intents/03-transformer.ipynb"
    )
    names.add(declared_parameters(own, "the template")["encoder"].default)
    assert names - {None} == REVISIONS.keys()


def test_a_folder_is_used_by_its_content_and_named_without_its_path(root, tmp_path, cli):
    folder = tmp_path / "my model"
    arguments = "run", "toy.a", "--set", f"encoder={folder}"
    assert f"There is no folder or file {folder}" in cli(root, *arguments, status=2)
    folder.mkdir()
    assert "not a folder with config.json and model.safetensors" in cli(root, *arguments, status=2)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    cli(root, *arguments)
    assert values(root)["toy.name"]["value"] == "my model"
    (folder / "model.safetensors").write_bytes(b"others")
    assert "the encoder changed" in cli(root, "run", "--dry-run")
    # The hub's cache links each file to a blob that is named after its digest.
    (root / "weights.safetensors").symlink_to(folder / "model.safetensors")
    assert shown_name("weights.safetensors", root) == "weights.safetensors"
    assert find("weights.safetensors", root) == root / "weights.safetensors"
