import os
import shutil
import sys
from zipfile import ZipFile

import pytest

from helpers import REPOSITORY, call
from ledgerbook.report.quarto import Quarto, find_quarto


@pytest.mark.parametrize(("version", "taken"), [("1.8.27", False), ("1.10.2", True)])
def test_a_quarto_on_path_is_taken_only_if_recent(tmp_path, monkeypatch, version, taken):
    program = tmp_path / "quarto"
    program.write_text(f"#!/bin/sh\necho {version}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert (find_quarto() == Quarto(program, version)) is taken


@pytest.mark.slow
def test_make_report_works_in_a_fresh_copy_with_no_data(installation):
    root = installation / "clone"
    for name in call(["git", "ls-files"], REPOSITORY).splitlines():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, root / name)
    bare = {"LEDGERBOOK_DATA": "", "LEDGERBOOK_CACHE": str(installation / "cache")}
    # Else the ARGS that `make test-all` has for pytest would reach this make too.
    output = call(["make", "report", "ARGS="], root, **bare)
    assert "uses a generated sample" in output
    assert "Check passed" in output
    assert "Generated data." in (root / "report/_output/laptop/report.html").read_text()
    assert (root / "report/_output/laptop/report.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_a_wheel_in_a_new_environment_gives_a_smoke_report(tmp_path, installation):
    call([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", REPOSITORY], tmp_path)
    call([sys.executable, "-m", "venv", installation], tmp_path)
    [wheel], programs = tmp_path.glob("*.whl"), installation / "bin"
    assert not [name for name in ZipFile(wheel).namelist() if "_output" in name]
    pins, alone = REPOSITORY / "constraints.txt", {"PYTHONPATH": ""}
    call([programs / "pip", "install", "-q", "-c", pins, f"{wheel}[all]"], tmp_path, **alone)
    call([programs / "ledgerbook", "init", "mine"], tmp_path, **alone)
    command = [programs / "ledgerbook", "report", "-p", "smoke"]
    assert "Check passed" in call(command, tmp_path / "mine", **alone)
