"""Writes the notebooks that run on Kaggle, and holds what they do there. Private."""
