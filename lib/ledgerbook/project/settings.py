"""Reads the YAML files that people edit."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ledgerbook.errors import InputError, suggest
from ledgerbook.files import Model, read_text


class Strict(BaseModel):
    """Part of a file that people edit, where an unknown field is a misspelling."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def parse_yaml(text: str, where: str) -> Any:
    """Read YAML 1.2, in which 2e-5 is a number, 010 is ten, and a repeated key is an error."""
    # Not at the top: a submission on Kaggle reads no settings, and cannot install this.
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    class Constructor(SafeConstructor):
        """Leaves a date as the text that was typed."""

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = Constructor
    try:
        return reader.load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}.") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{where}: not valid YAML: {str(error).splitlines()[0]}.") from None


def read_settings(path: Path, model: type[Model]) -> Model:
    """Read a YAML file that people edit, checked against its model."""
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
