"""An author at work in a real JupyterLab."""

import json
import shutil
from http.client import HTTPConnection

import nbformat
import pytest
from playwright.sync_api import expect

from helpers import chromium, edit_text, ledgerbook, numbers, toy_project, wait_for
from lab import Lab, jupyterlab, with_kernel

RECORD = """from ledgerbook.evaluation.intervals import Interval
step.record("toy.level", level, "Level", interval=Interval(0.25, 0.75, "95% made-up"))
step.record("toy.price", "$5 <b>or</b> $6", "Price")"""
PROSE = """It is {{< value toy.level >}}, not {{< value toy.levle >}}, at {{< value toy.price >}}.
[That is high.]{.claim if="toy.level > 0.9"} [Unsaid.]{.when if="toy.level < 0"} $x^2$
[Surely.]{.claim if="low(toy.level) > 0.3"}

Both {{<value toy.level>} and {< value toy.price >}} are mistyped, as is {{ value toy.level }}."""
READ = {"parameters": "level: Share = 0.5", "md": PROSE, "md-new": "More", "record": RECORD}
WORK = 'size = {}\nstep.record("toy.area", size * depth, "Area")'
EDITED = {
    "parameters": "depth: int = 2",
    "work": WORK.format(3),
    "md": "{{< parameter depth >}} by {{< value size >}} is {{< value toy.area >}}. "
    '[It is small.]{.claim if="toy.area < 10"} Its volume is {{< value toy.volume >}}.',
}
ARMS = {
    "parameters": "rate: int = 2",
    "work": 'step.record("twice", 2 * rate, "Twice the rate")',
    "md": "It is {{< value twice >}}.",
}
STEPS = {"a": ({}, READ), "b": ({}, EDITED), "c": ({"grid": {"rate": [1, 2]}}, ARMS)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    with jupyterlab(folder, tmp_path_factory.mktemp("home")) as server:
        yield server


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), STEPS)
    for path in root.glob("notebooks/*.ipynb"):
        with_kernel(path)
    ledgerbook(root, "run")
    return root


@pytest.fixture
def root(finished, folder, request):
    return shutil.copytree(finished, folder / request.node.name[5:40].replace("_", " "))


@pytest.fixture(scope="module")
def opened(server):
    with chromium() as browser:
        yield Lab(browser, server)


@pytest.fixture
def lab(opened):
    yield opened
    opened.close_all()


def test_a_cell_that_is_run_changes_the_sentence_and_the_toolbar_takes_its_mark_away(lab, root):
    lab.open(root / "notebooks/b.ipynb")
    lab.shows("2", "3", "6")
    expect(lab.part("state")).to_have_text("Fresh")
    expect(lab.part("fault")).to_have_text("{{< value toy.volume >}}")
    lab.command("notebook:run-all-cells")

    lab.edit("size = 3", WORK.format(7) + '\nstep.record("toy.volume", 99, "Volume")')
    lab.shows("2", "3 stale", "6 stale")
    expect(lab.part("reasons")).to_have_text("cell 4 was edited, and is not saved.")
    lab.press("Control+Enter")
    lab.shows("2", "7 not in report", "14 not in report", "99 not in report")
    expect(lab.part("false.ledgerbook-unreported")).to_have_text("It is small.")

    lab.edit("depth: int", "depth: int = 1")
    lab.shows("2 stale", "7 stale", "14 stale", "99 stale")
    lab.press("Control+s")
    expect(lab.part("reasons")).to_contain_text("depth changed from 2 to 1")
    lab.shows("2 stale", "7 stale", "14 stale", "99 stale")
    lab.press("Control+Enter")
    lab.shows("1 not in report", "7 stale", "14 stale", "99 stale")
    lab.edit("size = 7", "__import__('time').sleep(1)\n" + WORK.format(8))
    lab.press("Control+Enter")
    lab.shows("1 not in report", "8 not in report", "8 not in report")
    assert numbers(root)["area"] == 6

    lab.part("run").click()
    expect(lab.part("running")).to_have_text("toy.b · code cell 4 of 4")
    expect(lab.part("progress")).to_have_js_property("value", 4)
    lab.shows("1", "8", "8")
    expect(lab.part("state")).to_have_text("Fresh")
    expect(lab.part("holds")).to_have_class("ledgerbook-holds")
    assert numbers(root)["area"] == 8


