"""One theme for every figure, and the figures that studies share."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib_inline.backend_inline import set_matplotlib_formats

from ledgerbook.errors import InputError
from ledgerbook.evaluation.intervals import wilson_interval
from ledgerbook.evaluation.summaries import Standing, Summary

__all__ = [
    "canvas",
    "class_labels",
    "log_counts",
    "plot_bins",
    "plot_comparison",
    "plot_confusion",
]

_WIDTH_INCHES = 6.5
# Okabe and Ito's colours, which stay distinct under the common colour blindnesses.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"]
_THEME: Any = {
    "axes.prop_cycle": plt.cycler(color=_COLOURS),  # type: ignore[attr-defined]
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "font.size": 7.5,
    "axes.titlesize": "medium",
    "legend.frameon": False,
    "lines.markersize": 4,
    "svg.fonttype": "path",
}


def canvas(panels: int = 1, height: float = 2.7, rows: int = 1, **options: Any) -> Any:
    """Return the axes of a themed figure as wide as the page: one, or `panels` in each of the
    `rows`.
    """
    set_matplotlib_formats("svg")
    plt.rcParams.update(_THEME)
    size = (_WIDTH_INCHES, height)
    return plt.subplots(rows, panels, figsize=size, layout="constrained", **options)[1]


def class_labels(names: Iterable[object], most: int = 25) -> list[str]:
    """Return the class names, cut to fit the figure that is being drawn."""
    half = most // 2
    labels = [x if len(x) <= most else f"{x[:half]}…{x[-half:]}" for x in map(str, names)]
    # Matplotlib's font has few scripts beyond Latin, Greek and Cyrillic. The reader's have more.
    if any(letter.isalpha() and ord(letter) > 0x52F for label in labels for letter in label):
        plt.rcParams["svg.fonttype"] = "none"
    return labels


def log_counts(axis: Any) -> None:
    """Put an axis of counts on a logarithmic scale, labelled 1,000 and not 10³."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())


def plot_bins(axes: Any, bins: pd.DataFrame, n_rows: int) -> None:
    """Draw the accuracy of each of `reliability`'s bins at its confidence, with
    Wilson's interval.
    """
    bins = bins.dropna()
    sizes = (bins["share"] * n_rows).round()
    counts = zip((bins["accuracy"] * sizes).round(), sizes, strict=True)
    low, high, _ = zip(*(wilson_interval(*pair) for pair in counts), strict=True)
    [line] = axes.plot(bins["confidence"], bins["accuracy"], "o-", markersize=2.5, linewidth=0.9)
    axes.vlines(bins["confidence"], low, high, color=line.get_color(), linewidth=0.6)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.03))


def plot_comparison(frame: pd.DataFrame) -> None:
    """Draw the table of `step.compare(..., over="seed")`, with a dot for each seed.

    Each score has a panel, in which a diamond is a setting's mean and its bar one standard
    deviation either side. The best is coloured, and one that cannot be told from it is hollow.
    """
    scores = [name for name, cells in frame.items() if isinstance(cells.iloc[0], Summary)]
    if not scores:
        raise InputError('Give the frame of step.compare(SWEEP, SCORES, over="seed").')
    settings = frame.drop(columns=scores)
    panels = canvas(len(scores), 1 + 0.25 * len(frame), sharey=True, squeeze=False)[0]
    for axes, score in zip(panels, scores, strict=True):
        for place, cell in enumerate(frame[score]):
            colour = "C0" if cell.standing is Standing.WORSE else "C1"
            fill = "white" if cell.standing is Standing.TIED else colour
            heights = place + np.linspace(0.16, 0.3, len(cell.scores))
            axes.plot(cell.scores, heights, "o", color="grey", markersize=2.5, alpha=0.8)
            look = {"fmt": "D", "color": colour, "markerfacecolor": fill, "linewidth": 1}
            axes.errorbar(cell.mean, place, xerr=cell.deviation, **look)
        axes.set_xlabel(score, parse_math=False)
    names = class_labels(settings.astype(str).agg(", ".join, axis=1), most=45)
    panels[0].set_yticks(range(len(frame)), names, parse_math=False)
    panels[0].set_ylabel(", ".join(settings.columns), parse_math=False)
    panels[0].set_ylim(len(frame) - 0.4, -0.5)
    looks = {"Best": ("C1", "C1"), "Not told apart": ("C1", "white"), "Worse": ("C0", "C0")}
    for label, (colour, fill) in looks.items():
        panels[0].plot([], "D", color=colour, markerfacecolor=fill, label=label)
    panels[0].figure.legend(loc="outside upper center", ncols=len(looks), frameon=False)
    plt.show()


def plot_confusion(shares: pd.DataFrame, support: pd.Series | None = None) -> None:
    """Draw a heat map of `confusion_shares`, in per cent.

    Given each class's `support`, with counts.
    """
    import seaborn as sns

    words = shares.map(lambda x: f"{100 * x:.0f}" if x >= 0.01 else "<1")
    if support is not None:
        counts = shares.mul(support[shares.index], axis=0).map("{:,.0f}".format)
        words = counts + " (" + words + "%)"
    axes = canvas(height=1.1 + 0.17 * len(shares))
    look = {"cmap": "Blues", "vmin": 0, "vmax": 1, "cbar": False, "linewidths": 0.5}
    look |= {"xticklabels": False, "yticklabels": False}
    sns.heatmap(shares, annot=words.where(shares > 0, ""), fmt="", ax=axes, **look)
    # Class names are the user's text, in which dollar signs are not mathematics.
    middles = np.arange(shares.shape[1]) + 0.5
    columns, rows = class_labels(shares.columns), class_labels(shares.index)
    axes.set_xticks(middles, columns, rotation=30, ha="right", parse_math=False)
    axes.set_yticks(middles[: len(rows)], rows, rotation=0, parse_math=False)
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.grid(False)
    plt.show()
