"""Makes code that was written on Colab, on Kaggle or on another computer run here, unedited."""

import re
import shlex
from collections.abc import Mapping

from packaging.requirements import InvalidRequirement, Requirement

# The launcher sets this to the place of its inputs.
MOUNT_VARIABLE = "_LEDGERBOOK_INPUTS"
_INSTALL = re.compile(
    r"(?m)^([ \t]*)((?:[!%] ?(?:python3? -m |\{sys\.executable\} -m |uv )?)?"
    r"(?:pip3?|conda|mamba) +(?:-q +)?install\b(?:.*\\\n)*.*)$"
)
# Only unindented ones: under `try` or `if`, the notebook is finding out where it runs.
_OF_COLAB = re.compile(
    r"(?m)^(?:from google\.colab import (?:drive|files)(?:, *(?:drive|files))?"
    r"|drive\.(?:mount|flush_and_unmount)\([^()\n]*\)|files\.download\(.*\))(?=[ \t]*(?:[#;]|$))"
)
_SEPARATORS = r"[\\/]+"


def without_installs(source: str) -> tuple[str, list[str]]:
    """Return the code with its installations turned off, and those commands.

    They would change the user's environment at every run.
    """
    commands = []

    def comment(found: re.Match[str]) -> str:
        whole = " ".join(found[2].replace("\\\n", " ").split())
        line, *rest = re.split(r" ?(?:&&|;(?= )) ?", whole, maxsplit=1)
        commands.append(line)
        indent = found[1]
        kept = "".join(_INSTALL.sub(comment, f"\n{indent}!{command}") for command in rest)
        return f"{indent}pass  # {line}{kept}" if indent else f"# {line}{kept}"

    return _INSTALL.sub(comment, source), commands


def packages_of(command: str) -> list[str] | None:
    """Return the packages that an installation names, or None if it does more than that."""
    try:
        words = shlex.split(command.partition(" install")[2], comments=True)
        names = [x for x in words if not re.fullmatch(r"-[qU]+|--quiet|--upgrade", x)]
        return [str(Requirement(name)) for name in names] if "pip" in command else None
    except (InvalidRequirement, ValueError):
        return None


def without_setup(source: str) -> tuple[str, list[str]]:
    """Return the code without its installations and Colab's mount, and what was left out."""
    code, skipped = without_installs(source)
    if re.match(r"\s*%%", code) and skipped:  # A cell magic needs a body.
        code += "\npass" if re.match(r"\s*%%(capture|time)", code) else ""
    skipped += [line for line in _OF_COLAB.findall(code) if not line.startswith("from ")]
    return _OF_COLAB.sub("pass", code), skipped


def _pattern(origin: str) -> str:
    folders = _SEPARATORS.join(map(re.escape, re.split(_SEPARATORS, origin.rstrip("\\/"))))
    # What follows a Windows folder is taken too, since its backslashes must be turned.
    rest = r"""(?:\\[^'"\n]*)?""" if re.match(r"[A-Za-z]:|.*\\", origin) else ""
    return rf"""(?:(?<![\w./\\:-])|(?<=sqlite:///)){folders}(?=[\\/'"),;]|\s|$)({rest})"""


def maps_in(source: str, maps: Mapping[str, str]) -> dict[str, str]:
    """Return those of the maps whose origin the code names."""
    return {origin: to for origin, to in maps.items() if re.search(_pattern(origin), source)}


def mapped(source: str, maps: Mapping[str, str]) -> str:
    """Return the code with each origin replaced. Of two that begin alike, the longer is taken."""
    origins = sorted(maps_in(source, maps), key=len, reverse=True)

    def replace(found: re.Match[str]) -> str:
        group = found.lastindex or 1
        return maps[origins[group - 1]] + re.sub(r"\\+", "/", found[group])

    return re.sub("|".join(map(_pattern, origins)), replace, source) if origins else source


def is_kaggles(path: str) -> bool:
    return f"{path}/".startswith("/kaggle/")
