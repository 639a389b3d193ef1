"""What the extension draws, as another Markdown parser reads it."""

import hashlib
import json

import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from helpers import REPOSITORY, copy_project, toy_project
from ledgerbook.gate.products import Gate
from ledgerbook.lab.answers import answer
from ledgerbook.lab.completion import completions
from ledgerbook.lab.prose import with_values
from ledgerbook.lab.request import Request
from ledgerbook.lab.saving import as_saved, notice
from ledgerbook.lab.view import view_of
from ledgerbook.project.ledger import Bounds, Entry
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.runner.results import Results

AWKWARD = '<b>*a*</b> | "$1" and $2 [x](y) {{< value toy.kl >}}'
FILE = "notebooks/a.ipynb"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    steps = {"a": ({"grid": {"rate": [0.5, 2.0]}}, {"parameters": "rate: float = 1.0"})}
    root = toy_project(tmp_path_factory.mktemp("toy"), steps)
    bounds = Bounds(low=0.1, high=0.3, text="0.1 to 0.3", method="95% t")
    ledger = {
        "toy.kl": Entry(value=0.2, text="0.200", description="KL", step="toy.a", interval=bounds),
        "toy.name": Entry(value=AWKWARD, text=AWKWARD, description=AWKWARD, step="toy.a"),
    }
    return Results(open_run(Project(root)), {}, ledger, Gate(root))


def first_arm(results):
    return next(iter(results.run.project.steps.values()))


def drawn(text, results):
    text = with_values(text, view_of(results, [], [text]), first_arm(results))
    return BeautifulSoup(MarkdownIt().enable("table").render(text), "html.parser")


@pytest.mark.parametrize(
    ("text", "look", "words", "title"),
    [
        ("{{< value toy.kl >}}", "value", "0.200", "toy.kl\nKL\n95% t interval: 0.1 to 0.3"),
        ("A {{<value toy.kl interval>}}", "value", "0.1 to 0.3", "Run laptop"),
        ("| A |\n|-|\n| {{< value toy.name >}} |", "value", AWKWARD, AWKWARD),
        ("{{< parameter rate >}}", "value", "0.5", "parameter rate"),
        ("{{< status toy >}}", "value", "Not run", "status toy"),
        ("{{< value toy.lk >}}", "fault", "{{< value toy.lk >}}", "nearest valid name is 'toy.kl'"),
        ('[Low.]{.claim if="toy.kl < 0.1"}', "false", "Low.", "toy.kl is 0.200"),
        ('[Low.]{.claim if="high( toy.kl) < 0.25"}', "false", "Low.", "high(toy.kl) is 0.3"),
        ('[Low.] {.claim if="toy.kl < 1"}', "fault", "{.claim", "malformed"),
        ('[Low.]{.cliam if="toy.kl < 1"}', "fault", "{.cliam", "malformed"),
        ('[Low.]{.claim if="toy.kl < 1"', "fault", "{.claim", "malformed"),
        ('[At %rate%.]{.claim if="toy.kl < 1"}', "holds", "At 0.5.", "toy.kl < 1"),
        ('[Low.]{.claim if="toy.x < 1"}', "fault", "Low.", "has no key 'toy.x'"),
        ('::: {.when if="ran(toy)"}\n*Done*\n:::', "dropped", "Done", "Left out"),
        ('::: {.when if="ran(toy)"}\nOpen', "fault", "a ::: block is not closed", "cannot be"),
    ],
)
def test_each_kind_of_markup_has_its_look_and_its_hover(results, text, look, words, title):
    [element] = drawn(text, results).select(f".ledgerbook-{look}")
    assert element.text.strip().startswith(words)
    assert title in element["title"]


@pytest.mark.parametrize(
    "mistyped",
    [
        *(f"{{{{< value toy.kl {end}" for end in ("}}", ">}", ">", "}>}", ".1% }}")),
        *(f"{start} value toy.kl >}}}}" for start in ("{<", "{{", "{ {<", "<{{", "((<", "{{{<")),
        *("{{ parameter rate }}", "{{<value toy.kl", "[[< status toy >]]", "value toy.kl >}}"),
    ],
)
def test_a_mistyped_shortcode_is_marked_and_spoils_none_beside_it(results, mistyped):
    page = drawn(f"It is {mistyped}, or {{{{< value toy.kl >}}}} at most.", results)
    [fault] = page.select(".ledgerbook-fault")
    assert mistyped.startswith(fault.text)
    assert [x.text for x in page.select(".ledgerbook-value")] == ["0.200"]
    assert page.text.strip() == f"It is {mistyped}, or 0.200 at most."


