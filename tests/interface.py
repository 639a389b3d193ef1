"""Prints as JSON what the library on the path offers: names, arguments, commands and flags."""

import ast
import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import typer

import ledgerbook
from ledgerbook.cli import app


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        [x.name, x.kind.name, None if x.default is x.empty else repr(x.default)] for x in parameters
    ]


def described(name, value):
    if inspect.isfunction(value) or dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        yield name, arguments(value)
    else:
        yield name, []
    if inspect.isclass(value):
        for attribute, member in inspect.getmembers(value):
            is_code = inspect.isfunction(member) or inspect.ismethod(member)
            if not attribute.startswith("_"):
                yield f"{name}.{attribute}", arguments(member) if is_code else []


def names():
    root = Path(ledgerbook.__file__).parent
    for path in sorted(root.rglob("*.py")):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        for statement in ast.parse(path.read_text()).body:
            is_list = ast.unparse(statement).startswith("__all__ =")
            # This one loads torch, which a test may not have beside TensorFlow.
            if is_list and not module.endswith("checkpoints"):
                for name in ast.literal_eval(statement.value):
                    value = getattr(importlib.import_module(module), name)
                    yield from described(f"{module}.{name}", value)


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        given = [x for x in command.params if x.param_type_name == "argument"]
        yield (
            name,
            [[place, x.nargs, None if x.required else "optional"] for place, x in enumerate(given)],
        )
        for option in command.params:
            for flag in [*option.opts, *option.secondary_opts] if option not in given else ():
                yield f"{name} {flag}", [[option.is_flag, option.multiple, repr(option.default)]]


if __name__ == "__main__":
    print(json.dumps(dict([*names(), *commands()])))
