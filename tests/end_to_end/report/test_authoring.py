"""`preview`, `diff` and `strip`, and notebooks that are run by hand."""

import re
import shutil
import sys
from http.client import HTTPConnection

import nbformat
import pytest

from helpers import call, edit_cell, ledgerbook, started, toy_project, values, wait_for
from ledgerbook.files import folder_digests

RECORD = """from ledgerbook.evaluation.intervals import Interval
step.record("toy.near", level, "Near", interval=Interval(level - 0.3, level + 0.3, "95% made-up"))
step.record("toy.far", level, "Far", interval=Interval(level - 0.1, level + 0.1, "95% made-up"))
step.record("toy.size", 2, "Size")"""
PROSE = """## A {#sec-a}

It is {{< value toy.far >}}. Its size is {{< value toy.size >}}.
[That is low.]{.claim if="toy.far < 0.6"} See @sec-b. END"""
STEPS = {
    "a": ({}, {"parameters": "level: Share = 0.5", "md": PROSE, "record": RECORD}),
    "b": ({}, {"md": "## B {#sec-b}\n\nAnother chapter."}),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    ledgerbook(root := toy_project(tmp_path_factory.mktemp("toy"), STEPS), "run")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_preview_shows_each_edit_and_each_fault_and_executes_nothing(root):
    def get(path="/", **headers):
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", path, headers=headers)
        answer = connection.getresponse()
        return answer.read().decode() if answer.status == 200 else answer.status

    before, notebook = folder_digests(root / "runs"), root / "notebooks/a.ipynb"
    with started(root, "preview", "toy.a") as command:
        serving = next(line for line in command.stdout if line.startswith("Serving"))
        port = int(re.search(r"http://127.0.0.1:(\d+)/", serving)[1])
        assert ">0.500</a>" in get()
        assert "Another chapter" not in get()
        assert (get("/../../params/suite.yml"), get(Host="elsewhere.invalid")) == (404, 403)

        edit_cell(notebook, "md", "END", "Newly written. END")
        wait_for(lambda: "Newly written." in get())
        edit_cell(notebook, "md", "toy.size", "toy.sise")
        wait_for(lambda: "has no key" in get())
        assert "Newly written." in get()
    assert folder_digests(root / "runs") == before


def test_preview_keeps_folds_open_and_says_when_its_server_has_gone(root, browser):
    page = browser.new_page()
    with started(root, "preview", "toy.a") as command:
        serving = next(line for line in command.stdout if line.startswith("Serving"))
        page.goto(re.search(r"http://127.0.0.1:\d+/", serving)[0])
        page.locator("details.code-fold summary").last.click()
        edit_cell(root / "notebooks/a.ipynb", "md", "END", "Newly written.")
        page.get_by_text("Newly written.").wait_for(timeout=120_000)
        page.wait_for_load_state()
        assert page.eval_on_selector_all("details", "x => x.map(y => y.open)") == [False, True]
        assert page.locator("#preview-gone").count() == 0
    assert "server has stopped" in page.inner_text("#preview-gone")


def test_diff_lists_what_changed_and_what_it_does_to_the_text(root, cli):
    cli(root, "run", "--run", "higher", "--set", "level=0.7")
    output = cli(root, "diff", "laptop", "higher")
    for line in (
        "toy.a.level: 0.5 → 0.7",
        "toy.near: 0.500 → 0.700, inside its interval",
        "toy.far: 0.500 → 0.700, OUTSIDE its interval",
        "+ It is 0.700.",
        "That is low.\n    needs toy.far < 0.6",
    ):
        assert line in output
    assert "size" not in output
    assert "0 of 3 values differ" in cli(root, "diff", "laptop", "laptop")
    assert "has no results yet" in cli(root, "diff", "laptop", "absent", status=2)


def test_running_by_hand_and_saving_outputs_changes_no_staleness(root, cli):
    def run_and_save(*parameters):
        kernel = "--kernel", "python3", "--language", "python"
        call([sys.executable, "-m", "papermill", path, path, *kernel, *parameters], root)

    path, ledger = root / "notebooks/a.ipynb", values(root)
    run_and_save("-p", "level", "0.9")
    assert "0 of 2 steps would run" in cli(root, "run", "--dry-run")
    assert values(root) == ledger

    edit_cell(path, "record", '"toy.size", 2', '"toy.size", 3')
    run_and_save()
    assert "code changed in cell record" in cli(root, "run", "--dry-run")
    assert values(root)["toy.size"]["status"] == ["stale"]

    assert "Saved with outputs: notebooks/a.ipynb" in cli(root, "strip", "--check", status=1)
    cli(root, "strip")
    cli(root, "strip", "--check")
    cells = nbformat.read(path, 4).cells
    assert [cell.id for cell in cells] == ["imports", "parameters", "start", "md", "record"]
    assert not any(cell.get("outputs") for cell in cells)
