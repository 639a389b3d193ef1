"""Typed numbers: what each is tied to, and the edits that replace or mark them."""

import json

import pytest

from ledgerbook.check.prose_edits import edit_prose
from ledgerbook.project.notebooks import parse_notebook
from ledgerbook.project.printed_numbers import earlier_numbers, numbers_of, remember_numbers
from ledgerbook.report.prose.ties import Tier
from ledgerbook.report.prose.typed import LITERAL, marks, typed_in, typed_results, with_marks
from strangers import notebook

MANY = " ".join(f"0.{n}" for n in range(100, 300))


def read(*cells):
    return parse_notebook(notebook(*cells), "")


def tie(prose, saved, now=None, between=0, code="report()"):
    others = [f"x = {n}" for n in range(between)]
    before, today = (read((code, x), *others, ("md", prose)) for x in (saved, now or saved))
    tier = Tier(today.cells, numbers_of(today), numbers_of(before))
    [found] = tier.ties(today.cells[-1])
    return "unchecked" if found.source is None else "holds" if found.now is None else found.now


@pytest.mark.parametrize(
    ("prose", "saved", "now", "expected"),
    [
        ("It is 0.915.", "Accuracy: 0.9146", "Accuracy: 0.9149", "holds"),
        ("It is 91.5%.", "Accuracy: 0.9146", "Accuracy: 0.8801", "0.8801"),
        ("It is 91,46 %.", "Accuracy: 91.46", "Accuracy: 88.01", "88.01"),
        ("It is 0.9146.", "Accuracy: 91.46%", "Accuracy: 88.01%", "88.01%"),
        ("It has 10,127 rows.", "(10127, 21)", "(9000, 21)", "9000"),
        ("It is 0.915.", "0.9146", "np.float64(0.9146)", "holds"),
        ("It is 0.88.", "Accuracy: 0.9146", "Accuracy: 0.8801", "holds"),  # It was corrected.
        ("It is −0.412.", "r = -0.4120", "r = 0.4120", "0.4120"),
        ("The tree has 0.912.", "tree 0.912\nnet 0.887", "net 0.912\ntree 0.887", "0.887"),
        ("The best has 0.912.", "Best: tree, 0.912", "Best: net, 0.934", "0.934"),
        ("It is 0.912.", "Score: 0.912", "Done", ""),
        ("The cut is 0.70.", "Cut: 0.70\nF: 0.6519", "Cut: 0.78\nF: 0.6951", "0.78"),
        ("About 0.7 of them.", "Cut: 0.70\nF: 0.6919", None, "unchecked"),
        ("About 0.5 of them.", "Loss: 0.4871", None, "unchecked"),
        ("It is 0.69.", "A: 0.6919\nB: 0.6871", None, "unchecked"),
        ("It is 0.212.", MANY, None, "unchecked"),
        ("See commit 12e4567.", "Rows: 25", None, "unchecked"),
        ("It is 25%.", "Rows: 25", None, "unchecked"),
        ("They earn $120K.", "$120K +: 727", None, "unchecked"),
    ],
)
def test_a_number_is_tied_only_to_what_it_repeats(prose, saved, now, expected):
    assert tie(prose, saved, now) == expected


def test_the_fewer_its_digits_the_nearer_its_result_must_be():
    found = [
        [tie(f"It is {typed}.", "0.9146", between=n) == "holds" for n in (0, 1, 5)]
        for typed in ("0.91", "0.915", "0.9146")
    ]
    assert found == [[True, False, False], [True, True, False], [True, True, True]]
    assert tie("We hold out 15%.", "0.1513", code="split(test_size=0.15)") == "unchecked"


def test_a_tie_outlives_the_saved_outputs_and_a_new_cell_above(tmp_path):
    prose = ("md", "It is 0.915.")
    remember_numbers(tmp_path, "a.b", read(("report()", "0.9146"), ("other()", "17.25"), prose))
    today = read(("first()", "0.5"), ("report()", "0.8801"), prose)
    remember_numbers(tmp_path, "a.b", today)
    earlier = earlier_numbers(tmp_path, "a.b")
    assert [number.text for cell in earlier for number in cell.numbers] == ["0.9146"]
    [found] = Tier(today.cells, numbers_of(today), earlier).ties(today.cells[-1])
    assert (found.sentence, found.was, found.now) == ("It is 0.915.", "0.9146", "0.8801")


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("From $120K - $160K.", "From [$120K]{.literal} - [$160K]{.literal}."),
        ("[a](x/0.5) **0.5** Python 3.12", "[a](x/0.5) **[0.5]{.literal}** Python 3.12"),
        ("`f(0.5, 0.25)` and $a=0.5$", "[`f(0.5, 0.25)`]{.literal} and [$a=0.5$]{.literal}"),
        ("$$\na = 0.5\n$$", "[$$\na = 0.5\n$$]{.literal}"),
    ],
)
def test_marking_every_number_leaves_none_typed(text, marked):
    assert with_marks(text, range(len(typed_in(text))), LITERAL) == marked
    assert typed_in(marked) == []


def test_the_mark_that_is_suggested_for_money_takes_in_its_sign():
    [message] = typed_results("From $60K - $120K.", {}, "a.b")
    assert message.endswith("write [$120K]{.literal}.")


PROSE = 'Ünï 😀 "q" \\ <b>0.5</b>\nand 0.25'
CONTENT = json.loads(notebook(("x = 0.5", "0.5"), ("md", PROSE)))
AS_ONE_STRING = {
    **CONTENT,
    "cells": [x | {"source": "".join(x["source"])} for x in CONTENT["cells"]],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ipynb", json.dumps(CONTENT, indent=1, ensure_ascii=False).replace("\n", "\r\n")),
        ("a.ipynb", "\ufeff" + json.dumps(AS_ONE_STRING).replace("<", "\\u003c")),
        ("a.py", "# %%\nx = 0.5\n\n# %% [markdown]\n# " + PROSE.replace("\n", "\n# ") + "\n"),
        ("a.py", '# %%\r\nx = 0.5\r\n\r\n# %% [markdown]\r\n"""\r\n' + PROSE + '\r\n"""\r\n'),
    ],
)
def test_an_edit_touches_no_other_byte_of_the_file(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(text.encode())
    edit_prose(path, {1: marks(PROSE, [0, 1], LITERAL)}, is_notebook=True)
    expected = text.replace(">0.5", ">[0.5]{.literal}").replace("0.25", "[0.25]{.literal}")
    assert path.read_bytes() == expected.encode()
