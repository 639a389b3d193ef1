"""After any edits and any commands, the ledger equals that of a run from an empty store.

ORACLE_ROUNDS gives the number of random projects, with observation and without.
"""

import os

import pytest

from helpers import executed, values
from random_projects import RandomProject

N_ROUNDS = int(os.environ.get("ORACLE_ROUNDS", 3))


def numbers(ledger):
    return {key: entry["value"] for key, entry in ledger.items()}


@pytest.mark.parametrize("seed", range(N_ROUNDS))
@pytest.mark.parametrize("observe", ["1", "0"], ids=["seen", "unseen"])
def test_no_edit_leaves_an_old_number_and_prose_runs_nothing(
    tmp_path, cli, monkeypatch, seed, observe
):
    project = RandomProject(tmp_path / "warm", seed)
    monkeypatch.setenv("LEDGERBOOK_OBSERVE", observe)

    def set_variables():
        for name, value in project.variables.items():
            monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name, raising=False)

    set_variables()
    cli(project.root, "run", *project.jobs())
    for _ in range(2):
        project.edit()
        set_variables()
        cli(project.root, *project.command())
    project.edit()
    set_variables()
    before = values(project.root)

    cold = project.without_results(tmp_path / "cold")
    cli(cold, "run", *project.jobs())
    expected = numbers(values(cold))
    assert len(expected) == 3
    unmarked = numbers({key: entry for key, entry in before.items() if not entry["status"]})
    assert unmarked.items() <= expected.items()
    cli(project.root, "run", *project.jobs())
    after = values(project.root)
    assert numbers(after) == expected
    assert [entry["status"] for entry in after.values()] == [[]] * 3

    assert executed(cli(project.root, "run")) == []
    project.edit_prose()
    assert executed(cli(project.root, "run")) == []
