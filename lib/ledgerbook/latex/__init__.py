"""Reads and writes LaTeX, and knows nothing of projects."""
