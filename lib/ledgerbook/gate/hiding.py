"""The secrets that are known, and their removal from texts, code and settings."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.gate import credentials
from ledgerbook.gate.credentials import HIDDEN, Found

# A shorter secret could be any word, so it is hidden only where it stands under its name.
SHORTEST_SOUGHT = 12
_SETTINGS = (".yml", ".yaml", ".json", ".toml", ".ini", ".cfg", ".conf", ".sh")
_MOST_BYTES = 300_000
# A file with more of them is data about secrets, such as a list of passwords to learn from.
_MOST_IN_A_FILE = 20

Finder = Callable[[str], Iterable[Found]]
# Gives what is to stand for a secret, from its name and its value.
Mark = Callable[[str, str], str]


def as_hidden(_name: str, _value: str) -> str:
    return HIDDEN


@functools.cache
def escaped_pattern(secret: str) -> re.Pattern[str]:
    """Return a pattern for the secret, also as Markdown, HTML, JSON or a URL would write it.

    It finds a beginning that ends in dots too, as pandas shows a long text.
    """

    def written(sign: str) -> str:
        if sign.isascii() and sign.isalnum():
            return sign
        named = {"\n": r"|\\n", "\t": r"|\\t", " ": r"|\+"}.get(sign, "")
        return rf"(?:\\*{re.escape(sign)}|&#?\w+;|(?:%\w\w)+|\\u\w{{4}}{named})"

    signs = list(map(written, secret))
    head, rest = "".join(signs[:SHORTEST_SOUGHT]), "".join(signs[SHORTEST_SOUGHT:])
    return re.compile(rf"{head}(?:{rest}|\S{{0,{2 * len(secret)}}}?(?=\\?\.\\?\.\\?\.|…))")


def finder_for(path: Path) -> Finder | None:
    """Return how secrets are found in the file, if it is code or settings."""
    if credentials.is_credentials_file(path):
        return functools.partial(credentials.in_credentials_file, name=path.stem.lstrip("."))
    if path.suffix == ".py":
        return credentials.in_code
    return _in_settings_that_are_no_data if path.suffix.lower() in _SETTINGS else None


def _in_settings_that_are_no_data(text: str) -> list[Found]:
    found = list(credentials.in_settings(text))
    return found if len({each.start for each in found}) <= _MOST_IN_A_FILE else []


def is_small_file(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size <= _MOST_BYTES
    except OSError:
        return False


def _replaced(text: str, secrets: Iterable[Found], mark: Mark) -> str:
    pieces, done = [], 0
    for start, end, name in sorted(secrets, key=lambda x: (x.start, -x.end)):
        if start >= done:
            pieces += [text[done:start], mark(name, text[start:end])]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


class Secrets:
    """`names` has a name for each value that is sought wherever it may stand."""

    def __init__(self, names: Mapping[str, str] | None = None) -> None:
        self.names = dict(names or {})

    def add(self, name: str, value: str) -> str:
        if len(value) >= SHORTEST_SOUGHT:
            self.names.setdefault(value, name)
        return value

    def learn(self, text: str, find: Finder) -> None:
        for start, end, name in find(text):
            self.add(name, text[start:end])

    def learn_parameters(self, parameters: Mapping[str, Any]) -> None:
        Secrets().hide_parameters(parameters, self.add)

    def learn_variables(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if credentials.is_secret_setting(name, value):
                self.add(name, value.strip())
            else:
                self.learn(value, credentials.by_form)

    def learn_file(self, path: Path) -> None:
        if (find := finder_for(path)) and is_small_file(path):
            try:
                self.learn(read_text(path), find)
            except InputError:
                return

    def known_in(self, text: str) -> Iterator[Found]:
        for value, name in self.names.items():
            yield from (Found(*x.span(), name) for x in escaped_pattern(value).finditer(text))

    def hide(self, text: str, find: Finder = credentials.by_form, mark: Mark = as_hidden) -> str:
        """Return the text without the known secrets, and without those that `find` finds."""
        return _replaced(text, [*self.known_in(text), *find(text)], mark)

    def hide_in_code(self, source: str, mark: Mark = as_hidden) -> str:
        return self.hide(source, credentials.in_code, mark)

    def _hide_value(self, name: str, value: Any, is_secret: bool, mark: Mark) -> Any:
        is_secret = is_secret or credentials.is_credential(name.rpartition(".")[2])
        if isinstance(value, dict):
            return {k: self._hide_value(str(k), x, is_secret, mark) for k, x in value.items()}
        if isinstance(value, list):
            return [self._hide_value(name, item, is_secret, mark) for item in value]
        if not isinstance(value, str):
            return value
        if is_secret and credentials.could_be_secret(value):
            return mark(name.rpartition(".")[2], value)
        return self.hide(value, credentials.in_value, mark)

    def hide_parameters(self, given: Mapping[str, Any], mark: Mark = as_hidden) -> dict[str, Any]:
        """Return them without the texts, at any depth, that are secrets or hold one."""
        return {name: self._hide_value(name, x, False, mark) for name, x in given.items()}


def as_shown(name: str, value: Any) -> Any:
    """Return a parameter's value as a message may show it."""
    return Secrets().hide_parameters({name: value})[name]
