"""The intent study's evidence contract, kept by the smoke run and then broken on purpose."""

import csv
import io
import json
import shutil
import subprocess
from functools import reduce

import pytest
from sklearn.metrics import precision_recall_fscore_support

from helpers import COMMAND, copy_project, edit_cell, edit_text, executed, ledgerbook, values
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import folder_digests

from intents.bundle import Bundle
from intents.corpus import Texts
from intents.printing import comparison_markdown, fixture_markdown

MODELS = {
    "reference_baseline",
    "baseline",
    "reference_transformer",
    "frozen",
    "transformer",
    "blend",
}
EVALUATION = "notebooks/intents/04-evaluation.ipynb"
EVALUATE = "run", "intents.evaluation", "--run", "smoke"


def evidence(root):
    [folder] = (root / "runs/smoke/intents.evaluation/evidence").iterdir()
    return folder


def read(path):
    return json.loads(path.read_text())


def bundles(root):
    return {path.name: path for path in root.glob("runs/smoke/intents.*/bundles/*")}


@pytest.mark.slow
def test_changing_every_test_label_leaves_models_and_thresholds_the_same(smoke_report, tmp_path):
    root, first = copy_project(tmp_path), smoke_report[0]
    shift = "test.labels[:] = (test.labels + 1) % test.n_classes\ntrain, validation ="
    edit_cell(root / "notebooks/intents/01-data.ipynb", "load", "train, validation =", shift)
    ledgerbook(root, "run", "intents.transformer", "-p", "smoke", "--jobs", "1")

    before, after = (Texts.load(x / "runs/smoke/intents.data/test.parquet") for x in (first, root))
    assert (before.labels != after.labels).all()
    assert bundles(root).keys() == {*MODELS, "recommended"}
    for name, folder in bundles(root).items():
        assert folder_digests(folder / "members") == folder_digests(
            bundles(first)[name] / "members"
        )
        ours, theirs = (read(x / "provenance.json") for x in (folder, bundles(first)[name]))
        assert ours["data"].pop("test") != theirs["data"].pop("test")
        assert ours == theirs
    trained = values(root, "intents", "--run", "smoke")
    assert trained.items() <= values(first, "intents", "--run", "smoke").items()

    # The first run's models now name another test split.
    identity = read(root / "runs/smoke/intents.data/identity.json")["content"]
    with pytest.raises(InputError, match="other data than this run's: test is"):
        Bundle(bundles(first)["baseline"], identity)


def test_no_step_that_makes_a_model_reads_the_test_split(smoke_report):
    manifests = (smoke_report[0] / "runs/smoke").glob("intents.*/manifest.json")
    inputs = {path.parent.name: read(path)["trace"]["inputs"] for path in manifests}
    readers = [name for name, x in inputs.items() if "test.parquet" in x.get("intents.data", {})]
    assert set(readers) == {f"intents.{x}" for x in ("evaluation", "near", "suspects")}


@pytest.mark.slow
def test_an_edited_fixture_changes_the_id_and_a_rerun_does_not(smoke, cli):
    first, times = evidence(smoke).name, read(evidence(smoke) / "comparison.json")["models"]
    for gone in ("smoke/intents.evaluation", "_store/timings"):
        shutil.rmtree(smoke / "runs" / gone)
    assert executed(cli(smoke, *EVALUATE)) == ["intents.evaluation"]
    assert read(evidence(smoke) / "comparison.json")["models"]["blend"] != times["blend"]
    assert evidence(smoke).name == first

    edit_text(smoke / "notebooks/intents/unsupported.jsonl", "Keyboard noise.", "Noise.")
    output = cli(smoke, *EVALUATE)
    assert "the fixture file changed" in output
    assert executed(output) == ["intents.data", "intents.evaluation"]
    assert evidence(smoke).name != first
    assert values(smoke, "--run", "smoke")["intents.test.bundles_scored"]["value"] == len(MODELS)


def test_the_evidence_files_agree_with_the_ledger_and_scikit_learn(smoke_report):
    root, folder = smoke_report[0], evidence(smoke_report[0])
    ledger, comparison = values(root, "--run", "smoke"), read(folder / "comparison.json")
    identity = read(root / "runs/smoke/intents.data/identity.json")["content"]
    files = list(folder.rglob("*.json"))
    assert len(files) == 2 + 2 * len(MODELS)
    for record in map(read, files):
        assert record["run_id"] == folder.name == ledger["intents.evaluation.id"]["value"]
        assert (record["data"], record["schema_version"], record["metric_version"]) == (
            identity,
            1,
            1,
        )
        assert "torch" in record["dependencies"]
    assert (folder / "comparison.md").read_text() == comparison_markdown(comparison)
    assert comparison["verdicts"][0]["verdict"] == ledger["intents.verdict"]["value"]
    curated = read(folder / "unsupported_fixture.json")
    assert comparison["unsupported_fixture"].items() <= curated.items()
    assert "accuracy" not in json.dumps(curated)

    for name, model in comparison["models"].items():
        stated = {
            "test.accuracy": model["metrics"]["accuracy"],
            "test.macro_f1": model["metrics"]["macro_f1"],
            "test.ece": model["calibration"]["calibrated"]["ece"],
            "test.ece_raw": model["calibration"]["raw"]["ece"],
            "test.direction_raw": model["calibration"]["raw"]["direction"],
            "test.coverage": model["coverage"],
            "test.oos_auroc": model["out_of_scope"]["auroc"],
            "threshold": model["threshold"],
            "latency.p95": model["latency"]["p95_ms"],
            "fixture.abstention": curated["models"][name]["abstention_rate"],
        }
        assert stated == pytest.approx({k: ledger[f"intents.{name}.{k}"]["value"] for k in stated})
        assert read(folder / name / "training.json")["validation"]["coverage"] >= 0.7
        file = ledger[f"intents.{name}.test.macro_f1"]["predictions"]["file"]
        rows = Predictions.load(folder.parent.parent / file)
        expected = precision_recall_fscore_support(rows.labels, rows.predicted, zero_division=0)
        classes = read(folder / name / "metrics.json")["classes"].values()
        for key, column in zip(["precision", "recall", "f1", "support"], expected, strict=True):
            assert [each[key] for each in classes] == pytest.approx(column)
    assert len(read(folder / "transformer/training.json")["training"]["history"]) == 3
    scores = {name: ledger[f"intents.{name}.validation.loss"]["value"] for name in MODELS}
    assert scores[ledger["intents.chosen"]["value"]] == min(scores.values())
    assert ledger["intents.recommended"]["value"] == ledger["intents.chosen"]["value"]


