"""Moves results between machines: archives, merging and Kaggle. Private."""
