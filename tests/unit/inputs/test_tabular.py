"""Texts from files as people save them."""

import csv
import io
import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular import packed
from ledgerbook.inputs.tabular.files import open_table, open_texts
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
        ("in.json", json.dumps([{"id": n, "text": x} for n, x in ROWS], indent=2)),
        ("in.parquet", pd.DataFrame(ROWS, columns=["id", "text "]).to_parquet()),
        ("in.xlsx", workbook([["Notes"]], [["March"], [], ["id", "TEXT"], *ROWS, [None, None]])),
    ],
    ids=["jsonl", "json", "parquet", "xlsx"],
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


SENTENCES = {
    "french": "Ma carte a été refusée à l\N{RIGHT SINGLE QUOTATION MARK}hôtel, où dois-je écrire ?",
    "german": "Ich möchte die Gebühr für meine Überweisung zurück, sie ist zu groß.",
    "polish": "Zgubiłem kartę i chciałbym ją zablokować, proszę o szybką odpowiedź.",
    "turkish": "Kartımı kaybettim, şifremi değiştirmek için ne yapmalıyım?",  # noqa: RUF001
    "russian": "Я потерял карту и хочу её заблокировать, помогите пожалуйста.",
    "japanese": "カードをなくしました。再発行の手続きを教えてください。",
    "english": "I was charged £20 \N{EN DASH} twice \N{EN DASH} at the café.",
}


@pytest.mark.parametrize(
    ("language", "encoding"),
    [
        ("english", "cp1252"),
        ("french", "cp1252"),
        ("french", "mac-roman"),
        ("german", "mac-roman"),
        ("polish", "cp1250"),
        ("polish", "iso8859-2"),
        ("polish", "utf-16-le"),
        ("turkish", "cp1254"),
        ("russian", "cp1251"),
        ("japanese", "cp932"),
    ],
)
def test_an_encoding_is_found_however_late_its_first_accent_comes(tmp_path, language, encoding):
    texts = ["plain"] * 20_000 + [SENTENCES[language]] * 3
    assert read(tmp_path, "in.txt", "\n".join(texts).encode(encoding)) == texts


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman"])
@pytest.mark.parametrize("word", ["naïve", "café", "Zoë", "crème", "£20", "20°C", "São"])
def test_one_accented_word_is_read_rightly_or_the_candidates_are_named(tmp_path, word, encoding):
    texts = ["where is my card"] * 20 + [f"my payment to {word} failed"]
    content = "\n".join(texts).encode(encoding)
    try:
        assert read(tmp_path, "in.txt", content) == texts
    except InputError as error:
        assert str(error).count(" reads “") > 1
        assert "--encoding" in str(error)
    assert read(tmp_path, "in.txt", content, encoding=encoding) == texts


def test_a_doubt_shows_each_reading(tmp_path):
    with pytest.raises(InputError, match="windows-1252 reads “naïve”, windows-1257 reads “naļve”"):
        read(tmp_path, "in.txt", "my payment to naïve failed".encode("cp1252"))


def test_a_given_encoding_is_used_and_a_wrong_one_is_named(tmp_path):
    assert read(tmp_path, "in.txt", "Þú".encode("cp861"), encoding="cp861") == ["Þú"]
    with pytest.raises(InputError, match="cannot be read as 'latin-99'"):
        read(tmp_path, "in.txt", "a", encoding="latin-99")
    with pytest.raises(InputError, match="line 1: read as cp1252, but looks like UTF-8"):
        read(tmp_path, "in.txt", "café", encoding="cp1252")


def test_stray_bytes_cost_no_row_and_their_line_is_named(tmp_path, capsys):
    whole = [SENTENCES["german"]] * 30
    content = "\n".join(whole).encode() + b"\ncut \xc3"
    assert read(tmp_path, "a.txt", content, encoding="utf-8") == [*whole, "cut \ufffd"]
    assert "line 31: \ufffd stands for bytes" in capsys.readouterr().err
    assert len(read(tmp_path, "b.txt", "\n".join(whole).encode("cp1252") + "\né".encode())) == 31
    assert "line 31: read as cp1252, but looks like UTF-8" in capsys.readouterr().err


@pytest.mark.parametrize(
    "texts", [['"opens', "between", 'closes"'], ['"Good" it is not', 'a 5" nail'], ['"never shut']]
)
def test_quotation_marks_in_a_tsv_merge_no_rows(tmp_path, texts):
    content = "text\tlabel\n" + "".join(f"{text}\tx\n" for text in [*texts, "last"])
    found = read(tmp_path, "in.tsv", content)
    plain = pd.read_csv(tmp_path / "in.tsv", sep="\t", quoting=csv.QUOTE_NONE)
    assert found == plain["text"].tolist() == [*texts, "last"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ('text,label\n"a,x\nb,y\nc",z\n', "line 2: a quoted text takes in the next lines"),
        ("text,label,\na,x,\nb,y,more\n", "line 3: text in a column without a name"),
    ],
)
def test_text_that_may_be_lost_is_named(tmp_path, capsys, content, warning):
    read(tmp_path, "in.csv", content)
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize("name", ["in.csv", "in.tsv", "in.xlsx"])
def test_without_a_header_the_first_row_is_data(tmp_path, name):
    rows = [["ham", "Yes, at one, or two"], ["spam", "Win; now"], ["ham", "text"]]
    if name == "in.xlsx":
        (tmp_path / name).write_bytes(workbook(rows))
    else:
        separator = "," if name == "in.csv" else "\t"
        pd.DataFrame(rows).to_csv(tmp_path / name, sep=separator, header=False, index=False)
    with open_table(tmp_path / name, None) as table:
        assert dict(table.cells(["1", "2"])) == dict(enumerate(rows, start=1))


def test_a_small_parquet_file_that_expands_to_two_gigabytes_is_refused(tmp_path):
    column = pa.DictionaryArray.from_arrays([0] * 20_000, ["word " * 20_000])
    pq.write_table(pa.table({"text": column}), content := io.BytesIO(), store_schema=False)
    assert len(content.getvalue()) < 100_000
    with pytest.raises(InputError, match="unpacks to over 1 GB"):
        read(tmp_path, "in.parquet", content.getvalue())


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
        ("in.json", '[{"text": "a"}, "b"]', "item 2: not a JSON object"),
        ("in.json", '[{"text": "a"}, {"te', "not whole JSON"),
        ("in.jsonl", '{"text": "a"}\n{"text": ', "line 2: not a JSON object"),
        ("in.jsonl", '{"text": "a"}\n{"text": ["b"]}', "line 2: 'text' holds a list"),
        ("in.parquet", "PAR1", "not whole Parquet"),
        ("in.xlsx", workbook([["text"]], [["text"]]), "each of the sheets Sheet1, Sheet2"),
        ("in.xls", "", "Save it as CSV or xlsx"),
        ("in.txt", "A plain line\nA NUL\0 in another\n" + "And more\n" * 9, "line 2: a NUL byte"),
        ("in.txt", "a\n" + "b" * 1_000_001, "line 2: over 1,000,000 characters"),
        ("in.xlsx", "PK", "not whole xlsx"),
    ],
    ids=range(15),
)
def test_bad_input_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
