"""The secrets that only a step's kernel knows, such as those that it fetched from a vault."""

import json
import os
import re
from collections.abc import Mapping, Set
from pathlib import Path

from ledgerbook.gate import credentials
from ledgerbook.gate.hiding import Secrets
from ledgerbook.project.observing import unobserved

_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{20,}")


def _is_secret_variable(name: str, value: str) -> bool:
    # A loop over a text's words leaves a `token` too.
    is_doubtful = name == "token" and not _RANDOM.fullmatch(value)
    return credentials.is_assigned_secret(name, value) and not is_doubtful


class SecretsNote:
    """Tells the runner of them through a file that only the user can read.

    It is brought up to date after each cell, since a step that fails has printed things too.
    """

    def __init__(
        self, file: Path, namespace: Mapping[str, object], named: Set[str], read: Set[str]
    ) -> None:
        """Watch for secrets.

        The step's code has `named` some environment variables, and `read` grows as it runs.
        """
        self._file = file
        self._namespace = namespace
        self._named = named
        self._read = read
        self._inherited = dict(os.environ)
        self._secrets = Secrets()

    def update(self, *_: object) -> None:
        n_known = len(self._secrets.names)
        for name, value in list(self._namespace.items()):
            if type(value) is str and _is_secret_variable(name, value):
                self._secrets.add(name, value)
        names = self._named | self._read
        variables = dict(os.environ).items()
        used = {k: x for k, x in variables if k in names or x != self._inherited.get(k)}
        self._secrets.learn_variables(used)
        if len(self._secrets.names) > n_known:
            with unobserved():
                self._file.touch(0o600)
                self._file.write_text(json.dumps(self._secrets.names))


def read_note(file: Path) -> Secrets:
    try:
        return Secrets(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):  # The kernel may have died while it wrote.
        return Secrets()
