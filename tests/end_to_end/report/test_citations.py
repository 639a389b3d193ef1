"""Bibliographies and citations, in the forms that people have them."""

import json
import re
import shutil
import subprocess

import pytest

from helpers import edit_cell, edit_text, ledgerbook, toy_project, write_files
from ledgerbook.report.prose.citations import REFERENCE
from ledgerbook.report.quarto import get_quarto
from reading import Report
from typesetting import typeset

KEYS = ["DBLP:conf/toy/Gray17", "10.1000/182.5", "lee+2020", "{o'neil2016}", "_a.b-c"]


def entry(key, author="Gray"):
    return f"@article{{{key}, author = {{{author}, H}}, title = {{T}}, year = 2017}}\n"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, {"md": "## A\n\nCITE"})})
    edit_text(root / "params/suite.yml", "  - ledger.md", "  - references.md")
    ledgerbook(root, "run")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def cite(root, text, bibliography, files):
    edit_cell(root / "notebooks/a.ipynb", "md", "CITE", text)
    edit_text(root / "_quarto.yml", "report/references.bib", bibliography)
    write_files(root, files)


def test_keys_are_found_in_prose_just_where_pandoc_finds_them():
    text = " ".join(f"[@{key}], @{key}. -@{key}'s" for key in KEYS)
    text += " me@a.org \\@no @a--b @a/ @https://a.org/x?y=1 (@a;@b) @é1, @a:"
    command = [get_quarto().path, "pandoc", "--to", "json"]
    tree = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert REFERENCE.findall(text) == re.findall(r'"citationId":"([^"]*)"', tree)


def test_every_format_and_place_of_a_bibliography_is_cited_in_each_file(root, cli):
    work = {"id": "json", "type": "book", "title": "T", "author": [{"family": "Jason"}]}
    files = {
        "report/My Library.bib": "".join(entry(key.strip("{}")) for key in KEYS),
        "library.json": json.dumps([work]),
        "refs/more.yaml": "references:\n- {id: yaml, type: book, author: [{family: Yamal}]}\n",
        "../beside.ris": "TY  - BOOK\nID  - ris\nAU  - Rissa, A\nTI  - T\nER  - \n",
    }
    text = " ".join(f"[@{key}]" for key in [*KEYS, "json", "yaml", "ris"])
    cite(root, text, json.dumps(list(files)), files)
    edit_text(root / "_quarto.yml", "format:\n", "format:\n  latex: {cite-method: natbib}\n")
    cli(root, "render")
    cli(root, "render", "--to", "latex")
    assert "Check passed" in cli(root, "check")
    report, names = Report(root), ["Gray", "Jason", "Yamal", "Rissa"]
    assert [report.shows(name) for name in names] == [(True, True)] * 4
    assert len(report.page.select(".csl-entry")) == 8
    text = typeset(report.folder, "report")
    assert ([name for name in names if name not in text], text.count("References")) == ([], 1)
    edit_text(root / "library.json", "Jason", "Medea")
    assert "older than the prose" in cli(root, "check", status=1)


def test_a_key_that_is_defined_twice_and_a_command_of_latex_are_faults(root, cli):
    files = {"a.bib": entry("lee", "Lee") + entry("gray") + entry("lee"), "b.bib": entry("gray")}
    cite(root, r"[@lee] \citep[p. 3]{gray, lee} \citet{gray} `\cite{x}`", "[a.bib, b.bib]", files)
    said = cli(root, "check", status=1)
    assert "a.bib: the key lee is defined twice" in said
    assert "a.bib and b.bib: the key gray is defined twice" in said
    assert re.findall(r"cell 4.*as it is typed\. Write (.*)\.", said) == ["[@gray; @lee]", "@gray"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@String(TOY = {Toys})", "a.bib, line 2: Pandoc stops at `@String(TOY`"),
        ("@book(lee,\n title = {T})", "between braces in place of round brackets"),
        ("@book{lee,\n title = {T}\n year = 2}", "a.bib, line 4: Pandoc stops at `@book{lee`"),
    ],
)
def test_where_pandoc_refuses_a_bibliography_the_entry_and_the_fix_are_named(
    root, cli, text, message
):
    cite(root, "[@gray]", "a.bib", {"a.bib": entry("gray") + text})
    assert message in cli(root, "render", status=2)


def test_only_the_bibliographies_that_are_named_count(root, cli):
    cite(root, "[@guo2017]", "a.bib", {})
    assert "names the bibliography a.bib, which is no file" in cli(root, "render", status=2)
    write_files(root, {"a.bib": entry("gray")})
    assert "@guo2017 is no label or citation" in cli(root, "render", status=1)
