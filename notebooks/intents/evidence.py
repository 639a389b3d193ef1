"""The evaluation as files for programs to read, in a folder named after its inputs."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib import metadata
from typing import TYPE_CHECKING, Any

from ledgerbook.evaluation.abstention import detection, risk_coverage
from ledgerbook.evaluation.calibration import reliability
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import DATA_FORMAT, json_digest, write_atomically

from intents.bundle import Answers, Bundle
from intents.printing import comparison_markdown, fixture_markdown
from intents.protocol import Protocol
from intents.scoring import Scored

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Evaluation", "write_evidence"]

# Raise this when the definition of any figure changes, so that old and new get different ids.
METRIC_VERSION = 1
_DEPENDENCIES = ("ledgerbook", "numpy", "scipy", "scikit-learn", "torch", "transformers")
_FIXTURE_CAVEAT = (
    "These requests check behaviour, and show no general power of detection. They have no right "
    "intent, so no score of correctness is reported for them"
)
_SOURCE = {
    "figures_from": "the reloaded bundle",
    "threshold_from": "validation; evaluation never reselects it",
}


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """All that was measured. Each mapping but `identity` and `fixture` is by model.

    `in_scope` and `out_of_scope` answer the test texts and `strangers`, both made `plain`.
    They are empty where there are no strangers, as `curated` is where there is no fixture.
    `directions` has the words for the calibration error, by model and "raw" or "calibrated". By
    default they follow its sign.
    """

    identity: Mapping[str, str]
    protocol: Protocol
    bundles: Mapping[str, Bundle]
    chosen: str
    scored: Scored
    strangers: Sequence[str]
    in_scope: Mapping[str, Answers]
    out_of_scope: Mapping[str, Answers]
    fixture: Mapping[str, Any] | None
    curated: Mapping[str, Answers]
    latency: Mapping[str, Mapping[str, Any]]
    verdicts: Sequence[Mapping[str, Any]]
    directions: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """Return a digest of the inputs. Nothing that was measured goes into it."""
        inputs = {
            "bundles": {name: bundle._digest for name, bundle in self.bundles.items()},
            "thresholds": {name: bundle.threshold for name, bundle in self.bundles.items()},
            "data": dict(self.identity),
            "versions": [DATA_FORMAT, METRIC_VERSION],
            "protocol": asdict(self.protocol),
            "fixture": self.fixture and self.fixture["sha256"],
            "out_of_scope": list(self.strangers),
        }
        return json_digest(inputs)[:16]


def scores(predictions: Predictions) -> dict[str, Any]:
    return {name: compute(name, predictions) for name in ("accuracy", "macro_f1", "weighted_f1")}


def _by_class(predictions: Predictions) -> dict[str, Any]:
    counts = predictions.counts
    columns = {"precision": counts.precision(), "recall": counts.recall(), "f1": counts.f1()}
    return {
        name: {key: column[row].item() for key, column in columns.items()}
        | {"support": int(counts.support[row])}
        for row, name in enumerate(predictions.label_names)
    }


def _selective(predictions: Predictions, bundle: Bundle) -> dict[str, Any]:
    at: dict[str, Any] = {"threshold": bundle.threshold}
    coverage = compute("coverage", predictions, **at)
    accepted = predictions.confidence >= bundle.threshold
    return at | {
        "min_coverage": bundle.min_coverage,
        "coverage": coverage,
        "meets_min_coverage": coverage >= bundle.min_coverage,
        "selective_risk": compute("selective_risk", predictions, **at) if coverage else None,
        "accepted_accuracy": predictions.right[accepted].mean().item() if coverage else None,
        "aurc": compute("aurc", predictions),
        "risk_coverage_curve": risk_coverage(predictions).to_dict("list"),
    }


def calibration(
    predictions: Predictions, bins: int, direction: str | None = None
) -> dict[str, Any]:
    gap = compute("mean_confidence", predictions) - compute("accuracy", predictions)
    by_sign = "overconfident" if gap > 0 else "underconfident" if gap < 0 else "neither"
    frame = reliability(predictions, bins, "left")
    return {
        "ece": compute("ece", predictions, bins=bins, closed="left"),
        "binning": {"bins": bins, "closed": "left, and the last bin at 1 as well"},
        "confidence_minus_accuracy": gap,
        "direction": direction or by_sign,
        "mean_confidence": compute("mean_confidence", predictions),
        "max_confidence": float(predictions.confidence.max()),
        "occupied_bins": int((frame["share"] > 0).sum()),
        "bins": frame.astype(object).where(frame.notna(), None).to_dict("records"),
    }


def _training(bundle: Bundle) -> dict[str, Any]:
    validation = bundle.fit.predictions(bundle.temperature)
    return {
        "training": bundle.fit.about,
        "temperature": bundle.temperature,
        "validation": scores(validation) | _selective(validation, bundle),
    }


def _curated(evaluation: Evaluation) -> dict[str, Any] | None:
    if not evaluation.fixture:
        return None
    models = {}
    for name, answers in evaluation.curated.items():
        bundle = evaluation.bundles[name]
        test = evaluation.scored.calibrated[name]
        rows = [
            {
                "id": row["id"],
                "intent": None if answers.blank[at] else bundle.label_names[answers.predicted[at]],
                "confidence": None if answers.blank[at] else float(answers.confidence[at]),
                "accepted": bool(answers.accepted[at]),
            }
            for at, row in enumerate(evaluation.fixture["rows"])
        ]
        models[name] = {
            "abstention_rate": float((~answers.accepted).mean()),
            "test_abstention_rate": compute("abstention", test, threshold=bundle.threshold),
            "answers": rows,
        }
    return {"caveat": _FIXTURE_CAVEAT, "fixture": dict(evaluation.fixture), "models": models}


def _out_of_scope(evaluation: Evaluation, name: str) -> dict[str, Any]:
    inside = evaluation.in_scope[name]
    outside = evaluation.out_of_scope[name]
    return {
        "n": len(evaluation.strangers),
        "auroc": compute("auroc", detection(inside.confidence, outside.confidence)),
        "abstention_rate": float((~outside.accepted).mean()),
        "test_abstention_rate": float((~inside.accepted).mean()),
    }


def _model(evaluation: Evaluation, name: str) -> dict[str, Any]:
    bundle = evaluation.bundles[name]
    protocol = evaluation.protocol
    test = evaluation.scored.calibrated[name]
    raw = evaluation.scored.raw[name]
    matched = {
        f"{coverage:g}": compute("risk_at_coverage", test, coverage=coverage)
        for coverage in protocol.matched_coverages
    }
    return {
        "bundle_sha256": bundle._digest,
        "metrics": scores(test),
        **_selective(test, bundle),
        "risk_at_coverage": matched,
        "calibration": {
            "temperature": bundle.temperature,
            **{
                stage: calibration(x, protocol.ece_bins, evaluation.directions.get((name, stage)))
                for stage, x in {"raw": raw, "calibrated": test}.items()
            },
        },
        "out_of_scope": _out_of_scope(evaluation, name) if evaluation.strangers else None,
        "latency": dict(evaluation.latency[name]),
    }


def write_evidence(step: "Step", evaluation: Evaluation, limitations: Sequence[str]) -> None:
    """Write the step's evidence/ID folder. docs/intents.md lists its files."""
    header = {
        "run_id": evaluation.id,
        "schema_version": DATA_FORMAT,
        "metric_version": METRIC_VERSION,
        "dependencies": {name: metadata.version(name) for name in _DEPENDENCIES},
        "data": dict(evaluation.identity),
        "status": step.inherited_status(),
    }
    curated = _curated(evaluation)
    files: dict[str, dict[str, Any]] = {
        "comparison.json": _SOURCE
        | {
            "protocol": asdict(evaluation.protocol),
            "chosen": evaluation.chosen,
            "bundles_ever_scored": evaluation.scored.n_ever_scored,
            "verdicts": list(evaluation.verdicts),
            "models": {name: _model(evaluation, name) for name in evaluation.bundles},
            "unsupported_fixture": curated,
            "limitations": list(limitations),
        },
    }
    if curated:
        files["unsupported_fixture.json"] = curated
    for name, bundle in evaluation.bundles.items():
        test = evaluation.scored.calibrated[name]
        about = {"model": name, "split": "test", "n": len(test), **_SOURCE}
        files[f"{name}/metrics.json"] = about | scores(test) | {"classes": _by_class(test)}
        files[f"{name}/training.json"] = {"model": name} | _training(bundle)

    texts = {name: json.dumps(header | x, indent=1, allow_nan=False) for name, x in files.items()}
    texts["comparison.md"] = comparison_markdown(json.loads(texts["comparison.json"]))
    if curated:
        texts["unsupported_fixture.md"] = fixture_markdown(header | curated)
    folder = step.output(f"evidence/{evaluation.id}")
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in texts.items():
        write_atomically(folder / name, text)
