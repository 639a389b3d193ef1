"""Whether a key's words fit the metric and the split that were scored."""

import re
from collections.abc import Iterator, Sequence

from ledgerbook.project.own_metrics import is_own

# The metrics with which a key may end only if it is a score.
_RESERVED = """cross_entropy accuracy error_rate kappa matthews macro_auc ece mean_confidence
macro_precision macro_recall weighted_precision weighted_recall coverage abstention declined
selective_risk risk_at_coverage aurc auroc kl kl_by_group loss f1 auc risk""".split()  # noqa: SIM905
_SCORE = re.compile(rf"{'|'.join(_RESERVED)}|\w+_(accuracy|f1)")
_OTHERS = ["mse", "rmse", "mae", "r2", "brier", "average_precision", "macro_average_precision"]
_SPELLINGS = {
    "root_mean_squared?_error": "rmse",
    "mean_squared?_error": "mse",
    "mean_absolute_error": "mae",
    "r_squared": "r2",
    "rsq": "r2",
    r"acc_?([15])": r"top\1_acc",
    "acc": "accuracy",
    "bal_accuracy": "balanced_accuracy",
    "(f1|precision|recall|auc|accuracy|r2|brier|kappa)_?score(_loss)?": r"\1",
    "f_?measure|f_?score|f_1": "f1",
    "(macro|micro|weighted)f1": r"\1_f1",
    "auc_?roc|rocauc": "roc_auc",
    "auprc|pr_auc|auc_pr|avg_precision": "average_precision",
    "logloss|crossentropy|xent": "log_loss",
    "matthews_corrcoef": "matthews",
    "cohens?_kappa": "kappa",
    "kl_div(ergence)?|kld": "kl",
    "(f1|precision|recall|auc)_(macro|weighted|micro)": r"\2_\1",
    "micro_(f1|precision|recall)": "accuracy",
    r"top_?(\d+)(_accuracy)": r"top_\1\2",
    r"accuracy_top_?(\d+)": r"top_\1_accuracy",
}
_RISKS = {"selective_risk", "risk_at_coverage", "error_rate"}
_MEAN_RECALLS = {"macro_recall", "balanced_accuracy"}
# The metrics that each name may stand for, beside the one that has that very name.
_MEANINGS: dict[str, set[str]] = {name: set() for name in _RESERVED} | {
    **{name: set() for name in ("macro_f1", "weighted_f1", "top_k_accuracy")},
    **{
        name: {f"{x}_{name}" for x in ("macro", "weighted", "micro")}
        for name in ("precision", "f1")
    },
    **dict.fromkeys(_MEAN_RECALLS, _MEAN_RECALLS),
    **{name: {"cross_entropy"} for name in ("log_loss", "nll")},
    **{name: {"macro_auc", "auroc"} for name in ("auc", "auroc", "roc_auc")},
    **{name: {"abstention", "declined"} for name in ("abstention", "declined")},
    **{name: set() for name in (*_OTHERS, "hamming_loss")},
    "average_precision": {"macro_average_precision", "macro_precision", "weighted_precision"},
    "calibration_error": {"ece"},
    "error": _RISKS,
    "error_rate": _RISKS,
    "accuracy": {"micro_f1", "micro_precision", "micro_recall"},
    "loss": {"cross_entropy", "kl", "kl_by_group", "hamming_loss"},
    "mcc": {"matthews"},
    "recall": {*_MEAN_RECALLS, "weighted_recall", "micro_recall"},
    "risk": {*_RISKS, "aurc"},
}
# These may be part of a method's name, as in "focal_loss" or "mixed_precision".
_AMBIGUOUS = {"loss", "precision", "error", "risk", "coverage", "cross_entropy", "abstention"}
_AMBIGUOUS |= {"mae", "mse", "r2"}
_SPLITS = [
    {"test"},
    {"validation", "val", "valid", "dev", "development", "fold"},
    {"train", "training", "development"},
]
_SPLIT_WORDS = set().union(*_SPLITS) - {"fold"}
# Words that leave the meaning of their neighbours as it is.
_NEUTRAL = _SPLIT_WORDS | {"best", "final", "last", "mean", "min", "max", "set", "split", "score"}
_OF_A_SCORE = _NEUTRAL - {"min", "max"}
_OF_A_SCORE |= {"avg", "cv", "oof", "eval", "pct", "percent", "overall"}
# With these beside it, a metric's name is that of a setting, or of something about the metric.
_OF_SOMETHING_ELSE = {"min", "max", "n", "target", "required", "threshold", "by", "on", "of", "per"}
_OF_SOMETHING_ELSE |= {"sd", "std", "delta", "diff", "chance", "published", "reported", "weight"}
_OF_SOMETHING_ELSE |= {"grad", "stop", "alpha", "beta", "lambda", "ucb", "coef", "tol", "tolerance"}
_OF_SOMETHING_ELSE |= {"gap", "gain", "drop", "change", "difference", "lead", "range", "spread"}
_OF_SOMETHING_ELSE |= {"bins", "margin", "floor", "ceiling", "limit", "level", "cutoff", "goal"}
_OF_SOMETHING_ELSE |= {"low", "high", "ratio", "share", "rank", "epoch", "steps", "rows", "seconds"}
# Among other words, these are too often no score of ours, as a network's `val_loss` is not.
_EVERYDAY = {"loss", "error", "risk", "coverage", "abstention", "declined"}
_NUMBER = re.compile(r"\s*[-−+~≈]?\d*[.,]?\d+(e-?\d+)?\s*($|%|±|\+/?-|\(|\[)")
# A split's word that does not say which rows were scored.
_OTHER_SENSE = r"((on|by|full|all|vs|t|ab|self|pre)_)+[a-z]+|training|[a-z]+_(size|share|time)"


