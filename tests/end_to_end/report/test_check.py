"""Each fault that `check` is there for, made in a copy of a finished run."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfWriter

from helpers import REPOSITORY, edit_cell, edit_text, ledgerbook, toy_project
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import folder_digests
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.report.prose.conditions import holds, keys_in
from ledgerbook.report.prose.typed import typed_results
from ledgerbook.report.stitch import compose
from ledgerbook.runner.results import read_results

SCORE = """from ledgerbook.evaluation.intervals import Interval
from ledgerbook.evaluation.predictions import Predictions
rows = Predictions("test", "abcde", [0, 0, 0, 1, 1], [[0.9, 0.1]] * 4 + [[0.2, 0.8]], "xy")
step.score("toy.accuracy", rows, "accuracy", "the toy", interval=Interval(0.6, 0.9, "95% made-up"))
step.score("toy.both.accuracy", [rows, rows], "accuracy", "two toys", minus=rows)
step.record("toy.n_rows", 8982, "Rows")"""
TABLE = """#| label: tbl-toy
#| tbl-cap: A caption.
import pandas as pd
from ledgerbook.tables import table
table(pd.DataFrame({"Name": ["=1+1"], "Share": [1 / 3], "Range": [(0.25, 0.5)]}))"""
PROSE = "It is {{< value toy.accuracy >}} (@tbl-toy) [@guo2017]. END"
STEPS = {"a": ({}, {"md": f"## A {{#sec-a}}\n\n{PROSE}", "score": SCORE, "table": TABLE})}
STEPS["b"] = {}, {"md": "## B {#sec-b}", "size": 'step.record("toy.size", 2, "Size")'}
OUTPUT = "report/_output/laptop"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), STEPS)
    figure = "{value: 0.93, description: Theirs, source: guo2017}"
    (root / "params/quoted.yml").write_text(f"toy.published: {figure}\n")
    ledgerbook(root, "report")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def results(root, name="laptop"):
    return read_results(open_run(Project(root), name=name))


def test_a_step_exports_a_file_and_its_answers_alone_are_checked(tmp_path):
    code = """import numpy as np
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
p = np.random.default_rng(0).dirichlet([0.01] * 300, 1000)
labels = np.where(np.arange(1000) % 3, p.argmax(1), 0)
rows = Predictions("test", range(1000), labels, p, list(map(str, range(300))))
interval = bootstrap_interval("macro_f1", rows, n_resamples=50, seed=0)
step.score("toy.macro_f1", rows, "macro_f1", "the toy", interval=interval)
step.score("toy.ece", rows, "ece", "the toy", bins=15, closed="left")
step.output("list.csv").write_text("mine");"""
    root = toy_project(tmp_path, {"a": ({"exports": ["list.csv"]}, {"md": "## A", "code": code})})
    assert "Check passed" in ledgerbook(root, "report")
    assert (root / OUTPUT / "list.csv").read_text() == "mine"
    [stored] = root.glob("runs/laptop/toy.a/predictions/*.parquet")
    assert stored.stat().st_size < 50_000


def forge(root, step, change):
    """Change a step's entries, and mend its checksums as a careful cheat would."""
    folder = root / "runs/laptop" / step
    stored, manifest = (
        json.loads((folder / x).read_text()) for x in ("values.json", "manifest.json")
    )
    change(stored["entries"])
    (folder / "values.json").write_text(json.dumps(stored))
    manifest["files"] = {k: x for k, x in folder_digests(folder).items() if k in manifest["files"]}
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_sound_run_passes_and_is_counted(finished, cli):
    output = cli(finished, "check")
    assert "2 scores equal their recomputation" in output
    assert "2 other values are traced to their step, and 1 to a publication" in output


