"""The rules for Markdown, typed numbers and keys, each on small texts."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledgerbook.check.naming import naming_faults, passes_for_a_score
from ledgerbook.errors import suggest
from ledgerbook.markdown import escape, pipe_table
from ledgerbook.report.cells.printed import printed
from ledgerbook.report.plain_tables import PlainTable
from ledgerbook.report.prose.scope import Scope
from ledgerbook.report.prose.typed import typed_in, typed_numbers, without_computed_rows


def for_pandoc(text):
    return Scope("a", Path(), [text]).for_pandoc(text, pytest.fail)


@pytest.mark.parametrize(
    "text",
    [
        *["_0.81_", "__0.81__", "***0.81***", "~~0.81~~", "`0.81`", "$0.81$", "0.**81**"],
        *["<b>0</b>.81", "0&#46;81", "0\\.81", "[0.81]{.mark}", "_about 0.81_", "p = 0.81"],
        *[
            "p < 0.81",
            "准确率0.81",
            "\uff10\uff0e\uff18\uff11",
            "accuracy-0.81",
            "\n## 0.81 Accuracy",
        ],
    ],
)
def test_a_typed_number_is_found_under_any_markup(text):
    assert typed_numbers(f"It is {text} here.") == ["0.81"]


@pytest.mark.parametrize(
    "text",
    [
        *["p < 0.05", "*p* < .01", "$p \\le 0.001$", "α = 0.05", "at the 5% level", "layer_128"],
        *['<img src="a.png" width="200">', "[_0.5_]{.literal}", "## 2.1 Methods", "$2*64*3$"],
        *["a 95% confidence level", "95 % CI", "95% paired cluster bootstrap interval", "GPT-3.5"],
        *["the 0.05 level", "a p-value below 0.05", "[2.1 Data](#Data)", "Fig. 3.2", "Llama 3.1"],
        "arXiv 1706.03762",
    ],
)
def test_what_is_no_result_passes(text):
    assert typed_numbers(text) == []


def test_in_a_table_that_code_wrote_only_its_literals_are_typed():
    table = "| a | b |\n|---|---|\n| 0.25 | 0.75 |"
    assert typed_numbers(without_computed_rows(table, "f'| {x} | 0.75 |'")) == ["0.75"]
    assert typed_numbers(without_computed_rows("<td>0.25</td> a | 0.5 | b", "x")) == ["0.5"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("$ a $ and $b$", "$a$ and $b$"),
        ("from $5 to $10", "from \\$5 to \\$10"),
        ("5$ or so, and 6$ for $x$", "5\\$ or so, and 6\\$ for $x$"),
        ("2$\\times$3", "2$\\times$\u20603"),
        ("$5-$10", "\\$5-\\$10"),
        ("US$ 5 and US$6", "US\\$ 5 and US\\$6"),
        ("$\\|w\\|$", "$\\lVert w\\rVert$"),
        ("<tr><td>a<td>b<tr>", "<tr><td>a</td><td>b</td></tr><tr>\n</tr>"),
        ("`$ a $`", "`$ a $`"),
        ("$${\\bf w} \\over 2$$", "$$\\frac{{\\mathbf{w}} }{ 2}$$"),
        ("$$a \\\\ b$$", "$$\\begin{gathered} a \\\\ b \\end{gathered}$$"),
        ("a\n- b", "a\n\n- b"),
        ("It was in\n1987. Then", "It was in\n1987. Then"),
        ("<b>open", "<b>open\n</b>"),
        ("stray</div>", "stray"),
        ("see http://a.example/b_(c).", "see <http://a.example/b_(c)>."),
    ],
)
def test_jupyters_markdown_becomes_pandocs(written, read):
    assert for_pandoc(written) == read


PIECES = [
    "\n",
    "\n\n",
    " ",
    "- ",
    "> ",
    "# ",
    "---",
    "$",
    "$$",
    "`",
    "```",
    "|",
    "<b>",
    "    ",
    "[",
]


@given(st.lists(st.sampled_from([*PIECES, " word ", " word "]), max_size=30))
def test_no_word_is_lost_on_the_way_to_pandoc(pieces):
    # The first word after a fence names a language, and the rest of that line is not shown.
    text = re.sub(r"```.*", "```", "".join(pieces))
    assert for_pandoc(text).count("word") == text.count("word")


@given(st.lists(st.text("a|\\ :-*", max_size=6), min_size=1, max_size=4))
def test_our_own_tables_keep_every_cells_text(row):
    markdown = pipe_table([list(map(escape, row))] * 2)
    assert PlainTable.of_markdown(markdown).rows == [[" ".join(x.split()) for x in row]] * 2


def test_printed_text_ends_as_a_terminal_leaves_it():
    assert printed("10%\r\x1b[1m99%\x1b[0m\r\nab\bc") == "99%\nac"


@pytest.mark.parametrize(
    ("key", "metric", "split", "fits"),
    [
        ("s.test.f1", "macro_f1", "test", True),
        ("s.loss", "cross_entropy", "validation", True),
        ("s.top_5_accuracy", "top_k_accuracy", "test", True),
        ("s.training_accuracy", "accuracy", "development", True),
        ("s.test.accuracy", "accuracy", "holdout", True),
        ("s.loss.weighted.gain", "accuracy", "test", True),
        ("s.accuracy", "balanced_accuracy", "test", False),
        ("s.macro_f1", "weighted_f1", "test", False),
        ("s.best_f1", "accuracy", "test", False),
        ("s.accuracy.test", "kappa", "test", False),
        ("s.test.accuracy", "accuracy", "validation", False),
        ("s.val_loss", "cross_entropy", "train", False),
        ("s.best_val_acc", "accuracy", "test", False),
        ("s.test_set.accuracy", "accuracy", "validation", False),
        ("s.bert_test_f1", "macro_f1", "validation", False),
        ("s.top5_acc", "accuracy", "test", False),
        ("s.top_3_accuracy", "top_k_accuracy", "test", False),
        ("s.f1score", "accuracy", "test", False),
        ("s.f1_macro", "weighted_f1", "test", False),
        ("s.micro_f1", "macro_f1", "test", False),
        ("s.accuracy.bert", "kappa", "test", False),
        ("s.best_loss", "accuracy", "test", False),
        ("s.micro_f1", "accuracy", "test", True),
        ("s.balanced_acc", "balanced_accuracy", "test", True),
        ("s.top_5_acc", "top_k_accuracy", "test", True),
        ("s.mean_recall", "balanced_accuracy", "test", True),
        ("s.focal_loss", "accuracy", "test", True),
        ("s.mixed_precision", "accuracy", "test", True),
        ("s.self_training", "accuracy", "test", True),
        ("s.accuracy_on_full_train", "accuracy", "test", True),
        ("s.train_size_100.accuracy", "accuracy", "test", True),
    ],
)
def test_a_keys_words_must_fit_what_was_scored(key, metric, split, fits):
    assert (list(naming_faults(key, metric, [split], k=5)) == []) == fits


@pytest.mark.parametrize(
    "words",
    [
        "acc accuracy accuracy_test test_acc val_accuracy bert_acc top1_acc accuracy.test",
        "accuracy_forest accuracy.forest acc1 rsq",
        "f1 f1_score f1_macro macro_f1 f_score f1_weighted best_val_f1 precision recall_score",
        "auc roc_auc auc_roc auroc test_auc pr_auc mcc cohen_kappa log_loss logloss brier_score",
        "rmse rmse_test cv_rmse mae mse r2 r2_score r_squared mean_absolute_error accuracy_pct",
    ],
)
def test_a_key_that_spells_a_metric_passes_for_a_score_with_a_number_or_its_text(words):
    for value in (0.99, "99.0%", "0.99 ± 0.01"):
        assert [x for x in words.split() if not passes_for_a_score(f"s.a.{x}", value)] == []


@pytest.mark.parametrize(
    ("last", "value"),
    [
        *[(x, 0.5) for x in ("val_loss", "accuracy_threshold", "min_recall", "accounts", "rate")],
        *[(x, 0.5) for x in ("grad_acc", "beta_kl", "ece_bins", "f1_gap", "accuracy.range")],
        *[
            ("auc_classes", 46),
            ("precision", 16),
            ("precision", "bf16"),
            ("accuracy", "high"),
            ("acc", True),
        ],
    ],
)
def test_other_values_do_not(last, value):
    assert not passes_for_a_score(f"s.a.{last}", value)


def test_a_mean_is_of_the_named_split_alone_and_a_gap_may_name_either():
    assert list(naming_faults("s.test.accuracy", "accuracy", ["test", "validation"]))
    assert not list(naming_faults("s.test.gap", "accuracy", ["validation"], ["test"]))


def test_a_name_is_offered_only_if_it_is_near():
    keys = ["topics.test.accuracy", "topics.test.kappa"]
    assert suggest("topics.test.acuracy", keys) == f"The nearest valid name is '{keys[0]}'."
    assert "nearest" not in suggest("topics.test.zebra", keys)
    assert "nearest" not in suggest("someone", keys)


def test_a_citations_key_is_no_typed_number_and_hides_none():
    text = "As in [@10.1000/182.5] and @{a'0.25}, the AP@0.5/0.953 is high."
    assert [each.text for each in typed_in(text)] == ["0.953"]