def test_a_key_in_dropped_prose_is_no_fault_and_code_stays_as_it_is(results):
    text = (
        '[{{< value toy.x >}} [a]{.claim if="toy.y"}]{.when if="ran(toy)"} `{{< value toy.kl >}}`'
    )
    page = drawn(text, results)
    assert not page.select(".ledgerbook-fault, .ledgerbook-value")
    assert page.text.strip() == "{{< value toy.x >}} a {{< value toy.kl >}}"


@pytest.mark.parametrize(
    ("before", "typed", "first"),
    [
        ("It is {{< value ", 0, "toy.kl"),
        ("{{< value toy.k", 5, "toy.kl"),
        ('[a]{.claim if="toy.kl < 1 and low(to', 2, "toy.kl"),
        ("{{< parameter r", 1, "rate"),
        ("{{< value toy.kl >}} is to", 0, None),
        ('[a]{.claim if="toy.kl < ', 0, None),
    ],
)
def test_names_complete_only_where_one_belongs(results, before, typed, first):
    found = completions(before, results, first_arm(results))
    assert (found["typed"], next((x["label"] for x in found["options"]), None)) == (typed, first)


def test_a_run_without_results_says_so_and_other_files_are_left_alone(results, tmp_path):
    def shown(path):
        return answer("shown", Request(path=path, passages=[{"text": "{{< value toy.kl >}}"}]))

    assert "ledgerbook run" in shown(results.run.project.root / "report/a.md")["texts"][0]
    assert shown(tmp_path / "a.ipynb") is None


def test_a_notebook_that_cannot_be_saved_clean_says_so(tmp_path):
    path = toy_project(tmp_path, {"a": ({}, {})}) / FILE
    notebook = json.loads(path.read_text())
    notebook["cells"][0]["outputs"] = [nbformat.v4.new_output("stream")]
    (tmp_path / "runs").write_text("A file, where the copy with the outputs should go.")
    assert as_saved(notebook, path) == notebook
    assert "was saved with its outputs" in notice(path, False)
    (tmp_path / "runs").unlink()
    path.write_text("<<<<<<< HEAD")
    assert as_saved(notebook, path)["cells"][0]["outputs"] == []
    assert notice(path, False) is None

    path.write_text(json.dumps(notebook))
    (tmp_path / "params/suite.yml").write_text("studies: [")
    assert as_saved(notebook, path) == notebook
    assert "is saved with its outputs" in notice(path, True)


def test_saving_a_step_that_was_run_by_hand_writes_the_same_bytes(tmp_path):
    root = copy_project(tmp_path)
    for path in {step.path for step in Project(root).steps.values()}:
        notebook = nbformat.read(path, 4)
        notebook.metadata.language_info = {"name": "python", "version": "3.99"}
        for cell in notebook.cells:
            cell.metadata = {"editable": True, "tags": [], "scrolled": True} | cell.metadata
            if cell.cell_type == "code":
                cell.update(execution_count=1, outputs=[nbformat.v4.new_output("stream")])
        saved = nbformat.from_dict(as_saved(json.loads(json.dumps(notebook)), path))
        assert nbformat.v4.writes(saved) + "\n" == path.read_text(), path
    assert as_saved(notebook, path.with_name("scratch.ipynb")) == notebook


def test_the_built_extension_is_that_of_todays_sources():
    folder = REPOSITORY / "lib/lab-extension"
    listed = dict(
        x.split()[::-1] for x in (folder / "built/sources.sha256").read_text().splitlines()
    )
    paths = [folder / "package.json", *folder.glob("src/*"), *folder.glob("style/*")]
    found = {x.relative_to(folder).as_posix(): hashlib.sha256(x.read_bytes()) for x in paths}
    assert {name: x.hexdigest() for name, x in found.items()} == listed, "use `make lab-extension`"
