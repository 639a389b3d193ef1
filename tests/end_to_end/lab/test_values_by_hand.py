"""What the prose shows as cells are edited and run in a real kernel, with no browser."""

import json

import nbformat
import pytest
from bs4 import BeautifulSoup
from jupyter_client.manager import start_new_kernel

from helpers import ledgerbook, toy_project, values, write_files
from ledgerbook.lab.answers import answer
from ledgerbook.lab.request import read_request

SCORE = """import ledgerbook as lb
predictions = lb.Predictions.of([0, 1, 1, 0], [0, 1, 1, {}])
interval = lb.bootstrap_interval("accuracy", predictions)
right = step.score("accuracy", predictions, "accuracy", "a guess", interval=interval)"""
CELLS = {
    "first": "from helper import FACTOR\nsize = 2",
    "md-size": "{{< value size >}}",
    "second": "size = size * FACTOR\nrows = [size]",
    "aside": "print(size)",
    "third": 'step.record("total", sum(rows), "Total")',
    "md-again": "{{< value size >}}",
    "score": SCORE.format(0),
    "md": '{{< value total >}} {{< value right >}} [Sure.]{.claim if="low(right) > 0.9"}',
}
ADOPTED = [
    "from sklearn.metrics import accuracy_score\ntrue = [0, 1, 1, 0]",
    "accuracy_score(true, [0, 1, 1, 0])",
    "later = accuracy_score(true, [0, 1, 0, 1])",
]


class Author:
    """Does what the page does. Its cells have ids of its own if the file has none."""

    def __init__(self, root, file, kernel):
        self.root, self.file = root, file
        self.manager, self.client = kernel
        cells = json.loads((root / file).read_text())["cells"]
        self.cells = [
            {"id": f"random-{at}", **x, "source": "".join(x["source"])}
            for at, x in enumerate(cells)
        ]
        self.client.execute(self.ask()["toolbar"]["kernel_code"], silent=True, reply=True)

    def ask(self):
        prose = [x for x in self.cells if x["cell_type"] == "markdown"]
        body = {
            "path": self.file,
            "passages": [{"text": x["source"], "cell": x["id"]} for x in prose],
            "notebooks": [{"path": self.file, "cells": self.cells, "kernel": "k"}],
        }
        return answer("shown", read_request(body, self.root, {"k": self.manager.connection_file}))

    def cell(self, name):
        return next(x for x in self.cells if x["id"] == name)

    def run(self, *names):
        for cell in map(self.cell, names) if names else self.cells:
            if cell["cell_type"] == "code":
                content = {"code": cell["source"], "silent": False}
                message = self.client.session.msg("execute_request", content)
                message["metadata"] = {"cellId": cell["id"]}
                self.client.shell_channel.send(message)
                self.client.get_shell_msg(timeout=120)

    def sees(self):
        page = BeautifulSoup("".join(self.ask()["texts"]), "html.parser")
        plain = ("ledgerbook-value", "mathjax_ignore")
        looks = ([x.text, *(y[11:] for y in x["class"] if y not in plain)] for x in page("span"))
        return [" ".join(each) for each in looks]


@pytest.fixture
def author(tmp_path):
    kernels = []

    def begin(file):
        kernels.append(start_new_kernel(cwd=str((tmp_path / file).parent)))
        return Author(tmp_path, file, kernels[-1])

    yield begin
    for manager, client in kernels:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_value_is_stale_until_all_that_leads_to_it_has_run(tmp_path, author, cli):
    root = toy_project(tmp_path, {"a": ({}, CELLS)})
    write_files(root, {"notebooks/helper.py": "FACTOR = 3"})
    me = author("notebooks/a.ipynb")
    me.run()
    new = ["2 unreported", "6 unreported", "6 unreported", "1.000 unreported"]
    assert me.sees() == [*new, "Sure. holds unreported"]
    cli(root, "run")
    fresh = ["2", "6", "6", "1.000", "Sure. holds"]
    assert me.sees() == fresh
    me.run()
    assert me.sees() == fresh

    me.cell("score")["source"] = SCORE.format(1)
    assert me.sees()[3:] == ["1.000 stale", "Sure. holds stale"]
    me.run("score")
    assert me.sees()[3:] == ["0.750 unreported", "Sure. false unreported"]

    me.cell("first")["source"] = "from helper import FACTOR\nsize = 5"
    me.run("first", "third")
    assert me.sees()[:3] == ["5 unreported", "6 stale", "6 stale"]
    me.run("second", "third")
    assert me.sees()[:4] == ["5 unreported", "15 unreported", "15 unreported", "0.750 stale"]

    me.cell("third")["source"] = "1 / 0"
    me.run("third")
    assert me.sees()[2] == "15 stale"
    for name in ("first", "third", "score"):
        me.cell(name)["source"] = CELLS[name] + "  # A comment is no edit."
    assert me.sees() == fresh

    me.run()
    write_files(root, {"notebooks/helper.py": "FACTOR = 4"})
    me.run()
    assert me.sees()[1] == "6 stale"
    assert me.ask()["toolbar"]["reasons"] == ["notebooks/helper.py changed"]
    assert values(root)["toy.a.total"]["value"] == 6


def test_scikit_learns_scores_follow_in_an_adopted_notebook_that_has_no_ids(tmp_path, author):
    prose = "{{< value accuracy_1 >}} {{< value accuracy_2 >}} {{< value later interval >}}"
    cells = [*map(nbformat.v4.new_code_cell, ADOPTED), nbformat.v4.new_markdown_cell(prose)]
    saved = [{k: x for k, x in cell.items() if k != "id"} for cell in cells]
    notebook = {"nbformat": 4, "nbformat_minor": 2, "metadata": {}, "cells": saved}
    write_files(tmp_path, {"scores.ipynb": json.dumps(notebook)})
    ledgerbook(tmp_path, "init", ".", "--adopt")
    ledgerbook(tmp_path, "run")
    me = author("scores.ipynb")
    assert me.sees() == ["1.000", "0.500", "0.000 to 1.000"]
    me.cells[2]["source"] = "later = accuracy_score(true, true)"
    me.run("random-0", "random-2")
    assert me.sees() == ["1.000 stale", "1.000 unreported", "1.000 to 1.000 unreported"]
