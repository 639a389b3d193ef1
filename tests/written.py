"""Notebooks as people and other programs write them."""

import json

import nbformat


def write_notebook(path, sources):
    """From its cells by id. One whose id starts with "md" is Markdown."""
    make = {True: nbformat.v4.new_markdown_cell, False: nbformat.v4.new_code_cell}
    cells = [make[key.startswith("md")](text, id=key) for key, text in sources.items()]
    for cell in cells:
        cell.metadata.tags = ["parameters"] if cell.id == "parameters" else []
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def as_colab_saves(path, sources, printed=None, kernel="python3"):
    """In format 4.0, with ids in the metadata and a badge first. Markdown starts with "md:"."""
    badge = (
        '<a href="https://colab.research.google.com/github/a/b/blob/main/c.ipynb" target="_parent">'
        '<img src="https://colab.research.google.com/assets/colab-badge.svg" alt="Open"/></a>'
    )
    cells = []
    for number, source in enumerate([f"md:{badge}", *sources]):
        cell = {"cell_type": "markdown", "metadata": {"id": f"Xq{number}_-b"}}
        if not source.startswith("md:"):
            outputs = [{"output_type": "stream", "name": "stdout", "text": [printed]}]
            cell |= {"cell_type": "code", "execution_count": 1, "outputs": outputs * bool(printed)}
        cells.append(cell | {"source": source.removeprefix("md:").splitlines(keepends=True)})
    about = {
        "colab": {"provenance": []},
        "kernelspec": {"name": kernel, "display_name": kernel},
        "language_info": {"name": kernel.rstrip("3")},
    }
    saved = {"nbformat": 4, "nbformat_minor": 0, "metadata": about, "cells": cells}
    path.write_text(json.dumps(saved))
