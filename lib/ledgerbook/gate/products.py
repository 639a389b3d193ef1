"""The products that leave the machine, and the gate that each of them passes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError, listing
from ledgerbook.gate import folders
from ledgerbook.gate.credentials import HIDDEN, in_output, is_credentials_file, is_program
from ledgerbook.gate.hiding import Secrets
from ledgerbook.gate.rows import PrivateRows
from ledgerbook.gate.scanning import Content, secret_in


class Product(StrEnum):
    """All that ledgerbook makes for other people or machines. A test searches each for leaks."""

    HTML = "HTML"
    PDF = "PDF"
    WORD = "Word file"
    LATEX = "LaTeX file"
    EXPORTS = "export"
    PAPER = "export for a paper"
    SNAPSHOT = "snapshot"
    ARCHIVE = "archive"
    LAUNCHER = "launcher"
    SUBMISSION = "submission's notebook"
    PAGES = "page of an executed notebook"

    @property
    def carries_data(self) -> bool:
        """Return whether it takes work to another machine of the user's, and is not for readers."""
        return self in (Product.ARCHIVE, Product.LAUNCHER, Product.SUBMISSION, Product.PAGES)


@dataclass(frozen=True)
class Gate:
    """Knows what is private in one run. `parameters` are all those whose paths are to be cut."""

    root: Path
    secrets: Secrets = field(default_factory=Secrets)
    rows: PrivateRows = field(default_factory=PrivateRows)
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def hide(self, text: str) -> str:
        """Return what a step printed or recorded, without secrets and private rows."""
        return self.rows.hide(self.secrets.hide(text, in_output))

    def cut(self, text: str) -> str:
        """Return the text without the folders of the project, the user and the parameters."""
        if "/" not in text:
            return text
        text = folders.without_paths(folders.without_root(text, self.root), self.parameters)
        return folders.without_home(text)

    def clean(self, text: str) -> str:
        """Return what a step printed or recorded as a reader may see it."""
        text = self.cut(self.hide(text))
        return text if is_program(text) else folders.without_local_folders(text)

    def shown(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return the parameters as a reader gets them."""
        return folders.with_short_paths(self.secrets.hide_parameters(parameters))

    def objection(self, name: str, content: Content) -> str | None:
        """Say why the file may not leave, if it may not."""
        if is_credentials_file(name):
            return f"{name} is a credentials file"
        secret = secret_in(content, self.secrets)
        return secret and f"{name} holds the secret {secret}"

    def let_out(self, product: Product, files: Mapping[str, Content]) -> None:
        """Raise an error if the files of a product, or those that it is made of, hold a secret."""
        if objections := [x for name in files if (x := self.objection(name, files[name]))]:
            title = f"The {product} was not written, as a secret would leave with it:"
            raise InputError(
                f"{listing(title, objections)}\n  Take the secret out of that file, or out of what "
                "it is made from, and give it to the code in an environment variable."
            )


def is_withheld(value: Any) -> bool:
    """Return whether the value of a parameter has lost a secret at the gate."""
    return HIDDEN in repr(value)


def stands_for(passed: Any, value: Any) -> bool:
    """Return whether what has `passed` the gate on some machine is this value of a parameter."""
    if passed == HIDDEN or repr(passed) == repr(value):
        return True
    if isinstance(passed, dict) and isinstance(value, dict):
        return stands_for([*passed, *passed.values()], [*value, *value.values()])
    if isinstance(passed, list) and isinstance(value, list):
        return len(passed) == len(value) and all(map(stands_for, passed, value))
    if not (isinstance(passed, str) and isinstance(value, str)):
        return False
    pattern = ".+".join(map(re.escape, passed.split(HIDDEN)))
    return bool(re.fullmatch(pattern, value, re.DOTALL)) or folders.is_same_path(passed, value)
