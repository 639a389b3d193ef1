"""The manual's tables of results, made from rows of a real report's ledger.

`python tests/documented.py report/_output/laptop/ledger.csv` writes them anew, and keeps the rows
that they and the README use in docs/headline-ledger.csv.
"""

import csv
import re
import sys
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
KEPT = DOCS / "headline-ledger.csv"
README_KEYS = [
    "topics.test.macro_f1",
    "topics.strong.test.macro_f1",
    "topics.strong.weighted_linear.test.macro_f1",
    "topics.strong.sound.accuracy",
    "intents.chosen.test.macro_f1",
    "intents.guaranteed.test.coverage",
    "intents.guaranteed.test.risk",
]
TOPIC_MODELS = {
    "`reference`: the workflow's choice, on multi-hot words": "topics.strong.reference.test",
    "`linear`: a class-balanced SVM on TF-IDF": "topics.strong.linear.test",
    "`weighted_linear`: the same on the network's inputs": "topics.strong.weighted_linear.test",
    "`strong`: the reworked network, as a mean of seeds": "topics.strong.test",
    "The same, on the sound test rows": "topics.strong.sound",
}
INTENT_MODELS = ["reference_baseline", "baseline", "frozen", "transformer", "blend"]
INTENT_MEASURES = ["macro_f1*", "ece_raw", "ece", "coverage", "risk", "oos_auroc"]
EEG_PREDICTIONS = ["prior", "spectrogram", "eeg", "multimodal", "strong_eeg", "late_fusion"]
# Each is a page, a head and the keys of each row. A star asks for the interval too.
TABLES = [
    (
        "topics.md",
        "Model | Test accuracy | Macro F1 (95% interval) | ECE",
        {x: [f"{y}.accuracy", f"{y}.macro_f1*", f"{y}.ece"] for x, y in TOPIC_MODELS.items()},
    ),
    (
        "intents.md",
        "Model | Macro F1 (95% interval) | Raw ECE | ECE | Coverage | Risk | Out-of-scope AUROC",
        {f"`{x}`": [f"intents.{x}.test.{y}" for y in INTENT_MEASURES] for x in INTENT_MODELS},
    ),
    (
        "intents.md",
        "Further result | Value",
        {
            "The chosen model": ["intents.chosen"],
            "Its test coverage at the default `max_risk`": ["intents.guaranteed.test.coverage"],
            "Its test risk there": ["intents.guaranteed.test.risk"],
            "Suspect labels": ["intents.suspects.n"],
            "The frozen encoder's AUROC on held-out intents": ["intents.near.frozen.auroc"],
        },
    ),
    (
        "hms.md",
        "Prediction | Out-of-fold KL on `laptop`",
        {f"`{name}`": [f"hms.{name}.kl"] for name in EEG_PREDICTIONS},
    ),
]


def read_ledger(path=KEPT):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {row["key"]: row for row in csv.DictReader(file)}


def markdown(head, rows, ledger):
    def cell(key):
        row = ledger[key.rstrip("*")]
        if not key.endswith("*"):
            return row["text"]
        return f"{row['text']} ({float(row['low']):.3f} to {float(row['high']):.3f})"

    lines = [f"| {head} |", "|---" * (head.count("|") + 1) + "|"]
    lines += [f"| {name} | {' | '.join(map(cell, keys))} |" for name, keys in rows.items()]
    return "\n".join(lines) + "\n"


def main(ledger):
    used = set(README_KEYS)
    for page, head, rows in TABLES:
        used |= {key.rstrip("*") for keys in rows.values() for key in keys}
        text = (DOCS / page).read_text()
        [old] = re.findall(rf"(?m)^\| {re.escape(head)} \|\n(?:\|.*\n)*", text)
        (DOCS / page).write_text(text.replace(old, markdown(head, rows, ledger)))
    with KEPT.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(ledger[README_KEYS[0]]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for key, row in ledger.items() if key in used)


if __name__ == "__main__":
    main(read_ledger(sys.argv[1]))
