"""The types that a parameters cell, or a class of settings, may use."""

from ledgerbook.constraints import (
    CHECKED,
    Budget,
    Count,
    Layout,
    Local,
    Margin,
    Part,
    Positive,
    Probability,
    Rate,
    Seed,
    Several,
    Share,
    Some,
    Whole,
)

__all__ = [
    "CHECKED",
    "Budget",
    "Count",
    "Layout",
    "Local",
    "Margin",
    "Part",
    "Positive",
    "Probability",
    "Rate",
    "Seed",
    "Several",
    "Share",
    "Some",
    "Whole",
]
