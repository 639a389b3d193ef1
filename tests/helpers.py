"""Projects to test on, and ways to drive them as a user would."""

import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import chdir, contextmanager
from pathlib import Path

import nbformat
import psutil
import yaml
from typer.testing import CliRunner

from ledgerbook.cli import app
from ledgerbook.project.helpers import importing_as
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.step import Step

from hms.cohort import load_cohort
from hms.design import design_of
from hms.stores import Recordings

REPOSITORY = Path(__file__).parent.parent
# Words that have no place in a project on the user's own data.
PUBLISHED = re.compile(r"reuters|newswire|bank|clinc|\beeg\b|\bhms\b|patient|spectrogram", re.I)
COMMAND = [sys.executable, "-m", "ledgerbook"]


def copy_project(target):
    for name in ("notebooks", "params", "report"):
        ignored = shutil.ignore_patterns("_output", ".ipynb_checkpoints", "__pycache__")
        shutil.copytree(REPOSITORY / name, target / name, ignore=ignored)
    shutil.copy(REPOSITORY / "_quarto.yml", target)
    return target


def check_out(commit, folder):
    command = ["git", "archive", commit]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True)
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    compileall.compile_dir(folder / "lib", quiet=1)
    return folder


def scratch_step(root, name, profile="smoke"):
    """A step of a new copy of the project, as a notebook that is run by hand gets it."""
    project = Project(copy_project(root))
    return Step(open_run(project, profile), project.steps[name])


def call(command, root, status=0, **variables):
    """Run a command in the project, check its exit status, and return all that it printed."""
    done = subprocess.run(
        command,
        cwd=root,
        env=os.environ | variables,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1500,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def ledgerbook(root, *arguments, status=0, **variables):
    output = call([*COMMAND, *arguments], root, status, **variables)
    assert "Traceback" not in output, output
    return output


def values(root, *arguments, **variables):
    """The ledger. Only other variables are worth a process of its own."""
    command = ["values", "--json", *arguments]
    if variables:
        return json.loads(ledgerbook(root, *command, **variables))
    with chdir(root):
        return json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)


def executed(output):
    """The steps that a `run` executed."""
    return [line.split()[1].rstrip(":") for line in output.splitlines() if line.startswith("[")]


def stored_fits(root):
    """When each stored fit was written, by its key."""
    entries = (root / "runs/_store").glob("fits/*/entry.json")
    return {path.parent.name: path.stat().st_mtime_ns for path in entries}


def edit_cell(path, cell_id, old, new):
    notebook = nbformat.read(path, 4)
    [cell] = [cell for cell in notebook.cells if cell.id == cell_id]
    assert old in cell.source
    cell.source = cell.source.replace(old, new, 1)
    nbformat.write(notebook, path)


def edit_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def toy_project(root, steps, data=None):
    """A study "toy" of quick steps: by name, its entry in the suite and its cells by id.

    A cell whose id starts with "md" is Markdown.
    """
    copy_project(root)
    shutil.rmtree(root / "notebooks")
    (root / "notebooks").mkdir()
    for name, (_, sources) in steps.items():
        sources = {
            "imports": "from ledgerbook.parameters import *\nfrom ledgerbook.step import start",
            "parameters": "",
            "start": f'step = start("toy.{name}")',
            **sources,
        }
        make = {True: nbformat.v4.new_markdown_cell, False: nbformat.v4.new_code_cell}
        cells = [make[key.startswith("md")](text, id=key) for key, text in sources.items()]
        cells[1].metadata.tags = ["parameters"]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), root / f"notebooks/{name}.ipynb")
    entries = {name: {"notebook": f"{name}.ipynb", **entry} for name, (entry, _) in steps.items()}
    suite = {
        "studies": {"toy": {"title": "Toy", "steps": entries}},
        "data": data or {},
        "report": {"abstract": "abstract.md", "before": [], "after": ["ledger.md"]},
    }
    (root / "params/suite.yml").write_text(yaml.safe_dump(suite, sort_keys=False))
    for profile, policy in {"smoke": "generated", "laptop": "auto", "full": "real"}.items():
        (root / f"params/{profile}.yml").write_text(f"data: {policy}\n")
    (root / "report/abstract.md").write_text("A toy study.\n")
    (root / "params/quoted.yml").write_text("")
    return root


def recording_project(root, steps):
    """A toy project whose steps have a parameter `k`, and record the `n` that their code sets."""
    start = "import os, sys\nfrom pathlib import Path\nDATA = Path('../data')"
    record = "step.record('toy.{}', int(n), 'A number')".format
    cells = {
        name: {"parameters": "k: int = 1", "common": start, "work": code, "record": record(name)}
        for name, code in steps.items()
    }
    return toy_project(root, {name: ({}, each) for name, each in cells.items()})


