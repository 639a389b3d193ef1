"""The files from which an author's own LaTeX paper takes its values, tables and figures."""