@pytest.mark.parametrize(
    ("cell", "old", "new", "message"),
    [
        ("md", "END", "It is 0.80.", "0.80 is typed. Quote {{< value toy.accuracy >}}"),
        ("md", "END", "It is 80%.", "80% is typed. Quote {{< value toy.accuracy >}}"),
        ("md", "END", "Of 8,982 rows.", "8,982 is typed. Quote {{< value toy.n_rows >}}"),
        ("md", "END", '[0.37]{.when if="toy.size > 9"}', "0.37 is typed. Record it"),
        (
            "table",
            "A caption.",
            "From 0.60.",
            "0.60 is typed. Quote {{< value toy.accuracy interval",
        ),
        ("md", "END", '[It is high]{.claim if="toy.accuracy > 0.9"}', "“It is high” is false"),
        ("md", "END", '[So it is]{.claim if="1 < 2"}', "rests on no value"),
        ("md", "END", """[x]{.claim if="__import__('os')"}""", "a condition cannot hold"),
        ("md", "END", "\n\nTheirs is {{< value toy.published >}}.", "Cite [@guo2017] beside it"),
    ],
)
def test_a_fault_in_the_text_is_named_with_its_cell(root, cli, cell, old, new, message):
    edit_cell(root / "notebooks/a.ipynb", cell, old, new)
    [line] = [x for x in cli(root, "check", status=1).splitlines() if message in x]
    assert "notebooks/a.ipynb, cell" in line
    assert f"({cell})" in line


def test_the_abstract_is_checked_too(root, cli):
    edit_text(root / "report/abstract.md", "study.", f"study in {root}/runs, at 0.800.")
    output = cli(root, "check", status=1)
    assert "report/abstract.md: 0.800 is typed" in output
    assert "report/abstract.md: it shows the local path" in output


@pytest.mark.parametrize(
    "text",
    [
        "In 1987 and 2024, on BANKING77, CLINC150 and Reuters-21578, Distribution 1.0.",
        "With Python 3.12 and Keras 3.16.0 under CC BY 4.0 [@guo2017, p. 1321].",
        "Its 95% interval, in 12 folds, at [0.5]{.literal}; see <https://doi.org/10.1000/182>.",
    ],
)
def test_what_is_no_result_may_be_typed(finished, text):
    assert list(typed_results(text, results(finished).ledger, "toy.a")) == []


@pytest.mark.parametrize(
    ("key", "changes", "message"),
    [
        ("toy.accuracy", {"value": 0.8004}, "is 0.8004, and its stored predictions give 0.8"),
        ("toy.both.accuracy", {"minus": None}, "is 0.0, and its stored predictions give 0.8"),
        ("toy.accuracy", {"n": 500}, "has n = 500, and its stored predictions have 5"),
        ("toy.accuracy", {"metric": None}, "is named as a model's score, and has no predictions"),
        ("toy.n_rows", {"value": float("inf")}, "is not finite"),
        ("toy.n_rows", {"value": 9000}, "is printed as 8,982, and is 9000"),
        ("toy.n_rows", {"value": 9000, "text": "9,000"}, "is not what any cell of its step"),
    ],
)
def test_a_forged_entry_is_found(root, cli, key, changes, message):
    forge(root, "toy.a", lambda entries: entries[key].update(changes))
    assert f"a.ipynb, cell 5 (score): {key} {message}" in cli(root, "check", status=1)


@pytest.mark.parametrize("mends_checksums", [False, True])
def test_changed_predictions_are_found(root, cli, mends_checksums):
    [path] = root.glob("runs/laptop/toy.a/predictions/*")
    replace(Predictions.load(path), labels=np.zeros(5, int)).save(path)
    if mends_checksums:
        forge(root, "toy.a", len)
    message = "cell 5 (score): the predictions of toy.accuracy do not match their hash"
    assert message in cli(root, "check", status=1)