def numbers(root):
    """A toy project's values, by their keys without the study."""
    return {key.removeprefix("toy."): entry["value"] for key, entry in values(root).items()}


def write_files(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(content))


def manual_section(title):
    page = (REPOSITORY / "docs/extending.md").read_text()
    return page.partition(f"\n## {title}\n")[2].partition("\n\n## ")[0]


def follow_the_manual(root, title):
    """Add the notebook and the suite's entry that stand in that section of the manual."""
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", manual_section(title))
    make = {"markdown": nbformat.v4.new_markdown_cell, "python": nbformat.v4.new_code_cell}
    cells = [
        make[kind](text, id=f"cell-{n}") for n, (kind, text) in enumerate(blocks) if kind in make
    ]
    cells[2].metadata.tags = ["parameters"]
    [(name, study)] = yaml.safe_load(dict(blocks)["yaml"])["studies"].items()
    [step] = study["steps"].values()
    (path := root / "notebooks" / step["notebook"]).parent.mkdir(exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    suite = yaml.safe_load((root / "params/suite.yml").read_text())
    suite["studies"].setdefault(name, study)["steps"] |= study["steps"]
    (root / "params/suite.yml").write_text(yaml.safe_dump(suite, sort_keys=False))


def has_chinese_font():
    return bool(shutil.which("fc-list") and call(["fc-list", ":lang=zh"], REPOSITORY))


def search_path(folder):
    """A PYTHONPATH that begins with the folder."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def without(tmp_path, *modules):
    """Variables under which a command, and its kernels, find none of these modules."""
    (folder := tmp_path / "hidden").mkdir(exist_ok=True)
    hide = f"""from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *x, **y: None if name in {modules!r} else find(name, *x, **y)
"""
    startup = (REPOSITORY / "tests/startup/sitecustomize.py").read_text()
    (folder / "sitecustomize.py").write_text(startup + hide)
    return {"PYTHONPATH": search_path(folder)}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def started(root, *arguments):
    """The command, running in the background."""
    process = psutil.Popen(
        [*COMMAND, *arguments],
        cwd=root,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            process.kill()
        process.wait()
        process.stdout.close()


def protocol_arm(**changes):
    """The design that the arm notebook's defaults give."""
    given = Project(REPOSITORY).steps["hms.multimodal"].defaults() | changes
    both = {"spectrogram": given["image_branch"], "eeg": given["eeg_branch"]}
    branches = {kind: x for kind, x in both.items() if given["modality"] in (kind, "multimodal")}
    with importing_as(REPOSITORY, "notebooks/hms/02-arm.ipynb"):
        return design_of(given, branches, given["head"], given["recipe"])


def tiny_arm(**changes):
    small = {"region_rows": 16, "image_columns": 32, "eeg_widths": (8, 8), "epochs": 3}
    return protocol_arm(**{"backbone": "test_resnet"} | small | changes)


def windows_in(step, folder, min_votes=8):
    """The usable windows of a folder of recordings, as it is now."""
    return load_cohort(step, Recordings(uuid.uuid4().hex, True, lambda: folder), min_votes).windows


def strong_design(**changes):
    """The EEG arm of the profile `hms-strong`. Its modules must be importable."""
    run = open_run(Project(REPOSITORY), "hms-strong")
    given = run.parameters(run.project.steps["hms.eeg"]) | changes
    return design_of(given, {"eeg": given["eeg_branch"]}, given["head"], given["recipe"])


@contextmanager
def cluster(folder):
    """The address of a Dask scheduler on loopback, and its two workers, which stay dead."""
    file, dask = folder / "scheduler.json", [sys.executable, "-m", "dask"]
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    options += ["--scheduler-file", file]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [psutil.Popen([*dask, *command, *options], **quiet) for command in commands]
    try:
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            if process.poll() is None:
                process.kill()
            process.wait()


@contextmanager
def chromium():
    import pytest  # The benchmarks use these helpers without it.
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    path = os.environ.get("CHROMIUM") or next(found, None)
    if not path:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield (browser := playwright.chromium.launch(executable_path=path))
        browser.close()


def git(root, *arguments):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return call(["git", *author, "-c", "commit.gpgsign=false", *arguments], root)


def commit_all(root):
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message", "Save")


def with_only_the_snapshot(root, target):
    """A copy of the project as a co-author gets it."""
    left_out = shutil.ignore_patterns("runs", "_output", "data", ".git")
    return shutil.copytree(root, target, ignore=left_out)