@pytest.mark.parametrize(
    ("file", "path", "message"),
    [
        ("comparison", "models.blend.latency.caveat", "a latency percentile without its caveat"),
        ("comparison", "unsupported_fixture.models.frozen.test_abstention_rate", "of the test"),
        ("comparison", "models.blend.calibration.raw.binning.bins", "different bins"),
        ("unsupported_fixture", "models.baseline.test_abstention_rate", "of the test split"),
        ("unsupported_fixture", "caveat", "without their caveat"),
    ],
)
def test_evidence_is_not_printed_without_its_companions(smoke_report, file, path, message):
    record, (*parents, last) = read(evidence(smoke_report[0]) / f"{file}.json"), path.split(".")
    del reduce(dict.get, parents, record)[last]
    with pytest.raises(LedgerbookError, match=message):
        (comparison_markdown if file == "comparison" else fixture_markdown)(record)


def test_the_report_is_not_rendered_without_its_companions(smoke, cli):
    caveat = "{{< value intents.latency.caveat >}}"
    for cell in ("latency-text", "percentiles"):
        edit_cell(smoke / EVALUATION, cell, caveat, "")
    edit_cell(smoke / EVALUATION, "curated-text", "of them, where", "of them.\n\nAnd")
    output = cli(smoke, "render", "--run", "smoke", status=1)
    assert "(latency-text): intents.baseline.latency.p50 may not be quoted without" in output
    assert "(percentiles): this cell records intents.blend.latency.p95" in output
    assert "Add {{< value intents.chosen.test.abstention >}} to the same paragraph" in output
    listed = cli(smoke, "values", "intents.blend.latency.p50", "--run", "smoke")
    assert "promise no service level" in listed


def test_predict_gives_the_evaluations_answers_and_keeps_blank_rows(smoke_report):
    root = smoke_report[0]
    test = Texts.load(root / "runs/smoke/intents.data/test.parquet")
    ledger = values(root, "--run", "smoke")
    file = ledger["intents.transformer.test.accuracy"]["predictions"]["file"]
    scored = Predictions.load(root / "runs/smoke/intents.evaluation" / file)
    command = [*COMMAND, "predict", "intents", "-", "--run", "smoke", "--model", "transformer"]
    given = "\n".join(["", *test.texts, "  "]) + "\n"
    done = subprocess.run(
        command, cwd=root, input=given, text=True, capture_output=True, check=True
    )
    assert done.stderr.startswith("Warning: This model was trained on generated data")

    first, *rows, last = csv.DictReader(io.StringIO(done.stdout))
    assert [list(row.values()) for row in (first, last)] == [
        [blank, "", "", "false"] for blank in ("", "  ")
    ]
    assert [row["text"] for row in rows] == test.texts
    assert [row["intent"] for row in rows] == [test.label_names[i] for i in scored.predicted]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(scored.confidence, abs=1e-4)
    accepted = scored.confidence >= ledger["intents.transformer.threshold"]["value"]
    assert [row["accepted"] == "true" for row in rows] == accepted.tolist()


def test_predict_refuses_what_it_cannot_trust(smoke, cli):
    (smoke / "in.txt").write_text("hello\n")

    def refusal(*arguments):
        output = cli(smoke, "predict", *arguments, status=2)
        assert "text,intent" not in output
        return output

    assert "no study 'topic' that can predict" in refusal("topic", "in.txt")
    assert "Use `ledgerbook run intents.transformer` first" in refusal("intents", "in.txt")
    assert "Cannot read out.txt" in refusal("intents", "out.txt", "--run", "smoke")
    assert "name is 'blend'" in refusal("intents", "in.txt", "--run", "smoke", "--model", "blnd")

    chosen = bundles(smoke)[values(smoke, "--run", "smoke")["intents.chosen"]["value"]]
    edit_text(chosen / "provenance.json", '"min_coverage": 0.7', '"min_coverage": 0.6')
    assert "provenance.json does not match its" in refusal("intents", "in.txt", "--run", "smoke")
