"""A real JupyterLab on loopback, and the moves of its user in Chromium."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect

from helpers import wait_for

OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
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


def with_kernel(path):
    """Name a kernel in the notebook, so that JupyterLab does not ask for one."""
    notebook = nbformat.read(path, 4)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)
    return path


class Lab:
    """One page of JupyterLab. `notebook` is the one that was opened last."""

    def __init__(self, browser, server):
        expect.set_options(timeout=60_000)
        self.folder = server["root_dir"]
        self.page = browser.new_page(viewport={"width": 1300, "height": 1300})
        self.page.set_default_timeout(60_000)
        self.page.goto(f"{server['url']}lab/workspaces/{uuid.uuid4().hex}?token={server['token']}")
        self.page.wait_for_function("window.jupyterapp?.restored.then(() => true)")

    def command(self, name, **arguments):
        run = "([name, given]) => jupyterapp.commands.execute(name, given).then(() => null)"
        self.page.evaluate(run, [name, arguments])

    def open(self, path, drive=""):
        self.command("docmanager:open", path=drive + os.path.relpath(path, self.folder))
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready")
        self.notebook = self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden)")

    def close_all(self):
        self.page.evaluate(
            """async () => {
                for (const each of [...jupyterapp.shell.widgets("main")]) each.dispose();
                await jupyterapp.serviceManager.sessions.shutdownAll();
            }"""
        )

    def part(self, name):
        return self.notebook.locator(f".ledgerbook-{name}")

    def edit(self, containing, text):
        """Replace the code of the cell that contains some text, and stay in that cell."""
        self.notebook.locator(".jp-CodeCell .cm-content", has_text=containing).click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(text)

    def press(self, keys):
        self.page.keyboard.press(keys)

    def shows(self, *wanted):
        """Wait until the values read so. Each is its text, and then any mark that it has."""
        read = """() => [...document.querySelectorAll(".ledgerbook-value")]
            .filter((value) => value.offsetParent)
            .map((value) => `${value.textContent} ${getComputedStyle(value, "::after").content}`)
            .map((text) => text.replace(/ none$|"/g, ""))"""
        try:
            wait_for(lambda: self.page.evaluate(read) == list(wanted), 60)
        except AssertionError:
            assert self.page.evaluate(read) == list(wanted)
