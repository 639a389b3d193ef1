"""A value arrives as it was typed, and a remembered override stays in sight."""

import pytest

from helpers import edit_cell, executed, numbers, recording_project, toy_project, values
from ledgerbook import terminal

SHOWING = {"parameters": "x: list = [1]", "work": "step.record('toy.x', repr(x), 'As it came')"}


@pytest.mark.parametrize(
    ("typed", "arrives"),
    [("[2024-01-01]", "['2024-01-01']"), ("[1.0]", "[1.0]"), ("[true]", "[True]")],
)
def test_a_value_arrives_as_typed(tmp_path, cli, typed, arrives):
    root = toy_project(tmp_path, {"a": ({}, SHOWING)})
    cli(root, "run")
    cli(root, "run", "--set", f"x={typed}")
    assert values(root)["toy.x"]["value"] == arrives
    assert executed(cli(root, "run")) == []


@pytest.mark.parametrize("place", ["--set", "profile", "arm"])
@pytest.mark.parametrize(
    ("value", "message"), [("[{0: 1}]", "keys of a dict must be text"), ("[.nan]", "not a finite")]
)
def test_a_value_that_would_change_on_its_way_is_refused(tmp_path, cli, place, value, message):
    root = toy_project(tmp_path, {"a": ({"arm": {"x": "HERE"}} if place == "arm" else {}, SHOWING)})
    suite = root / "params/suite.yml"
    suite.write_text(suite.read_text().replace("HERE", value))
    if place == "profile":
        (root / "params/laptop.yml").write_text(f"set: {{x: {value}}}\n")
    said = cli(root, "run", *(["--set", f"x={value}"] if place == "--set" else []), status=2)
    assert message in said
    assert executed(said) == []


@pytest.fixture
def edited(tmp_path, cli):
    root = recording_project(tmp_path, {"a": "n = k"})
    cli(root, "run", "--set", "k=77")
    assert "has the overrides toy.a.k=77" in cli(root, "run")
    edit_cell(root / "notebooks/a.ipynb", "parameters", "= 1", "= 33")
    return root


@pytest.mark.parametrize(("fix", "expected"), [("--set toy.a.k=77", 77), ("--reset", 33)])
def test_an_edited_default_stops_the_run_until_one_is_chosen(edited, cli, fix, expected):
    assert fix in cli(edited, "report", status=2)
    cli(edited, "run", *fix.split())
    assert executed(cli(edited, "run")) == []
    assert numbers(edited) == {"a": expected}


@pytest.mark.parametrize(("answer", "expected"), [(True, 33), (False, 77)])
def test_at_a_terminal_it_asks_once(edited, cli, monkeypatch, answer, expected):
    answers = [answer]
    monkeypatch.setattr(terminal, "ask", lambda _: answers.pop())
    cli(edited, "run")
    cli(edited, "run")
    assert numbers(edited) == {"a": expected}