def test_a_restarted_kernel_takes_its_values_along_and_is_followed_again(lab, root):
    lab.open(root / "notebooks/b.ipynb")
    lab.edit("size = 3", WORK.format(4))
    lab.shows("2", "3 stale", "6 stale")
    lab.command("notebook:run-all-cells")
    lab.shows("2", "4 not in report", "8 not in report")
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    lab.shows("2", "3 stale", "6 stale")
    lab.command("notebook:run-all-cells")
    lab.shows("2", "4 not in report", "8 not in report")


def test_the_toolbar_names_an_override_and_a_failure_and_opens_the_preview(lab, root, cli):
    cli(root, "run", "toy.b", "--set", "depth=3")
    lab.open(root / "notebooks/b.ipynb")
    lab.shows("3", "3", "9")
    said = "depth is 3 in the report, by a remembered --set, and 2 in the cell."
    expect(lab.part("overrides")).to_have_text(said)

    lab.edit("size = 3", WORK.format("1 // 0"))
    lab.part("run").click()
    expect(lab.part("trouble")).to_contain_text("ZeroDivisionError")
    lab.edit("size = 1", WORK.format(3) + '\nstep.record("toy.volume", 99, "Volume")')
    lab.part("forget").click()
    lab.page.get_by_text("Forget and run").click()
    lab.shows("2", "3", "6", "99")
    expect(lab.part("overrides")).to_be_hidden()

    edit_text(root / "notebooks/a.ipynb", json.dumps(PROSE.splitlines()[0])[1:-1], "")
    edit_text(root / "notebooks/a.ipynb", PROSE.splitlines()[-1], "")
    lab.part("preview").click()
    expect(lab.page.frame_locator("iframe").locator("main")).to_contain_text("2 by 3 is 6.")


def test_an_arm_is_chosen_for_the_prose_and_for_the_kernel(lab, root):
    lab.open(root / "notebooks/c.ipynb")
    lab.shows("4")
    expect(lab.part("arms")).to_have_value("toy.c_2")
    lab.part("arms").select_option("toy.c_1")
    lab.shows("2")
    lab.edit("2 * rate", 'step.record("twice", 30 * rate, "Twice the rate")')
    lab.shows("2 stale")
    lab.command("notebook:run-all-cells")
    lab.shows("30 not in report")
    lab.part("arms").select_option("toy.c_2")
    lab.shows("4 stale")


def test_a_new_notebook_is_offered_a_place_in_the_suite(lab, root):
    cells = [nbformat.v4.new_markdown_cell("## New")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path := root / "notebooks/02-New.ipynb")
    lab.open(with_kernel(path))
    expect(lab.part("state")).to_have_text("No step")
    lab.part("add").click()
    expect(lab.page.locator(".jp-Dialog input")).to_have_value("toy.new")
    lab.page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(lab.part("state")).to_have_text("Not run")
    assert "new:\n        notebook: 02-New.ipynb" in (root / "params/suite.yml").read_text()


def test_a_broken_suite_is_shown_and_outputs_still_stay_out_of_the_file(lab, root):
    lab.open(path := root / "notebooks/b.ipynb")
    lab.shows("2", "3", "6")
    edit_text(root / "params/suite.yml", "notebook: a", "notbook: a")
    expect(lab.part("state")).to_have_text("Broken")
    expect(lab.part("reasons")).to_contain_text("notbook")
    expect(lab.part("trouble")).to_contain_text("saved without its outputs")
    lab.shows()
    lab.edit("depth: int", "print('An output')")
    lab.press("Control+Enter")
    expect(lab.notebook.locator(".jp-OutputArea-output")).to_contain_text("An output")
    lab.press("Control+s")
    wait_for(lambda: "An output" in path.read_text() and path.read_text().endswith("}\n"))
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)
    assert "stdout" in next(root.glob("runs/_kept/notebooks/b/*.ipynb")).read_text()


def test_a_notebook_on_the_drive_of_real_time_collaboration_has_its_values(lab, root):
    lab.page.evaluate(
        """() => {
            const { contents } = jupyterapp.serviceManager;
            contents.addDrive(new contents.defaultDrive.constructor({ name: "RTC" }));
        }"""
    )
    lab.open(root / "notebooks/b.ipynb", "RTC:")
    assert lab.page.evaluate("jupyterapp.shell.currentWidget.context.path").startswith("RTC:")
    lab.shows("2", "3", "6")
    expect(lab.part("state")).to_have_text("Fresh")


