"""Reads and writes the small files that hold settings and records."""

import hashlib
import json
import re
import uuid
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from ledgerbook.errors import InputError, suggest

FORMAT = 1
# A generator leaves this file in what it writes, so that its data cannot pass for real.
GENERATED_MARK = "GENERATED.txt"
Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """Part of a file that people edit, where an unknown field is a misspelling."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Versioned(BaseModel):
    """A record that ledgerbook stores."""

    format: int = FORMAT


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digests(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def damaged_files(folder: Path, digests: dict[str, str]) -> list[str]:
    return [
        name
        for name, expected in digests.items()
        if not (folder / name).is_file() or file_digest(folder / name) != expected
    ]


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_record(path: Path, record: BaseModel) -> None:
    write_atomically(path, record.model_dump_json(indent=1))


def refuse_newer(path: Path, version: object) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this ledgerbook reads formats up to {FORMAT}. "
            "Upgrade ledgerbook to open it."
        )


def read_record(path: Path, model: type[Model]) -> Model | None:
    """The stored record, or None where it is absent or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    refuse_newer(path, content.get("format") if isinstance(content, dict) else None)
    try:
        return model.model_validate(content)
    except ValidationError:
        return None


def read_text(path: Path) -> str:
    """A file that a person saved: UTF-8 or UTF-16, with any line endings."""
    try:
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _Loader(yaml.SafeLoader):
    """YAML without its silent traps: repeated keys, 2e-5 as text, 010 as eight, 1:30 as 90."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"'{key.value}' is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        digits = node.value.replace("_", "")
        return int(digits) if re.fullmatch(r"[-+]?\d+", digits) else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{where}: not valid YAML: {str(error).splitlines()[0]}.") from None


def read_settings(path: Path, model: type[Model]) -> Model:
    """A YAML file that people edit, checked against its model."""
    content = parse_yaml(read_text(path), str(path))
    try:
        return model.model_validate({} if content is None else content)
    except ValidationError as error:
        # A misspelt field also shows as a missing one, and the misspelling is the cause.
        problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    field = ".".join(map(str, problem["loc"])) or "the file"
    if problem["type"] == "extra_forbidden":
        schema = model.model_json_schema()
        parts = [schema, *schema.get("$defs", {}).values()]
        known = [name for part in parts for name in part.get("properties", {})]
        raise InputError(
            f"{path}: unknown field '{field}'. {suggest(str(problem['loc'][-1]), known)}"
        )
    raise InputError(f"{path}: {field}: {problem['msg']}. See docs/configuration.md.")
