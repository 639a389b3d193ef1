"""Finds results and markup that were typed into the descriptions of values."""

import ast
from collections.abc import Iterator

from ledgerbook.project.fingerprints import parse
from ledgerbook.project.ledger import without_literal_marks
from ledgerbook.report.prose.markup import markup_in
from ledgerbook.report.prose.typed import typed_numbers
from ledgerbook.runner.quoted import QUOTED, quoted_descriptions
from ledgerbook.runner.results import Result, Results


def _strings(result: Result) -> set[str]:
    """Return the strings in the step's code. What the code puts between them is not typed."""
    trees = filter(None, (parse(x.source) for x in result.notebook.cells if x.is_executed))
    constants = (x.value for tree in trees for x in ast.walk(tree) if isinstance(x, ast.Constant))
    return {text for text in constants if isinstance(text, str)}


def description_faults(results: Results) -> Iterator[str]:
    written = {key: [x] for key, x in quoted_descriptions(results.run.project.root).items()}
    strings: dict[str, set[str]] = {}
    for key, entry in results.ledger.items():
        numbers = typed_numbers(entry.description)
        markup = markup_in(entry.description, results.ledger)
        if entry.cell or not (numbers or markup):
            continue
        if entry.step != QUOTED:
            if entry.step not in strings:
                strings[entry.step] = _strings(results.steps[entry.step])
            written[key] = [
                x for x in strings[entry.step] if without_literal_marks(x) in entry.description
            ]
        if markup and any(markup in text for text in written[key]):
            yield (
                f"{results.place(key)}: `{markup}` would be printed as it is in the description "
                f"of {key}. Take it out."
            )
        typed = {number for text in written[key] for number in typed_numbers(text)}
        for number in (number for number in numbers if number in typed):
            yield (
                f"{results.place(key)}: {number} is typed in the description of {key}. Put it in "
                f"from a variable, or if it is no result, write [{number}]{{.literal}}."
            )
