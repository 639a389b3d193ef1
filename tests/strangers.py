"""Notebooks as people leave them, written for these tests."""

import json

import nbformat


def notebook(*cells, **metadata):
    """A cell is code, or ("md", text), or (code, what it printed). As on Colab, none has an id."""
    made = []
    for cell in cells:
        source, second = (cell, None) if isinstance(cell, str) else cell
        if source == "md":
            made.append(nbformat.v4.new_markdown_cell(second))
        else:
            outputs = [nbformat.v4.new_output("stream", text=second)] if second else []
            made.append(nbformat.v4.new_code_cell(source, outputs=outputs))
        del made[-1]["id"]
        made[-1]["source"] = made[-1]["source"].splitlines(keepends=True)
    content = {"cells": made, "metadata": metadata, "nbformat": 4, "nbformat_minor": 0}
    return json.dumps(content, indent=2)


PREPARE = notebook(
    ("md", "#Splitting\nWritten by @someone. ![plan](https://host.invalid/a.png) ![old](gone.png)"),
    "#| hide\n!pip install -q absent-package\nfrom google.colab import drive\n"
    "drive.mount('/content/drive')",
    "import sys\nsys.path.append('..')\nimport pandas as pd\nfrom src.splitting import SEED\n"
    "rows = pd.read_csv('/content/drive/My Drive/wine/rows.csv')\n"
    "rows = rows.sample(frac=1, random_state=SEED)\n"
    "rows.to_parquet('../data/shuffled.parquet')\n!echo new > ../notes.txt",
    ("md", "Those who earn $120K, or $40K - $60K, buy it. Jinja writes {{ value }}.\n\n::: odd"),
    colab={},
)
MODEL = notebook(
    ("md", "# The model"),
    """import pickle, warnings
import numpy as np, pandas as pd
from sklearn import metrics
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
rows = pd.read_parquet("../data/shuffled.parquet")
x, y = rows[["alcohol", "hue"]], rows["kind"]
x_train, x_test, y_train, y_test = x[:60], x[60:], y[:60], y[60:]
salary_of_the_author = 31337
bayes = make_pipeline(GaussianNB()).fit(x_train, y_train)
answers = bayes.predict(x_test)
accuracy = metrics.accuracy_score(y_test, answers)
print(f"Accuracy: {accuracy:.4f}")""",
    ("md", "Its accuracy is ACCURACY. With 25% more rows it might do better."),
    """assert pickle.loads(pickle.dumps(metrics.f1_score)) is metrics.f1_score
own = metrics.make_scorer(lambda true, said: metrics.f1_score(true, said, average="macro"))
cross_val_score(bayes, x, y, scoring=own, cv=2)
GridSearchCV(RidgeClassifier(), {"alpha": [1, 2]}, cv=2).fit(x, y)
for cut in np.linspace(11, 15, 300):
    metrics.recall_score(y_test == "a", x_test["alcohol"] > cut)
expected = {
    "accuracy_2": bayes.score(x_train, y_train),
    "r2_1": LinearRegression().fit(x[["hue"]], x["alcohol"]).score(x[["hue"]], x["alcohol"]),
    "auroc_1": metrics.roc_auc_score(y_test == "a", x_test["alcohol"]),
    "cross_entropy_1": metrics.log_loss(y_test, bayes.predict_proba(x_test)),
    "precision_1": metrics.precision_score(y_test == "b", answers == "b"),
    "max_error_1": metrics.max_error(x["hue"], x["hue"].round()),
    "accuracy_3": metrics.accuracy_score(y_test, answers, sample_weight=x_test["hue"]),
    "macro_f1_1": metrics.f1_score(y_test, answers, average="macro"),
}
pd.Series(expected).to_json("../expected.json", double_precision=15)
print(metrics.classification_report(y_test, answers))
keras_accuracy = 0.8125""",
    "accuracy = 0.25\nN, n = 1, 2",
    ("md", "Made in <span style='font-weight:600'>an editor</span>."),
    """from IPython.display import HTML
HTML('<table><tr><td style="font-size:3q; opacity:much; color:#12">odd cell</td></tr></table>')""",
)
SCRIPT = """# %% [markdown]
# # A script

# %%
%run ../notebooks/shared.ipynb
share = 0.3125
print("Share:", share * factor)

# %% [markdown]
# The share is 62.5%, and half
# of that is 0.3125.
"""
BROKEN = notebook(
    ("md", "# Unfinished"), "print('so far')", "import pandas\npandas.read_csv('no.csv')"
)


def write_project(root):
    from sklearn.datasets import load_wine

    from helpers import write_files

    wine = load_wine(as_frame=True).frame
    wine["kind"] = wine["target"].map(dict(enumerate("abc")))
    files = {
        "README.md": "![logo](x.png)\n\n# Wines of *2020*: 97.5% solved\n",
        ".gitignore": "*.log\n",
        "notes.txt": "mine\n",
        "data/rows.csv": wine.to_csv(),
        "data/shuffled.parquet": "the author's",
        "src/splitting.py": "SEED = 1\n",
        "notebooks/10 model.ipynb": MODEL,
        "notebooks/2_broken.ipynb": BROKEN,
        "notebooks/prepare.ipynb": PREPARE,
        "notebooks/shared.ipynb": notebook("factor = 2"),
        "scripts/share.py": SCRIPT,
    }
    write_files(root, files)
    return root
