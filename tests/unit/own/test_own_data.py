"""`init`, and what becomes of the rows of a user's file. The texts here are generated."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import PUBLISHED, REPOSITORY
from ledgerbook.errors import InputError
from ledgerbook.evaluation.holdout import hold_out
from ledgerbook.files import folder_digests
from ledgerbook.inputs.words import tokens
from ledgerbook.own import reading
from ledgerbook.own.dividing import divide, rows_of
from ledgerbook.own.reading import find_columns, read_labelled
from ledgerbook.project.suite import Project

from intents.sample import generate_texts


def tickets(names=("NA", "007"), n_rows=125):
    rows = generate_texts(n_rows, len(names), seed=0)[0]
    return pd.DataFrame({"text": rows.texts, "label": np.array(names)[rows.labels]})


def divided(tmp_path, frame, test=None, **columns):
    def read(name, rows):
        rows.to_csv(tmp_path / name, index=False)
        return read_labelled(tmp_path / name, "text", "label", **columns)

    return divide(read("a.csv", frame), None if test is None else read("b.csv", test), 0.2, 5, 0)


def with_rows(frame, *rows):
    return pd.concat([frame, pd.DataFrame(rows, columns=frame.columns)], ignore_index=True)


def test_a_project_on_own_data_holds_no_word_of_the_published_data(tmp_path, cli):
    tickets().to_csv(tmp_path / "in.csv")
    cli(tmp_path, "init", "mine", "--data", "in.csv")
    files = [x for x in (tmp_path / "mine").rglob("*.*") if x.is_file()]
    assert {x.name: found for x in files if (found := PUBLISHED.findall(x.read_text()))} == {}
    for profile in ("smoke", "laptop", "full"):
        assert "corpus.rows" in cli(tmp_path / "mine", "run", "--dry-run", "-p", profile)


def test_plain_init_copies_the_studies_and_never_overwrites(tmp_path, cli):
    cli(tmp_path, "init", "mine")
    ours = folder_digests(tmp_path / "mine")
    assert Project(tmp_path / "mine").steps.keys() == Project(REPOSITORY).steps.keys()
    for name in (name for name in ours if not name.startswith(".git")):
        assert (tmp_path / "mine" / name).read_bytes() == (REPOSITORY / name).read_bytes()

    (tmp_path / "other/report").mkdir(parents=True)
    (tmp_path / "other/report/abstract.md").write_text("Mine.")
    before = folder_digests(tmp_path)
    for folder in ("mine", "other", "other/report/abstract.md"):
        assert "would be overwritten" in cli(tmp_path, "init", folder, status=2)
    assert folder_digests(tmp_path) == before


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ("a b", "", "its columns are 'a', 'b'. Say so with --text COLUMN and --label COLUMN"),
        ("query message", "--label message", "Say so with --text COLUMN"),
        ("text label", "--label lable", "its columns are 'text', 'label'"),
        ("text label", "--label text", "a column of their own"),
        ("text label", "--group user", "has no column 'user'"),
        ("label text", "", "0 classes with 5 or more independent texts"),
        ("text label", "--test absent.csv", "Cannot read absent.csv"),
        ("text label", "--id ticket", "has no column 'ticket'"),
        ("text label", "--encoding ansi-x", "cannot be read as 'ansi-x'"),
        ("text label", "--studies eeg", "There is no study 'eeg'"),
        ("a b", "", "If it has no header, add --no-header"),
    ],
)
def test_init_refuses_before_it_writes(tmp_path, cli, columns, arguments, message):
    tickets().to_csv(tmp_path / "in.csv", header=columns.split(), index=False)
    command = "init", "mine", "--data", "in.csv", *arguments.split()
    assert message in cli(tmp_path, *command, status=2)
    assert not (tmp_path / "mine").exists()


def test_init_says_how_it_read_the_file_and_stores_that(tmp_path, cli):
    frame = tickets()
    frame["text"] += " proszę zablokować kartę, zgubiłem ją"
    frame.to_csv(tmp_path / "in.csv", sep=";", encoding="cp1250", header=False, index=False)
    options = "--no-header", "--text", "1", "--label", "2"
    said = cli(tmp_path, "init", "mine", "--data", "in.csv", *options)
    assert "in.csv: encoding windows-1250, delimited by semicolons, no header." in said
    assert "zgubiłem" in said
    stored = Project(tmp_path / "mine").steps["corpus.rows"].defaults()
    assert [stored[x] for x in ("encoding", "delimiter", "header")] == ["windows-1250", ";", False]


def test_init_names_each_class_that_it_sets_aside(tmp_path, cli):
    with_rows(tickets()[::2], ["Only one", "lonely"]).to_csv(tmp_path / "a.csv")
    with_rows(tickets()[1::2], ["Hello", "none"], ["Bye", "none"]).to_csv(tmp_path / "b.csv")
    said = cli(tmp_path, "init", "mine", "--data", "a.csv", "--test", "b.csv")
    assert "'lonely' is set aside, with 1 of the rows: it has 1 of the 5 independent" in said
    assert re.search("'none' is set aside, with 2 .* only in the test rows.*--out-of-scope", said)


@pytest.mark.parametrize("studies", ["intents", "topics", "topics,intents"])
def test_the_topic_study_comes_last_or_not_at_all(tmp_path, cli, studies):
    tickets().to_csv(tmp_path / "in.csv")
    cli(tmp_path, "init", "mine", "--data", "in.csv", "--studies", studies)
    assert list(Project(tmp_path / "mine").suite.studies) == ["corpus", *sorted(studies.split(","))]
    for profile in ("smoke", "laptop", "full"):
        assert "corpus.rows" in cli(tmp_path / "mine", "run", "--dry-run", "-p", profile)


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    (tmp_path / "in.csv").write_text('March\n\nref,text,label\n007,"a\nb\nc",x\n\nB,d,y\n')
    rows = read_labelled(tmp_path / "in.csv", "text", "label", identifier="ref")
    assert rows[["row", "id"]].to_numpy().tolist() == [[4, "007"], [6, "B"]]


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_ROWS", "MOST_CLASSES"])
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 1)
    with pytest.raises(InputError, match="over the limit of"):
        divided(tmp_path, tickets())


def test_a_label_that_names_a_column_is_no_header(tmp_path):
    (tmp_path / "in.csv").write_text("what,kind\nWhy?,question\n")
    with pytest.raises(InputError, match="its columns are 'what', 'kind'"):
        find_columns(tmp_path / "in.csv", {"text": None, "label": None})


def test_labels_stay_as_they_were_written(tmp_path):
    names = ["007", "1", "1.0", "NA", "None"]
    frame = with_rows(tickets(names, 200), ["Odd\xa0spaces\x1b", " NA\xa0"])
    rows = divided(tmp_path, frame)
    assert rows_of(rows, "test")["label_names"] == names
    assert rows.iloc[-1][["text", "label"]].tolist() == ["Odd spaces", "NA"]


def test_a_given_test_split_is_kept_and_its_copies_leave_training(tmp_path):
    train, test = tickets()[::2], tickets()[1::2]
    train = with_rows(train, [test["text"].iloc[0].upper(), "NA"], ["Unlabelled", ""])
    test = with_rows(test, ["Never trained on", "new"])
    from_file = divided(tmp_path, train, test)
    both = pd.concat([train.assign(part="Train"), test.assign(part="TEST")])
    assert divided(tmp_path, both, split="part")["fate"].equals(from_file["fate"])
    counts = {"train": 50, "test": 50, "copy_of_test": 1, "blank_label": 1, "rare": 1}
    assert from_file["fate"].value_counts().to_dict() == counts
    with pytest.raises(InputError, match="line 2: 'later' in the column 'part' is no split"):
        divided(tmp_path, train.assign(part="later"), split="part")


def test_a_group_crosses_no_split(tmp_path):
    frame = tickets().assign(user=lambda rows: rows.index // 3)
    assert divided(tmp_path, frame, group="user").groupby("group")["fate"].nunique().max() == 1
    with pytest.raises(InputError, match=r"a.csv, row 2: the group '0' is in both"):
        divided(tmp_path, frame[::2], frame[1::2], group="user")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), max_size=80), st.integers(0, 9))
def test_holding_out_parts_no_group_and_empties_no_class(rows, seed):
    labels, groups = np.array([*rows, *((0, group) for group in range(40, 45))]).T
    kept, held = hold_out(labels, "abcd", 0.2, seed, groups.tolist())
    assert set(groups[kept]).isdisjoint(groups[held])
    assert set(labels[kept]) == set(labels)
    assert sorted([*kept, *held]) == list(range(len(labels)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\N{RIGHT SINGLE QUOTATION MARK}t STOP, U.S. 3rd!", "don't stop u s 3rd"),
        ("我的ok卡👍", "我 的 ok 卡 👍"),
        ("नमस्ते दुनिया। Привет", "नमस्ते दुनिया привет"),
    ],
)
def test_words_of_any_script(text, words):
    assert tokens(text) == words.split()


def test_json_lines_are_read_under_any_name(tmp_path):
    tickets().to_json(tmp_path / "rows.txt", orient="records", lines=True)
    rows = read_labelled(tmp_path / "rows.txt", "text", "label")
    assert rows["label"].tolist() == tickets()["label"].tolist()


def test_several_labels_and_many_rare_classes_get_few_warnings(tmp_path, cli):
    several = [(f"both {n}", "NA, 007") for n in range(6)] + [("other way", "007,NA")]
    rare = [(f"odd {n}", f"rare{n}") for n in range(30)]
    with_rows(tickets(), *several, *rare).to_csv(tmp_path / "in.csv", index=False)
    said = cli(tmp_path, "init", "mine", "--data", "in.csv")
    assert "Labels such as 'NA, 007' look like several labels, and 7 rows have such" in said
    assert (said.count("Warning"), "25 more classes are set aside" in said) == (7, True)
