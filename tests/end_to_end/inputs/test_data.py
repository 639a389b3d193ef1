"""Finding, fetching and doing without data. Downloads go to a server on loopback."""

import hashlib
import os
import re
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

from helpers import edit_cell, executed, toy_project, values
from ledgerbook.inputs import datasets

CONTENT = b"real words"
CODE = """files = step.data("words")
step.record("toy.text", files["w.txt"].read_text() if files else "invented", "Text")"""


@pytest.fixture
def server(tmp_path):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    (tmp_path / "served").mkdir()
    (tmp_path / "served/w.txt").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "served")) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/w.txt", requests
        http.shutdown()


@pytest.fixture
def root(tmp_path, server, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LEDGERBOOK_DATA", str(tmp_path / "given"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    data = {"words": {"w.txt": {"url": server[0], "sha256": hashlib.sha256(CONTENT).hexdigest()}}}
    return toy_project(tmp_path / "project", {"a": ({"data": ["words"]}, {"read": CODE})}, data)


def supply(root, content):
    path = root.parent / "given/words/w.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def text_and_status(root):
    entry = values(root)["toy.text"]
    return entry["value"], entry["status"]


def test_generated_data_stands_in_until_a_download_works(root, cli, server, monkeypatch):
    output = cli(root, "run")
    assert "LEDGERBOOK_OFFLINE is set" in output
    assert "uses a generated sample" in output
    assert text_and_status(root) == ("invented", ["generated"])

    monkeypatch.delenv("LEDGERBOOK_OFFLINE")
    assert "if the words data can be downloaded" in cli(root, "run", "--dry-run")
    assert server[1] == []
    assert "real words data takes over" in cli(root, "run")
    assert text_and_status(root) == ("real words", [])
    assert executed(cli(root, "run")) == []
    assert server[1] == ["/w.txt"]


def test_generated_data_never_replaces_real_results(root, cli):
    path = supply(root, CONTENT)
    cli(root, "run")
    assert "another name with --run" in cli(root, "run", "-p", "smoke", "--run", "laptop", status=2)
    path.unlink()
    assert executed(cli(root, "run")) == []
    assert text_and_status(root) == ("real words", [])

    edit_cell(root / "notebooks/a.ipynb", "read", '"Text"', '"Words"')
    assert "keeps its old results, marked stale" in cli(root, "run")
    assert text_and_status(root) == ("real words", ["stale"])


def test_a_step_with_one_real_and_one_generated_data_set_stays_fresh(root, cli):
    suite = yaml.safe_load((root / "params/suite.yml").read_text())
    suite["data"]["more"] = suite["data"]["words"].copy()
    suite["studies"]["toy"]["steps"]["a"]["data"].append("more")
    (root / "params/suite.yml").write_text(yaml.safe_dump(suite))
    supply(root, CONTENT)
    assert "The more data is absent" in cli(root, "run")
    assert executed(cli(root, "run")) == []


def test_full_stops_and_says_how_to_get_the_data(root, cli, server, monkeypatch):
    monkeypatch.delenv("LEDGERBOOK_OFFLINE")
    (root.parent / "served/w.txt").unlink()
    output = cli(root, "run", "-p", "full", status=2)
    assert f"save {server[0]} in DIR/words/ and set LEDGERBOOK_DATA=DIR" in output
    assert "download of w.txt failed" in output
    assert executed(output) == []


@pytest.mark.parametrize(("listens", "cause"), [(False, "ConnectionError"), (True, "ReadTimeout")])
def test_a_dead_or_silent_server_is_given_up_on(root, monkeypatch, listens, cause):
    monkeypatch.delenv("LEDGERBOOK_OFFLINE")
    monkeypatch.setattr(datasets, "_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        file = datasets.DataFile(url=f"http://127.0.0.1:{mute.getsockname()[1]}/w", sha256="0" * 64)
        assert cause in datasets.download("words", {"w.txt": file})


@pytest.mark.parametrize("content", [b"", CONTENT[:-1], CONTENT + b"\n"])
def test_a_damaged_file_stops_the_run_and_is_left_alone(root, cli, content):
    path = supply(root, content)
    assert f"{path} is damaged" in cli(root, "run", status=2)
    assert path.read_bytes() == content


def test_a_wrong_download_stops_the_run_and_is_discarded(root, cli, monkeypatch):
    monkeypatch.delenv("LEDGERBOOK_OFFLINE")
    (root.parent / "served/w.txt").write_bytes(b"a login page")
    assert "did not give the file" in cli(root, "run", status=2)
    assert not [path for path in datasets.cache_folder().rglob("*") if path.is_file()]


def test_doctor_says_why_a_gpu_is_of_no_use(root, cli, tmp_path, monkeypatch):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Tesla P100, 16384 MiB\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cause = r"Tesla P100, 16384 MiB, but torch would use the CPU \(the GPU cannot be used: \w"
    assert re.search(cause, cli(root, "doctor"))


def test_doctor_tells_absent_from_verified_from_damaged(root, cli):
    assert "words is absent" in cli(root, "doctor")
    supply(root, CONTENT)
    assert "words verified" in cli(root, "doctor")
    supply(root, b"other")
    assert "is damaged" in cli(root, "doctor", status=1)
