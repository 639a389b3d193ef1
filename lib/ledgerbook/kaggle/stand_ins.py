"""How a launcher does without the user's secrets, and gets them from Kaggle's own store instead."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few, listing
from ledgerbook.files import read_text
from ledgerbook.gate import credentials
from ledgerbook.gate.hiding import is_small_file
from ledgerbook.gate.scanning import Content
from ledgerbook.kaggle.job import Job
from ledgerbook.kaggle.launch import STAND_IN
from ledgerbook.kaggle.needed import Needs
from ledgerbook.project.records import Record
from ledgerbook.project.runs import SETTINGS
from ledgerbook.tracking.variables import named_in


@dataclass
class StandIns:
    """Gives each secret a label, under which the launcher will ask Kaggle for it."""

    labels: dict[str, str] = field(default_factory=dict)

    def __call__(self, name: str, value: str) -> str:
        if value not in self.labels:
            first = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_").upper() or "SECRET"
            taken = [x for x in self.labels.values() if re.fullmatch(rf"{first}(_\d+)?", x)]
            self.labels[value] = f"{first}_{len(taken) + 1}" if taken else first
        return STAND_IN.format(self.labels[value])

    def places(self, files: Mapping[str, Content]) -> dict[str, list[str]]:
        """Return, by label, the names of the files in which its stand-in was put."""
        changed = {name: x for name, x in files.items() if isinstance(x, bytes)}
        return {
            label: [name for name, x in changed.items() if STAND_IN.format(label).encode() in x]
            for label in self.labels.values()
        }


def secret_variables(needs: Needs) -> Iterator[str]:
    """Yield the names of the secrets that the steps may look for in their environment."""
    names = (name for name in named_in(needs.sources) if credentials.is_credential(name))
    yield from (name for name in names if not name.endswith("*"))
    for path in filter(is_small_file, needs.credentials):
        if "env" in path.name:
            found = credentials.in_credentials_file(read_text(path), "")
            yield from (each.name for each in found if each.name.isidentifier())


def _warn_of_files(files: list[str]) -> None:
    if files:
        terminal.warn(
            f"No credentials file travels, so a step that opens {first_few(files, 6, ' or ')} "
            "fails on Kaggle. Have it take its secrets from environment variables."
        )


def _where_they_stood(job: Job, record: Record) -> list[str]:
    lines = []
    for label, names in job.secrets.items():
        given = [key for key, x in record.overrides.items() if STAND_IN.format(label) in repr(x)]
        places = [*given, *(name for name in names if not name.endswith(SETTINGS))]
        lines.append(f"{label}: the one in {first_few(places or ['a package address'])}")
    return lines


def require_no_secrets(job: Job, record: Record, files: list[str]) -> None:
    """Refuse work that would fail for want of a secret, which only a person can attach."""
    if job.secrets:
        title = "The steps hold secrets. None travels, and Kaggle's client cannot attach one:"
        raise InputError(
            f"{listing(title, _where_they_stood(job, record))}\nTake each out of the code and the "
            "settings, or give it another name if it is no secret. If the steps do need it, push "
            "by hand with `ledgerbook kaggle`, and attach it on the notebook's page."
        )
    _warn_of_files(files)
    if job.variables:
        terminal.warn(f"No secret travels, so {first_few(job.variables)} is not set on Kaggle.")


def say_what_to_add(job: Job, record: Record, files: list[str]) -> None:
    """Say which secrets to add on Kaggle.

    `record` has the run's settings as they travel, and `files` are the credentials files.
    """
    _warn_of_files(files)
    lines = _where_they_stood(job, record)
    lines += [f"{name}: that variable" for name in job.variables if name not in job.secrets]
    if job.secrets:
        lines.append("If one of these is no secret, give it another name in your code.")
    if lines or files:
        title = (
            "No secret travels. Use Kaggle's secrets: after the push, open the notebook there, add "
            "and attach each under Add-ons > Secrets, and save a new version."
        )
        terminal.warn(listing(f"{title} Their labels are:", lines, 50) if lines else title)