def test_faults_are_marked_keys_complete_and_the_saved_file_has_no_value(lab, root, cli):
    page, path = lab.page, root / "notebooks/a.ipynb"
    before = path.read_text()
    lab.open(path)
    lab.shows("0.500", "$5 <b>or</b> $6")
    title = lab.part("value").first.get_attribute("title")
    assert "toy.level\nLevel\n95% made-up interval: 0.250 to 0.750" in title
    expect(page.locator(".jp-MarkdownOutput mjx-container")).to_have_count(1)
    mistyped = ["{{<value toy.level>}", "{< value toy.price >}}", "{{ value toy.level }}"]
    expect(lab.part("fault")).to_have_text(["{{< value toy.levle >}}", *mistyped])
    expect(lab.part("fault").first).to_have_css("text-decoration-style", "wavy")
    expect(lab.part("false")).to_have_text(["That is high.", "Surely."])
    assert "low(toy.level) is 0.250" in lab.part("false").last.get_attribute("title")
    expect(lab.part("dropped")).to_have_text("Unsaid.")

    page.locator(".jp-MarkdownOutput", has_text="More").dblclick()
    page.locator(".jp-MarkdownCell .cm-content", has_text="More").click()
    lab.press("End")
    # The answer about the first signs, which offers nothing, comes when the rest has been typed.
    held = []
    page.route("**/ledgerbook/keys*", lambda route: held.append(route), times=1)
    page.keyboard.type(": {{<")
    wait_for(lambda: page.wait_for_timeout(20) or held)
    page.keyboard.type(" value toy.")
    held[0].continue_()
    offered = page.locator(".ledgerbook-keys .cm-completionLabel")
    expect(offered).to_contain_text(["toy.area", "toy.level", "toy.price"])
    for letter in "pr":
        page.keyboard.type(letter)
        page.wait_for_timeout(300)
        assert "toy.price" in offered.all_inner_texts()
    page.keyboard.type("zz")
    expect(offered).to_have_count(0)
    for _ in range(2):
        lab.press("Backspace")
    expect(offered).to_have_text(["toy.price"])
    page.keyboard.type("ic")
    lab.press("Enter")
    page.keyboard.type(" >}}")
    lab.press("Shift+Enter")
    expect(lab.part("value")).to_have_count(3)

    page.locator(".jp-CodeCell .cm-content", has_text="import start").click()
    lab.press("Shift+Enter")
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").first).to_have_text("[1]:")
    lab.press("Control+s")
    wait_for(lambda: "More: " in path.read_text() and path.read_text().endswith("}\n"))
    assert path.read_text() == before.replace('"More"', '"More: {{< value toy.price >}}"')

    cli(root, "run", "toy.a", "--run", "lower", "--set", "level=0.3")
    lab.press("Control+Shift+c")
    page.locator(".lm-CommandPalette-input").fill("Choose the Run")
    page.get_by_text("Whose Values Are Shown").click()
    page.locator(".jp-Dialog select").select_option("lower")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(lab.part("value").first).to_have_text("0.300")


def test_the_actions_need_the_token_and_run_nothing_but_the_notebooks_step(server, root):
    def status(action, token=server["token"], path=f"{root.name}/notebooks/b.ipynb", **fields):
        connection = HTTPConnection("127.0.0.1", server["port"])
        headers = {"Authorization": f"token {token}"} if token else {}
        body = json.dumps({"path": path, "name": "toy.b", **fields})
        connection.request("POST", f"/ledgerbook/{action}", body, headers)
        return connection.getresponse().status

    for action in ("shown", "keys", "runs", "run", "preview", "stop-run", "stop-preview", "add"):
        assert (status(action, token=None), status(action, token="wrong")) == (403, 403)
    for name in ("toy", "toy.a", "--force", "toy.b --force", ""):
        assert (status("run", name=name), status("preview", name=name)) == (400, 400)
    assert status("run", run="--on=kaggle") == status("run", run="../elsewhere") == 400
    assert status("run", path="../b.ipynb") == status("add", name="Not a name") == 400
    assert (status("shown"), status("check")) == (200, 404)
