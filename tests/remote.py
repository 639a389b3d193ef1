"""A toy study to run on the stand-in for Kaggle. Its folds train by epoch, with checkpoints."""

import base64
import io
import json
import tarfile

from folded import project
from helpers import edit_cell, edit_text
from kaggle_server import TIME_IS_UP, Refusal

ARM = f"""
import os, time
import numpy as np

def train(work, fold, epochs):
    state = dict(np.load(work.checkpoint)) if work.checkpoint.exists() else dict(done=0, w=[1.0])
    first, weights = int(state["done"]), np.array(state["w"])
    for epoch in range(first, epochs):
        weights = np.tanh(weights + np.random.default_rng([fold, epoch]).normal(size=5))
        work.log(epoch=epoch, loss=weights.std())
        if fold == 4:
            raise RuntimeError("the loss exploded")
        # On a slow machine, fold 3 gets only so far in one run.
        if fold == 3 and os.environ.get("SLOW") == str(epoch - first):
            work.progress(os.environ.get("STUCK") or "{TIME_IS_UP}", 0, 1)
            time.sleep(600)
        with work.saving_checkpoint() as path, path.open("wb") as file:
            np.savez(file, done=epoch + 1, w=weights)
    np.save(work.folder / "predictions.npy", weights)

jobs = [dict(fold=fold, epochs=epochs) for fold in range(n_folds or 2)]
made = step.cached(train, jobs, part="fold", parallel=False)
predictions = np.array([np.load(x / "predictions.npy") for x in made if x])
np.save(step.output("predictions.npy"), predictions)
step.curves(made).to_csv(step.output("curves.csv"), index=False)
step.record("toy.total", float(predictions.sum()), "Total")
"""
PARAMETERS = "epochs: Count = 5\nn_folds: int | None = None\nfolds: Part = None"


def study(root):
    """Until `n_folds` is given, only running it tells how many folds it has."""
    notebook = project(root) / "notebooks/arm.ipynb"
    cells = json.loads(notebook.read_text())["cells"]
    for cell, text in {"work": ARM, "parameters": PARAMETERS}.items():
        [old] = ["".join(x["source"]) for x in cells if x["id"] == cell]
        edit_cell(notebook, cell, old, text)
    edit_text(root / "params/laptop.yml", "auto", "real")
    return root


def carried_by(push):
    """The files in a pushed notebook."""
    packed = base64.b64decode(
        "".join(json.loads(push.text)["cells"][2]["source"].split("\n")[1:-1])
    )
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        return {x.name: archive.extractfile(x).read() for x in archive}


def job_of(push):
    return json.loads(carried_by(push)["job.json"])


def answering(status, message="Try later"):
    def refuse():
        raise Refusal(status, message)

    return refuse


def hanging_up():
    raise ConnectionResetError
