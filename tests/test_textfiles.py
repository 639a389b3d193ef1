"""Texts from files as people save them."""

import pytest

from ledgerbook.errors import InputError
from ledgerbook.textfiles import open_texts

TEXTS = ["Where, oh where?", "", 'a "b"\nc', "NA", "007", "é 中"]
TABLE = 'id,text\n1,"Where, oh where?"\n2,\n3,"a ""b""\nc"\n4,NA\n5,007\n6,é 中\n'


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_texts(str(tmp_path / name), **options) as texts:
        return list(texts)


def with_delimiter(delimiter):
    return TABLE.replace(",", delimiter).replace(f"Where{delimiter}", "Where,")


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
        ("in.csv", "id,query\n1,a\n", "no column 'text'; its first row is: id, query. Name"),
        ("in.csv", "text,Text\na,b\n", "two columns named 'text'"),
        ("in.csv", 'id,text\n1,"a\nb"\n2,c, d\n', "line 4: 3 fields under a header of 2"),
        ("in.csv", "Title\nid,text\n1,a\n2\n", "line 4: the row ends before"),
        ("in.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3: a quotation mark is out of place"),
        ("in.txt", "a\ncafé\n".encode("cp1252"), "line 2: not UTF-8"),
        ("in.txt", "ab".encode("utf-16")[:-1], "line 1: not UTF-8"),
        ("in.txt", "ab".encode("utf-16-le"), "line 1: not UTF-8"),
        ("in.txt", "a\n" + "b" * 1_000_001, "line 2: over 1,000,000 characters"),
        ("in.xlsx", "PK", "Export it as CSV"),
    ],
    ids=range(10),
)
def test_bad_input_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
