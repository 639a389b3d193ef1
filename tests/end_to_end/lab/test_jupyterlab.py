"""A real JupyterLab on loopback, in Chromium."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection

import nbformat
from playwright.sync_api import expect

from helpers import toy_project, wait_for

RECORD = """from ledgerbook.evaluation.intervals import Interval
step.record("toy.level", level, "Level", interval=Interval(0.25, 0.75, "95% made-up"))
step.record("toy.price", "$5 <b>or</b> $6", "Price")"""
PROSE = """It is {{< value toy.level >}}, not {{< value toy.levle >}}, at {{< value toy.price >}}.
[That is high.]{.claim if="toy.level > 0.9"} [Unsaid.]{.when if="toy.level < 0"} $x^2$"""
CELLS = {"parameters": "level: Share = 0.5", "md": PROSE, "md-new": "More", "record": RECORD}
OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LanguageServerManager.autodetect=False",
]


@contextmanager
def jupyterlab(root, home):
    """Gives what the server says of itself, such as its `url` and `token`."""
    places = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "RUNTIME", "DATA")}
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    server = subprocess.Popen(command, cwd=root, env=os.environ | places)
    try:
        file = home / f"RUNTIME/jpserver-{server.pid}.json"
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        yield json.loads(file.read_text())
    finally:
        server.terminate()
        server.wait()


def status_of(server, path, **headers):
    connection = HTTPConnection("127.0.0.1", server["port"])
    connection.request("POST", "/ledgerbook/prose", json.dumps({"path": path}), headers)
    return connection.getresponse().status


def test_values_are_live_keys_complete_and_the_saved_file_has_neither(tmp_path, cli, browser):
    root = toy_project(tmp_path / "my paper", {"a": ({}, CELLS)})
    cli(root, "run")
    path = root / "notebooks/a.ipynb"
    notebook = nbformat.read(path, 4)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)
    before = path.read_text()
    expect.set_options(timeout=60_000)
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    with jupyterlab(tmp_path, tmp_path / "home") as server:
        page.goto(f"{server['url']}lab/tree/my paper/notebooks/a.ipynb?token={server['token']}")
        value, price = (page.locator(".ledgerbook-value").nth(n) for n in (0, 1))
        expect(value).to_have_text("0.500")
        assert "toy.level\nLevel\n95% made-up interval: 0.250 to 0.750" in value.get_attribute(
            "title"
        )
        expect(page.locator(".jp-MarkdownOutput mjx-container")).to_have_count(1)
        expect(price).to_have_text("$5 <b>or</b> $6")
        expect(page.locator(".ledgerbook-fault")).to_have_text("{{< value toy.levle >}}")
        expect(page.locator(".ledgerbook-fault")).to_have_css("text-decoration-style", "wavy")
        expect(page.locator(".ledgerbook-false")).to_have_text("That is high.")
        expect(page.locator(".ledgerbook-dropped")).to_have_text("Unsaid.")

        cli(root, "run", "--set", "level=0.95")
        expect(value).to_have_text("0.950")
        expect(page.locator(".ledgerbook-holds")).to_have_text("That is high.")

        page.locator(".jp-MarkdownOutput", has_text="More").dblclick()
        page.locator(".jp-MarkdownCell .cm-content", has_text="More").click()
        page.keyboard.press("End")
        page.keyboard.type(": {{< value toy.")
        expect(page.locator(".ledgerbook-keys .cm-completionLabel")).to_have_text(
            ["toy.level", "toy.price"]
        )
        page.keyboard.press("ArrowDown")
        expect(page.locator(".ledgerbook-keys [aria-selected=true]")).to_contain_text("toy.price")
        page.keyboard.press("Enter")
        page.keyboard.type(" >}}")
        page.keyboard.press("Shift+Enter")
        expect(page.locator(".ledgerbook-value")).to_have_count(3)

        page.locator(".jp-CodeCell .cm-content", has_text="import start").click()
        page.keyboard.press("Shift+Enter")
        expect(page.locator(".jp-CodeCell .jp-InputPrompt").first).to_have_text("[1]:")
        page.keyboard.press("Control+s")
        wait_for(lambda: "More: " in path.read_text() and path.read_text().endswith("}\n"))

        cli(root, "run", "--run", "lower", "--set", "level=0.3")
        page.keyboard.press("Control+Shift+c")
        page.locator(".lm-CommandPalette-input").fill("Choose the Run")
        page.get_by_text("Whose Values Are Shown").click()
        page.locator(".jp-Dialog select").select_option("lower")
        page.locator(".jp-Dialog .jp-mod-accept").click()
        expect(value).to_have_text("0.300")

        token = {"Authorization": f"token {server['token']}"}
        assert status_of(server, "a.md", **token) == 200
        assert (status_of(server, "a.md"), status_of(server, "../a.md", **token)) == (403, 400)
    assert path.read_text() == before.replace('"More"', '"More: {{< value toy.price >}}"')
    nbformat.validate(nbformat.read(path, 4))
