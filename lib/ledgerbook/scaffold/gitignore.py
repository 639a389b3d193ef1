"""What git must be told of a project: what to leave out, and what to leave as it is."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.gate.credentials import is_credentials_file

_OURS = """
    /data/ /runs/ /report/_output/ /report.qmd /report_files/ /_stitched/ /.quarto/ /.venv/
    /.merging-*/ /.packing-*/ *.ledgerbook *.verdict.txt /outputs/*.html __pycache__/
    .ipynb_checkpoints/
"""
_CREDENTIALS = """
    .env .env.* !.env.example .envrc *.env kaggle.json .netrc .pgpass .pypirc .git-credentials
    credentials credentials.json token.json token.txt *_token.txt api_key.txt access_token
    client_secret*.json service[-_]account*.json secrets.json secrets.toml secrets.y*ml *.pem *.p12
    *.key id_rsa id_ed25519
"""
# On Windows git would rewrite line endings, and so change the digest of each file that a step read.
_ATTRIBUTES = ["* -text", "*.ipynb diff=jupyternotebook merge=jupyternotebook"]


def _add_lines(file: Path, lines: Iterable[str]) -> None:
    """Append those that the file lacks. What it has stays as it is, byte for byte."""
    content = file.read_bytes() if file.exists() else b""
    present = {" ".join(line.split()) for line in content.decode(errors="replace").splitlines()}
    if not (missing := [line for line in dict.fromkeys(lines) if line not in present]):
        return
    ending = "\r\n" if b"\r\n" in content else "\n"
    start = ending if content and not content.endswith(b"\n") else ""
    with file.open("ab") as stream:
        stream.write((start + "".join(line + ending for line in missing)).encode())
    if content:
        terminal.say(f"Added to {file.name}: {first_few(missing, 6, ' ')}")


def _pattern(root: Path, path: Path) -> str:
    name = re.sub(r"[][*?\\]| $", r"\\\g<0>", path.relative_to(root).as_posix())
    return f"/{name}/" if path.is_dir() else f"/{name}"


def credentials_under(root: Path) -> Iterator[Path]:
    """Yield the credentials files near the top of the folder that no usual pattern covers."""
    for path in sorted([*root.glob("*"), *root.glob("[!.]*/*")]):
        is_covered = any(fnmatchcase(path.name, pattern) for pattern in _CREDENTIALS.split())
        if path.is_file() and is_credentials_file(path) and not is_covered:
            yield path


def ignore(root: Path, private: Iterable[Path] = ()) -> None:
    """Have git ignore results, credentials, and these files and folders of the project."""
    patterns = [_pattern(root, path) for path in private]
    _add_lines(root / ".gitignore", [*_OURS.split(), *_CREDENTIALS.split(), *patterns])


def set_attributes(root: Path) -> None:
    _add_lines(root / ".gitattributes", _ATTRIBUTES)
