"""Evaluates the condition of a `.when` or a `.claim`. It is parsed, and never run as Python."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from ledgerbook.errors import suggest
from ledgerbook.project.ledger import KEY, Entry
from ledgerbook.runner.results import Results

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
# A part of a key may start with a digit or be a word of Python, so its dots are hidden.
_TOKEN = re.compile(rf"'[^']*'|ran\([^)]*\)|(?P<key>\b{KEY.pattern})")
_DOT = "·"


def look_up(key: str, results: Results) -> Entry:
    if key in results.ledger:
        return results.ledger[key]
    if trouble := results.names.troubles.get(key):
        raise ValueError(trouble)
    step, _, name = key.rpartition(".")
    variables = results.steps[step].variables.changes if step in results.steps else {}
    known = [*results.ledger, *(f"{step}.{x.lower()}" for x in variables if x.lower() != name)]
    behind = results.missing(key.partition(".")[0]) or [
        name for name, result in results.steps.items() if result.plan.why_stale
    ]
    hint = f" If {behind[0]} records it, use {results.run.command('run')} first." if behind else ""
    raise ValueError(f"the ledger has no key '{key}'. {suggest(key, known)}{hint}")


def keys_in(condition: str) -> list[str]:
    return list(dict.fromkeys(found["key"] for found in _TOKEN.finditer(condition) if found["key"]))


def grounds(condition: str, results: Results) -> list[str]:
    """Return what each term of the condition stands for, such as "low(toy.kl) is 0.100"."""
    terms = []
    for found in _TOKEN.finditer(condition):
        if entry := results.ledger.get(key := found["key"] or ""):
            end = re.search(r"\b(low|high)\s*\(\s*$", condition[: found.start()])
            if end and entry.interval:
                low, _, high = entry.interval.text.partition(" to ")
                terms.append(f"{end[1]}({key}) is {low if end[1] == 'low' else high}")
            else:
                terms.append(f"{key} is {entry.text}")
    return list(dict.fromkeys(terms))


def _shown(node: ast.expr) -> str:
    return ast.unparse(node).replace(_DOT, ".")


def _ran(name: str, results: Results) -> bool:
    project = results.run.project
    if name in project.suite.studies:
        return not results.missing(name)
    if steps := [step.name for step in project.steps.values() if step.is_named(name)]:
        return results.steps.keys() >= set(steps)
    if project.left_out(name):
        return False
    known = [*project.suite.studies, *project.steps]
    raise ValueError(f"there is no study or step '{name}'. {suggest(name, known)}")


def _evaluate(node: ast.expr, results: Results) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name():
            return look_up(_shown(node), results).value
        case ast.Call(func=ast.Name(id="ran"), args=[name], keywords=[]):
            return _ran(ast.unparse(name), results)
        case ast.Call(func=ast.Name(id="abs"), args=[inner], keywords=[]):
            return abs(_evaluate(inner, results))
        case ast.Call(func=ast.Name(id="low" | "high" as end), args=[ast.Name() as key]):
            if interval := look_up(_shown(key), results).interval:
                return getattr(interval, end)
            raise ValueError(f"{_shown(key)} has no interval. Record one, or use the value.")
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _evaluate(operand, results)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_evaluate(operand, results)
        case ast.BoolOp(op=joiner, values=parts):
            combine = all if isinstance(joiner, ast.And) else any
            return combine(_evaluate(part, results) for part in parts)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            sides = _evaluate(left, results), _evaluate(right, results)
            if any(isinstance(side, str) for side in sides):
                raise ValueError(f"`{_shown(node)}` does arithmetic with text.")
            return _OPERATORS[type(sign)](*sides)
        case ast.Compare(left=left, ops=signs, comparators=rest) if all(
            type(sign) in _OPERATORS for sign in signs
        ):
            terms = [_evaluate(term, results) for term in (left, *rest)]
            if len({isinstance(term, str) for term in terms}) > 1:
                raise ValueError(f"`{_shown(node)}` compares text with a number.")
            return all(_OPERATORS[type(x)](*terms[at : at + 2]) for at, x in enumerate(signs))
    raise ValueError(
        f"a condition cannot hold `{_shown(node)}`. Use keys, literals, comparisons, + - * /, "
        "and, or, not, abs(), low(KEY), high(KEY) and ran(STUDY)."
    )


def holds(condition: str, results: Results) -> bool:
    text = _TOKEN.sub(lambda x: x[0].replace(".", _DOT) if x["key"] else x[0], condition)
    try:
        return bool(_evaluate(ast.parse(" ".join(text.split()), mode="eval").body, results))
    except (SyntaxError, TypeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"cannot read the condition `{condition}`: {error.args[0]}.") from None
