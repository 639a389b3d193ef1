"""The report as a Word file or as LaTeX."""