def _spells_a_metric(key: str) -> bool:
    """Return whether the key's last words name a metric, and at most a split or a model
    beside it.
    """
    parts = [_spelled_out(part) for part in key.split(".")[1:]]
    part = next((x for x in reversed(parts) if _other_words(x, "") - _OF_A_SCORE), "")
    for name in set(_named_metrics(part)) - _EVERYDAY:
        others = _other_words(part, name) - _OF_A_SCORE
        is_beside_a_model = name not in _AMBIGUOUS and (part.endswith(name) or len(others) == 1)
        if not others or (is_beside_a_model and not others & _OF_SOMETHING_ELSE):
            return True
    # As in STUDY.STEP.accuracy.forest. A step itself may have a metric's name.
    is_under_a_metric = len(parts) > 2 and parts[-2] in _MEANINGS.keys() - _EVERYDAY - _AMBIGUOUS
    return is_under_a_metric and not _other_words(parts[-1], "") & _OF_SOMETHING_ELSE


def passes_for_a_score(key: str, value: object) -> bool:
    """Return whether a reader would take the value, a number or its text, for a model's score."""
    last = key.rpartition(".")[2]
    if isinstance(value, bool) or (isinstance(value, str) and not _NUMBER.match(value)):
        return False
    may_count = last in _AMBIGUOUS | _EVERYDAY or last.endswith("s")
    if isinstance(value, int) and (may_count or not 0 <= value <= 100):
        return False  # It may be a count, or the bits of a `precision`.
    return bool(_SCORE.fullmatch(last)) or _spells_a_metric(key)


def _replaced(words: str, new: str, part: str) -> str:
    return re.sub(f"(?<![^_])(?:{words})(?![^_])", new, part)


def _spelled_out(part: str) -> str:
    for words, new in _SPELLINGS.items():
        part = _replaced(words, new, part)
    return part


def _other_words(part: str, name: str) -> set[str]:
    return set(part.split("_")) - set(name.split("_"))


def _named_metrics(part: str) -> list[str]:
    found = [name for name in _MEANINGS if f"_{name}_" in f"_{part}_"]
    return [name for name in found if not any(name != x and name in x for x in found)]


def _fits(name: str, part: str, metric: str) -> bool:
    if metric in {name, f"expected_{name}", *_MEANINGS[name]}:
        return True
    # Other words may say which kind is meant, as in "kl_per_recording".
    others = _other_words(part, name) - _NEUTRAL
    return bool(others) and set(name.split("_")) <= set(metric.split("_"))


def _misnamed_metric(parts: Sequence[str], metric: str, k: object) -> str | None:
    part = next((x for x in reversed(parts) if _other_words(x, "") - _NEUTRAL), "")
    if top := re.search(r"(?<![^_])top_(\d+)_accuracy", part):
        scored = {"accuracy": 1, "top_k_accuracy": k}.get(metric)
        return None if int(top[1]) == scored else top[0]
    names = _named_metrics(part)
    if any(_fits(name, part, metric) for name in names):
        return None
    if names:
        sure = (x for x in names if x not in _AMBIGUOUS or _other_words(part, x) <= _NEUTRAL)
        return next(sure, None)
    earlier = [x for x in parts if x in _MEANINGS.keys() - _AMBIGUOUS]
    is_right = any(_fits(name, f"{name}_{part}", metric) for name in earlier)
    return None if is_right else next(iter(earlier), None)


def _named_splits(part: str) -> set[str]:
    metrics = "_".join(_named_metrics(part))
    if _other_words(part, metrics) <= _NEUTRAL:
        return _SPLIT_WORDS & set(part.split("_"))
    return _SPLIT_WORDS & set(_replaced(_OTHER_SENSE, "", part).split("_")) if metrics else set()


def _is_another(split: str, named: set[str]) -> bool:
    kinds = [kind for kind in _SPLITS if kind & set(re.findall("[a-z]+", split.lower()))]
    return bool(named and kinds) and not any(kind & named for kind in kinds)


def naming_faults(
    key: str, metric: str, splits: Sequence[str], minus: Sequence[str] = (), k: object = None
) -> Iterator[str]:
    """Yield what is wrong with a score's key.

    `splits` and `minus` are those of its predictions, and `k` is top-k accuracy's.
    """
    parts = [_spelled_out(part) for part in key.split(".")[1:]]
    # Nobody can say what a function of the user's measures.
    if not is_own(metric) and (name := _misnamed_metric(parts, metric, k)):
        scored = metric.replace("_k_", f"_{k}_")
        yield f"{key} names the metric {name}, and {scored} was scored"

    named = set().union(*map(_named_splits, parts))
    others = [split for split in splits if _is_another(split, named)]
    if others and all(_is_another(split, named) for split in minus):
        yield f"{key} names the split {min(named)}, and its predictions are of '{others[0]}'"
