"""Whether a key's words fit the metric and the split that were scored."""

import re
from collections.abc import Iterator, Sequence

# The metrics with which a key may end only if it is a score. No name is ever added: a key that
# a release has accepted must stay valid.
_RESERVED = """cross_entropy accuracy error_rate kappa matthews macro_auc ece mean_confidence
macro_precision macro_recall weighted_precision weighted_recall coverage abstention declined
selective_risk risk_at_coverage aurc auroc kl kl_by_group loss f1 auc risk""".split()  # noqa: SIM905
_SCORE = re.compile(rf"{'|'.join(_RESERVED)}|\w+_(accuracy|f1)")
_RISKS = {"selective_risk", "risk_at_coverage", "error_rate"}
# The metrics that each name may stand for, beside the one that has that very name.
_MEANINGS: dict[str, set[str]] = {name: set() for name in _RESERVED} | {
    **{name: set() for name in ("macro_f1", "weighted_f1", "balanced_accuracy", "top_k_accuracy")},
    **{name: {f"macro_{name}", f"weighted_{name}"} for name in ("precision", "recall", "f1")},
    **{name: {"cross_entropy"} for name in ("log_loss", "nll")},
    **{name: {"macro_auc", "auroc"} for name in ("auc", "auroc", "roc_auc")},
    **{name: {"abstention", "declined"} for name in ("abstention", "declined")},
    "acc": {"accuracy"},
    "calibration_error": {"ece"},
    "error": _RISKS,
    "error_rate": _RISKS,
    "loss": {"cross_entropy", "kl", "kl_by_group"},
    "mcc": {"matthews"},
    "risk": {*_RISKS, "aurc"},
}
_SPLITS = [
    {"test"},
    {"validation", "val", "valid", "dev", "development", "fold"},
    {"train", "training", "development"},
]
_SPLIT_WORDS = set().union(*_SPLITS) - {"fold"}


def is_named_as_score(key: str) -> bool:
    return bool(_SCORE.fullmatch(key.rpartition(".")[2]))


def _named_metrics(part: str) -> list[str]:
    found = [name for name in _MEANINGS if f"_{name}_" in f"_{part}_"]
    return [name for name in found if not any(name != x and name in x for x in found)]


def _fits(name: str, part: str, metric: str) -> bool:
    if metric in {name, f"expected_{name}", *_MEANINGS[name]}:
        return True
    # Other words may say which kind is meant, as in "top_5_accuracy" or "kl_per_recording".
    others = set(part.split("_")) - set(name.split("_")) - _SPLIT_WORDS
    return bool(others) and set(name.split("_")) <= set(metric.split("_"))


def naming_faults(key: str, metric: str, splits: Sequence[str]) -> Iterator[str]:
    """`splits` are those of all the predictions behind the score."""
    parts = key.split(".")[1:]
    part = next((x for x in reversed(parts) if x not in _SPLIT_WORDS), "")
    names = _named_metrics(part)
    if names and not any(_fits(name, part, metric) for name in names):
        yield f"{key} names the metric {names[0]}, and {metric} was scored"

    words = parts[-1].split("_")
    named = _SPLIT_WORDS & {*parts, words[0], words[-1]}
    scored = set(re.findall("[a-z]+", " ".join(splits).lower()))
    kinds = [kind for kind in _SPLITS if kind & scored]
    if named and kinds and not any(kind & named for kind in kinds):
        yield f"{key} names the split {min(named)}, and its predictions are of '{splits[0]}'"
