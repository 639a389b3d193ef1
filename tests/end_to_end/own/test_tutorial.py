"""docs/tutorial.md, followed with a wheel that is installed beside this environment's libraries."""

import os
import re
import shutil
import sys

import nbformat
import pytest

from helpers import REPOSITORY, call, edit_cell, edit_text, executed, search_path, values
from reading import Report

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()
COMMANDS = re.findall(r"(?ms)^```sh\n(.*?)^```", PAGE.replace("USER/", "me/"))


def save_files(root):
    for name, text in re.findall(r"(?ms)^Save as `(\S+)`:\n\n((?:```\w+\n.*?^```\n\n)+)", PAGE):
        blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text)
        (root / name).parent.mkdir(exist_ok=True)
        if not name.endswith(".ipynb"):
            (root / name).write_text(blocks[0][1])
            continue
        make = {"markdown": nbformat.v4.new_markdown_cell, "python": nbformat.v4.new_code_cell}
        cells = [make[kind](text, id=f"cell-{n}") for n, (kind, text) in enumerate(blocks)]
        for cell in cells:
            cell.metadata.tags = re.findall(r"# Tag this cell: (\w+)", cell.source)
        nbformat.write(nbformat.v4.new_notebook(cells=cells), root / name)


def test_the_table_and_figure_over_seeds_take_at_most_ten_lines_that_name_the_library():
    section = PAGE.partition("## Compare methods over seeds")[2].partition("\n## List")[0]
    code = "".join(re.findall(r"(?ms)^```python\n(.*?)^```", section))
    assert "plot_comparison(" in code
    assert sum("ledgerbook" in line for line in code.splitlines()) <= 10


@pytest.mark.slow
def test_the_tutorial_gives_a_checked_paper_here_and_from_two_kaggle_runs(tmp_path):
    site = tmp_path / "site-packages"
    pip = [sys.executable, "-m", "pip"]
    call([*pip, "wheel", "-q", "--no-deps", REPOSITORY], tmp_path)
    call([*pip, "install", "-q", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], tmp_path)
    wheel = {"PYTHONPATH": search_path(site), "PATH": f"{site}/bin:{os.environ['PATH']}"}
    assert str(site) in call(
        [sys.executable, "-c", "import ledgerbook as x; print(x)"], "/", **wheel
    )

    def shell(script, folder):
        return call(["bash", "-ec", script], folder, **wheel)

    begin, report, push, merge = COMMANDS
    assert "Check passed" in shell(begin, tmp_path)
    save_files(root := tmp_path / "paper")
    edit_text(root / "_quarto.yml", "The title of your paper", "Digits and diabetes")
    edit_text(root / "_quarto.yml", "Your name", "The ledgerbook project")
    edit_text(root / "_quarto.yml", "Your institution", "None")
    said = shell(report, root)
    assert "Warning" not in said
    assert "19 intervals were recomputed too, and 0 could not be" in said
    assert "26 table cells are scores that were recomputed, and 0 could not be" in said
    assert Report(root).shows("test_efficientnet at a rate of 0.01") == (True, True)
    assert Report(root).shows("the single tree is worse than the best") == (True, True)
    whole = values(root)
    assert whole["digits.network_test_resnet_0_01.accuracy"]["value"] > 0.5

    def folds(project):
        return {x: x.stat().st_mtime_ns for x in project.glob("runs/_store/folds/*/entry.json")}

    trained = folds(root)
    edit_cell(root / "notebooks/digits/comparison.ipynb", "cell-3", '"point"', '"bar"')
    assert executed(shell("ledgerbook report", root)) == ["digits.comparison"]
    assert (len(trained), folds(root)) == (20, trained)

    other = shutil.copytree(root, tmp_path / "other", ignore=shutil.ignore_patterns("runs"))
    shell(push, other)
    for name in ("digits-a", "digits-b"):
        command = [sys.executable, "-m", "papermill", f"runs/_kaggle/{name}/launcher.ipynb"]
        command.append(tmp_path / "log.ipynb")
        for key, place in {"inputs": "input", "outputs": "other/outputs", "scratch": ""}.items():
            command += ["-p", key, tmp_path / place]
        call(command, other)
        assert (other / f"outputs/{name}.verdict.txt").read_text() == "FINISHED.\n"
    said = shell(merge, other)
    assert said.count("5 of 5 folds (5 reused)") == 4
    merged = values(other, "--run", "full")
    assert {k: (x["value"], x["interval"], x["status"]) for k, x in merged.items()} == {
        k: (x["value"], x["interval"], x["status"]) for k, x in whole.items()
    }
