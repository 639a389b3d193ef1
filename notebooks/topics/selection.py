"""The study's one rule for choosing between candidates."""

import pandas as pd

__all__ = ["select"]


def select(scores: pd.DataFrame, tie_margin: float) -> int:
    """Return the position of the winning row, by its unrounded "Macro F1", "Loss" and "Parameters".

    Among the rows within `tie_margin` of the highest macro F1, the lowest loss wins, then the
    fewest parameters.
    """
    scores = scores.reset_index(drop=True)
    tied = scores[scores["Macro F1"] >= scores["Macro F1"].max() - tie_margin]
    return int(tied.sort_values(["Loss", "Parameters"], kind="stable").index[0])
