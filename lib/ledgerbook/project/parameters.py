"""Reads a notebook's parameters cell, and checks values against the types that it declares."""

import ast
import contextlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ledgerbook import parameters as types
from ledgerbook.errors import InputError, suggest
from ledgerbook.gate.hiding import as_shown
from ledgerbook.parameters import BUDGET, LOCAL, PART
from ledgerbook.project.notebooks import Notebook

_TYPES: dict[str, Any] = {
    **{name: value for name, value in vars(types).items() if hasattr(value, "__metadata__")},
    **{kind.__name__: kind for kind in (bool, int, float, str, list, dict)},
    "Literal": Literal,
}
# YAML 1.2 reads these as text. Where text does not fit, they mean what they did in YAML 1.1.
_FLAGS = {"yes": True, "on": True, "no": False, "off": False}


def _annotation(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(), attr=name):
            if name not in _TYPES:
                raise ValueError(f"unknown type '{name}'. {suggest(name, _TYPES)}")
            return _TYPES[name]
        case ast.Subscript(value=outer, slice=inner):
            return _annotation(outer)[_annotation(inner)]
        case ast.Tuple(elts=parts):
            return tuple(map(_annotation, parts))
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _annotation(left) | _annotation(right)
    return ast.literal_eval(node)


def _unfit_part(value: object) -> str | None:
    """Say what in the value would not reach the notebook as it is, since runs keep it as JSON."""
    if isinstance(value, dict):
        for key in (x for x in value if not isinstance(x, str)):
            return (
                f'the keys of a dict must be text. Write "{key}" in quotation marks, and convert '
                "it in the notebook"
            )
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            if isinstance(item, float) and not math.isfinite(item):
                return f"{item} is not a finite number"
            if unfit := _unfit_part(item):
                return unfit
    elif not isinstance(value, str | int | float | None):
        return f"write a list or text in place of the {type(value).__name__}"
    return None


def is_same(first: object, second: object) -> bool:
    """Return whether the values are alike in type and order too, which 1, 1.0 and True are not."""
    return repr(first) == repr(second)


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any

    def validate(self, value: object, where: str) -> Any:
        """Return the value, if it has the declared type. Only whole numbers convert, to floats."""
        if unfit := _unfit_part(value):
            raise InputError(f"{where}: {self.name} cannot be {self._shown(value)}: {unfit}.")
        adapter = TypeAdapter(self.annotation, config=ConfigDict(strict=True, allow_inf_nan=False))
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]
        if isinstance(value, str) and value.lower() in _FLAGS:
            with contextlib.suppress(ValidationError):
                return adapter.validate_python(_FLAGS[value.lower()])
        item = f"at {problem['input']!r}, " if problem["input"] is not value else ""
        reason = problem["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{where}: {self.name} cannot be {self._shown(value)}: {item}{reason[0].lower()}"
            f"{reason[1:]}. The default is {self._shown(self.default)}."
        )

    def _shown(self, value: object) -> str:
        return repr(as_shown(self.name, value))

    @property
    def _marks(self) -> list[object]:
        return list(getattr(self.annotation, "__metadata__", ()))

    @property
    def is_local(self) -> bool:
        return LOCAL in self._marks

    @property
    def is_part(self) -> bool:
        return PART in self._marks

    def is_cut(self, value: Any, whole: Any) -> bool:
        """Return whether the value takes a budget below that of the protocol."""
        if BUDGET not in self._marks:
            return False
        if value is None or whole is None:  # None stands for no limit.
            return value is not None
        if isinstance(value, list):
            return len(value) < len(whole)
        return bool(value < whole)


def declare(statement: ast.stmt) -> Parameter:
    match statement:
        case ast.AnnAssign(target=ast.Name(id=name), annotation=kind, value=ast.expr() as value):
            annotation = _annotation(kind)
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            annotation = None
        case _:
            raise ValueError("write each line as `name: type = literal`.")
    try:
        default = ast.literal_eval(value)
    except ValueError:
        raise ValueError(
            "a derived value would ignore overrides. Keep literals here, and derive it in a "
            "later cell."
        ) from None
    if json.loads(json.dumps(default)) != default:
        raise ValueError("use lists in place of tuples, and text as the keys of a dict.")
    if annotation is None and default is None:
        raise ValueError("give it a type, such as `str | None`.")
    return Parameter(name, annotation or type(default), default)


def declared_parameters(notebook: Notebook, where: str) -> dict[str, Parameter]:
    cells = [cell for cell in notebook.cells if "parameters" in cell.tags]
    if not cells:
        return {}
    if len(cells) > 1:
        raise InputError(f"{where} has {len(cells)} cells tagged 'parameters'. Tag only one.")
    where = f"{where}, {cells[0].place}"
    try:
        statements = ast.parse(cells[0].source).body
    except SyntaxError as error:
        raise InputError(f"{where}, line {error.lineno}: {error.msg}.") from None
    declared = {}
    problems = []
    for statement in statements:
        try:
            parameter = declare(statement)
            parameter.validate(parameter.default, where)
            declared[parameter.name] = parameter
        except InputError as error:
            problems.append(str(error))
        except (ValueError, TypeError) as error:
            problems.append(f"{where}: `{ast.unparse(statement)}`: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return declared


def validate_all(
    declared: Mapping[str, Parameter], values: Mapping[str, object], where: str
) -> dict[str, Any]:
    if unknown := values.keys() - declared.keys():
        name = min(unknown)
        raise InputError(f"{where} has no parameter '{name}'. {suggest(name, declared)}")
    return {
        name: parameter.validate(values.get(name, parameter.default), where)
        for name, parameter in declared.items()
    }