def test_a_key_of_two_steps_is_found(root, cli):
    forge(root, "toy.b", lambda entries: entries.update({"toy.n_rows": entries["toy.size"]}))
    assert "recorded twice, here and in notebooks/a.ipynb, cell 5" in cli(root, "check", status=1)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("report.html", ">0.800</a>", ">0.900</a>", "(it is quoted in notebooks/a.ipynb, cell 4"),
        ("report.html", 'id="tbl-toy"', 'id="gone"', "the link to #tbl-toy leads nowhere"),
        ("report.html", 'id="ref-guo2017"', 'id="gone"', "guo2017 has no entry in the references"),
        ("ledger.csv", "8982", "9000", "ledger.csv is missing or differs"),
    ],
)
def test_a_changed_file_is_found(root, cli, file, old, new, message):
    edit_text(root / OUTPUT / file, old, new)
    assert message in cli(root, "check", status=1)


def test_a_pdf_that_lost_its_references_is_found(root, cli):
    edit_text(root / "report/ledger.md", "{{< ledger", "{{< pagebreak >}}\n\n{{< ledger")
    cli(root, "render")
    pdf = PdfWriter(clone_from=root / OUTPUT / "report.pdf")
    pdf.remove_page(len(pdf.pages) - 1)
    pdf.write(root / OUTPUT / "report.pdf")
    assert "leads nowhere" in cli(root, "check", status=1)


def test_a_false_claim_is_marked_in_a_draft_and_fails_only_on_real_data(root, cli):
    edit_cell(root / "notebooks/a.ipynb", "md", "END", '[It is high]{.claim if="toy.size > 9"}')
    assert "This is a draft" in cli(root, "render", "--to", "html")
    assert "(not true of these results)" in (root / OUTPUT / "report.html").read_text()
    generated = results(root)
    generated.ledger["toy.size"].status = ["generated"]
    document = compose(generated)
    assert (document.faults, "{.false-claim}" in "".join(part.text for part in document.parts)) == (
        [],
        True,
    )


def test_a_false_claim_about_an_untrained_stand_in_is_marked_and_no_fault(root):
    edit_cell(root / "notebooks/a.ipynb", "md", "END", '[It is high]{.claim if="toy.size > 9"}')
    for step, is_fault in {"toy.a": True, "toy.b": False}.items():
        found = results(root)
        found.steps[step] = replace(found.steps[step], untrained=True)
        document = compose(found)
        assert bool(document.faults) == is_fault
        assert "{.false-claim}" in "".join(part.text for part in document.parts)


def test_the_ledger_and_the_tables_are_exported(finished):
    folder = finished / OUTPUT
    table = 'Name,Share,"Range, low","Range, high"\n\'=1+1,0.3333333333333333,0.25,0.5\n'
    assert (folder / "tables/tbl-toy.csv").read_text() == table
    row = "toy.accuracy,0.8,0.800,0.6,0.9,95% made-up,Accuracy of the toy,test,5,,toy.a,,recomputed"
    assert row in (folder / "ledger.csv").read_text().splitlines()
    assert r"\ledger@define{toy.n_rows}{}{{}{8{,}982}" in (folder / "ledger.tex").read_text()


def test_every_claim_of_the_studies_can_be_true_and_can_be_false(smoke_report):
    found = results(smoke_report[0], "smoke")
    claims = compose(found).claims
    assert len(claims) > 20
    random = np.random.default_rng(0)

    def drawn(entry):
        """A count is small, so that sums can be equal, and a score is of any size."""
        is_count = isinstance(entry.value, int)
        value = int(random.integers(4) ** 3) if is_count else random.uniform(-1, 1.1) ** 3
        ends = {"low": value - 0.01, "high": value + 0.01}
        interval = entry.interval and entry.interval.model_copy(update=ends)
        return entry.model_copy(update={"value": value, "interval": interval})

    for claim in claims:
        outcomes = set()
        for _ in range(300):
            found.ledger.update({x: drawn(found.ledger[x]) for x in keys_in(claim.condition)})
            outcomes.add(holds(claim.condition, found))
        assert outcomes == {True, False}, claim.condition


def test_the_studies_have_few_conditions():
    files = [*REPOSITORY.glob("notebooks/*/*.ipynb"), *REPOSITORY.glob("report/*.md")]
    assert sum(len(re.findall(r"\{\.when|#\| when:", x.read_text())) for x in files) <= 40
