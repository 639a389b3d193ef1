"""Quarto's cache outlives a render, and never stands in its way."""

import shutil
from zipfile import ZipFile

import pytest

from helpers import edit_text, ledgerbook, toy_project


@pytest.mark.slow
def test_a_damaged_cache_is_replaced_and_a_kept_one_hides_no_edit(tmp_path, cli, monkeypatch):
    archive = tmp_path / "cache.zip"
    monkeypatch.setattr("ledgerbook.report.quarto_cache._archive", lambda _: archive)
    root = toy_project(tmp_path / "toy", {"only": ({}, {"md": "## Only\n\nSome words."})})
    ledgerbook(root, "run", "-p", "smoke")

    def page():
        shutil.rmtree(root / "report/_output", ignore_errors=True)
        cli(root, "render", "-p", "smoke", "--to", "html")
        return (root / "report/_output/smoke/report.html").read_text()

    def kept():
        with ZipFile(archive) as files:
            return set(files.namelist())

    archive.write_text("Not an archive.")
    without_cache, first_files = page(), kept()
    assert "Some words." in without_cache
    assert page() == without_cache

    marker = "/*-- scss:defaults --*/"
    edit_text(root / "report/theme.scss", marker, f"{marker}\n$novel: #123abc;")
    assert "123abc" in page()
    assert kept() > first_files
