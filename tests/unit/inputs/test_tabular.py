"""Texts from files as people save them."""

import io
import json
import zipfile

import openpyxl
import pandas as pd
import pytest

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular import packed
from ledgerbook.inputs.tabular.files import open_texts
from ledgerbook.spreadsheets import csv_text

TEXTS = ["Where, oh where?", "", 'a "b"\nc', "NA", "007", "é 中"]
TABLE = 'id,text\n1,"Where, oh where?"\n2,\n3,"a ""b""\nc"\n4,NA\n5,007\n6,é 中\n'


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_texts(str(tmp_path / name), **options) as texts:
        return list(texts)


def with_delimiter(delimiter):
    return TABLE.replace(",", delimiter).replace(f"Where{delimiter}", "Where,")


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


ROWS = [[number, text] for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", "\n\n".join(json.dumps({"id": n, "Text": x or None}) for n, x in ROWS)),
        ("in.parquet", pd.DataFrame(ROWS, columns=["id", "text "]).to_parquet()),
        ("in.xlsx", workbook([["Notes"]], [["March"], [], ["id", "TEXT"], *ROWS, [None, None]])),
    ],
    ids=["jsonl", "parquet", "xlsx"],
)
def test_every_format_gives_the_same_texts(tmp_path, name, content):
    assert read(tmp_path, name, content) == TEXTS


def test_numbers_are_read_as_they_were_shown(tmp_path):
    lines = '{"text": 1.0}\n{"text": 1}\n{"text": true}\n'
    assert read(tmp_path, "in.jsonl", lines) == ["1.0", "1", "true"]
    book = openpyxl.load_workbook(io.BytesIO(workbook([["text"], [7], [1], [2], ["=no formula"]])))
    sheet = book.worksheets[1]
    sheet["A2"].number_format, sheet["A3"].number_format = "000", "0.0"
    book.save(content := io.BytesIO())
    assert read(tmp_path, "in.xlsx", content.getvalue()) == ["007", "1.0", "2", "=no formula"]


def test_windows_1252_is_read_from_its_first_accent(tmp_path):
    texts = ["plain", "café – 5 €", "“naïve”"]
    assert read(tmp_path, "in.txt", "\n".join(texts).encode("cp1252")) == texts


def test_a_workbook_that_unpacks_past_the_limit_is_not_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(packed, "_MOST_UNPACKED", 10**6)
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", "0" * 2 * 10**6)
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path, "in.xlsx", content.getvalue())


def test_no_text_is_written_as_a_formula():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =x", "\tx", "-0.5", -1, "a=b"]
    expected = "'=1+1,'+A1,'-2+3,'@SUM(A1),' =x,'\tx,-0.5,-1,a=b\n"
    assert csv_text([cells]) == expected


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.rstrip(),
        TABLE.replace("4,", "\n4,") + "\n\n",
        TABLE.replace("id,text", '"ID", Text '),
        "Tickets of March\n\n" + TABLE,
        'Tickets, "March\n' + TABLE,
        "sep=;\nTickets;\n" + with_delimiter(";") + ";\n",
        with_delimiter(";"),
        with_delimiter("\t"),
    ],
)
def test_every_way_to_save_a_table_gives_the_same_texts(tmp_path, content):
    assert read(tmp_path, "in.csv", content) == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "options", "texts"),
    [
        ("in.txt", 'one, "two\n\n  \nthree', {}, ['one, "two', "", "  ", "three"]),
        ("in.txt", "a\u2028b\x0cc\n", {}, ["a\u2028b\x0cc"]),
        ("in.txt", "id,text\n1,a\n", {}, ["a"]),
        ("in.csv", 'text\na, b\n\n""\n"c"\n', {}, ["a, b", "", "", "c"]),
        ("in.csv", "text\na\n", {"lines": True}, ["text", "a"]),
        ("in.txt", "text,My Query\na,b\n", {"column": "my query"}, ["b"]),
        ("in.csv", "text\n", {}, []),
        ("in.txt", "", {}, []),
    ],
)
def test_lines_and_single_columns_keep_their_blanks(tmp_path, name, content, options, texts):
    assert read(tmp_path, name, content, **options) == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "id,query\n1,a\n", "no column 'text'; its columns are 'id', 'query'. Name"),
        ("in.csv", "text,Text\na,b\n", "two columns named 'text'"),
        ("in.csv", 'id,text\n1,"a\nb"\n2,c, d\n', "line 4: 3 fields under a header of 2"),
        ("in.csv", "Title\nid,text\n1,a\n2\n", "line 4: the row ends before"),
        ("in.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: a quotation mark is out of place"),
        ("in.txt", "é\n".encode() + "café".encode("cp1252"), "line 2: not UTF-8"),
        ("in.txt", "café\n".encode("cp1252") + "é".encode(), "line 2: .* or a mix"),
        ("in.txt", "a\nжизнь".encode("cp1251"), "line 2: not UTF-8"),
        ("in.jsonl", '{"text": "a"}\n{"text": ', "line 2: not a JSON object"),
        ("in.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2: 'text' holds a list"),
        ("in.parquet", "PAR1", "not whole Parquet"),
        ("in.xlsx", workbook([["text"]], [["text"]]), "each of the sheets Sheet1, Sheet2"),
        ("in.xls", "", "Save it as CSV or xlsx"),
        ("in.txt", "ab".encode("utf-16")[:-1], "line 1: not UTF-8"),
        ("in.txt", "ab".encode("utf-16-le"), "line 1: a NUL byte"),
        ("in.txt", "a\n" + "b" * 1_000_001, "line 2: over 1,000,000 characters"),
        ("in.xlsx", "PK", "not whole xlsx"),
    ],
    ids=range(17),
)
def test_bad_input_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
