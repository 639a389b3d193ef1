"""`preview`, `diff` and `strip`, and notebooks that are run by hand."""

import re
import shutil
import sys
from http.client import HTTPConnection
from urllib.request import urlopen

import nbformat
import pytest
from playwright.sync_api import expect

from helpers import (
    call,
    edit_cell,
    edit_text,
    ledgerbook,
    started,
    stored_fits,
    toy_project,
    values,
    wait_for,
    write_files,
)
from ledgerbook.files import folder_digests
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.runner import on_save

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


LOGGING = """import os, time
def fit(work, rate):
    for epoch in range(1, 9):
        work.log(epoch=epoch, loss=rate / epoch, accuracy=1 - rate / 2 / epoch)
    while not os.path.exists("../enough"):
        time.sleep(0.1)
step.cached(fit, [{"rate": 1}], parallel=False)"""


def test_preview_draws_the_curves_of_a_job_while_it_runs(root, browser):
    edit_cell(root / "notebooks/a.ipynb", "record", "from", f"{LOGGING}\nfrom")
    page = browser.new_page()
    with started(root, "preview", "toy.b") as command, started(root, "run") as run:
        serving = next(line for line in command.stdout if line.startswith("Serving"))
        page.goto(re.search(r"http://127.0.0.1:\d+/", serving)[0])
        page.get_by_text("toy.a: fit: epoch 8, loss 0.125").wait_for(timeout=120_000)
        assert page.get_by_alt_text("Curves of loss, accuracy").bounding_box()["height"] > 100
        (root / "enough").touch()
        assert "epoch 8, loss 0.125" in run.communicate(timeout=120)[0]
        page.locator("#preview-curves").wait_for(state="detached", timeout=120_000)


def test_fix_quotes_what_just_one_value_fits_in_any_project(root, cli, monkeypatch):
    monkeypatch.setattr("ledgerbook.report.render.render_run", lambda _: None)
    abstract = root / "report/abstract.md"
    abstract.write_bytes(b"It is 2.00, or 200%.\r\nTwo fit 0.5, none 0.75, and `2.0` is code.\r\n")
    said = cli(root, "check", "--fix", status=1)
    assert "2.00  →  {{< value toy.size .2f >}}" in said
    assert abstract.read_bytes() == (
        b"It is {{< value toy.size .2f >}}, or {{< value toy.size .0% >}}.\r\n"
        b"Two fit 0.5, none 0.75, and `2.0` is code.\r\n"
    )


@pytest.mark.slow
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


FIT = """def fit(work, rate):
    (work.folder / "rate").write_text(str(rate))
[folder] = step.cached(fit, [{"rate": 1}], parallel=False)"""


def test_preview_executes_a_saved_step_unless_it_would_train(tmp_path, cli):
    def page():
        with urlopen(address) as answer:
            return answer.read().decode()

    root = toy_project(tmp_path, {"a": ({}, {"fit": FIT, "show": "print('first'.upper())"})})
    cli(root, "run")
    fits = stored_fits(root)
    with started(root, "preview", "--execute", "toy.a") as command:
        serving = next(line for line in command.stdout if line.startswith("Serving"))
        address = re.search(r"http://127.0.0.1:\d+/", serving)[0]
        edit_cell(root / "notebooks/a.ipynb", "show", "first", "second")
        wait_for(lambda: "SECOND" in page())
        assert "Stale" not in page()
        edit_cell(root / "notebooks/a.ipynb", "fit", '"rate": 1', '"rate": 2')
        wait_for(lambda: "the store lacks 1 of its fits" in page())
        assert "SECOND" in page()
        assert "Stale" in page()
    assert stored_fits(root) == fits


READING = """import time
from pathlib import Path
print(Path("../data/deep/words.txt").read_text().upper())
while Path("../hold").exists():
    time.sleep(0.1)"""


def test_preview_follows_data_and_new_folders_and_tries_again_once_a_file_is_there(
    root, browser, tmp_path
):
    page = browser.new_page()
    expect.set_options(timeout=120_000)
    body = page.locator("body")
    with started(root, "preview", "--execute") as command:
        serving = next(line for line in command.stdout if line.startswith("Serving"))
        page.goto(re.search(r"http://127.0.0.1:\d+/", serving)[0])
        new = toy_project(tmp_path / "other", {"c": ({}, {"read": READING})})
        edit_cell(new / "notebooks/c.ipynb", "start", '"toy.c"', "")
        shutil.copytree(new / "notebooks", root / "more")
        entry = "studies:\n  more:\n    title: More\n    steps: {c: {notebook: ../more/c.ipynb}}\n"
        edit_text(root / "params/suite.yml", "studies:\n", entry)
        expect(body).to_contain_text("FileNotFoundError")

        write_files(root, {"hold": "", "data/deep/words.txt": "first words"})
        expect(page.locator("#preview-running")).to_have_text("Running more.c · code cell 4 of 4")
        (root / "hold").unlink()
        expect(body).to_contain_text("FIRST WORDS")
        write_files(root, {"data/deep/words.txt": "other words"})
        expect(body).to_contain_text("OTHER WORDS")
        expect(body).not_to_contain_text("FileNotFoundError")
        expect(page.locator("#preview-running")).to_have_count(0)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ("--run laptop", (None, False)),
        ("--execute", (None, True)),
        ("--execute --run laptop toy.b", ("toy.b", True)),
    ],
)
def test_previews_run_names_a_run(root, cli, monkeypatch, arguments, wanted):
    calls = []
    monkeypatch.setattr("ledgerbook.report.preview.preview", lambda *given: calls.append(given))
    cli(root, "preview", *arguments.split())
    [(run, step, _, executes)] = calls
    assert (run.name, step, executes) == ("laptop", *wanted)


def test_a_step_whose_own_cells_took_long_is_not_executed_on_saving(root, monkeypatch):
    edit_cell(root / "notebooks/a.ipynb", "record", '"toy.size", 2', '"toy.size", 3')
    monkeypatch.setattr(on_save, "MOST_SECONDS", 0)
    run = open_run(Project(root))
    [trouble] = on_save.execute_quick_steps(run, run.project.with_needs())
    assert "toy.a was not executed, as its own cells took" in trouble
    assert values(root)["toy.size"]["value"] == 2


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
