"""What counts as a typed result in LaTeX, and which files a paper has."""

import pytest

from helpers import write_files
from ledgerbook.check.paper_numbers import typed_numbers
from ledgerbook.errors import InputError
from ledgerbook.latex.reading import read_paper
from ledgerbook.project.ledger import Entry

PREAMBLE = r"""\documentclass[10.5pt]{article}
\usepackage[margin=2.5cm]{geometry}
\newcommand{\be}{\begin{equation}}\def\rate{0.25}\newcommand{\val}[1]{\ledger{#1}}
\input{glyphtounicode}
"""


def paper_of(folder, body, **others):
    main = f"{PREAMBLE}\\begin{{document}}\n{body}\n\\end{{document}}\n0.777"
    write_files(folder, {"main.tex": main} | others)
    return read_paper(folder / "main.tex")


def typed(paper):
    return [x.text for source in paper.sources for x in typed_numbers(source, {})]


@pytest.mark.parametrize(
    "body",
    [
        r"% It was 0.5",
        r"A break\\% 0.5",
        r"\vspace{-0.5em}\hspace*{1.5cm}\vskip 0.2in plus 0.1in",
        r"\\[1.5ex] \\ [-0.5em] \tabcolsep=3.5pt",
        r"\setlength\tabcolsep{2.5pt}\setlength{\parskip}{.5\baselineskip}\rule[0.5ex]{0.3cm}{0.4pt}",
        r"\renewcommand{\arraystretch}{1.2}\def\arraystretch{1.15}\linespread{0.95}",
        "\\includegraphics[width=0.8\\linewidth,\n  trim={0 0 100 200}] {plots/loss_0.5.pdf}",
        r"\begin{minipage}[t]{0.48\textwidth}\end{minipage}\begin{wrapfigure}{r}{.4\hsize}",
        r"\begin{tabular}{p{2.5cm}S[table-format=2.1]}\cmidrule(lr){2-3}\rowcolor[gray]{0.9}",
        r"\multirow{2}{1.5cm}{a}\multicolumn{2}{p{3.5cm}}{b}\resizebox{0.9\linewidth}{!}{c}",
        r"\scalebox{0.85}{a}\definecolor{x}{rgb}{0.1,0.2,0.3}\mymacro[scale=0.7]{0.5cm}",
        r"\label{eq:3.1}\ref{tab:0.5}\Cref{sec:4.2}\hyperref[fig:1.5]{it}",
        r"\citep[Theorem 3.2][p.~314]{smith2020, 10.1145/3292500.333} \textcite[101]{a}",
        r"\url{https://a.org/x%20y/1.5} \href{https://a.org/%1.5}{it} arXiv:1706.03762",
        r"\verb|0.5 % {| \lstinline{x = 0.5} \begin{lstlisting} rate = 0.5 { \end{lstlisting}",
        r"\begin{tikzpicture}\draw (0.5,1.5);\end{tikzpicture}\begin{comment}0.5\end{comment}",
        r"\iffalse 0.5 \ifx a b 0.6 \fi $a \iff b$ 0.7 \fi",
        r"\def\w{0.4}\def\gap{1.5em} \myfigure{\w\linewidth}{\gap} \def\loop{\loop\loop} \loop",
        r"\literal{0.5}, $\literal{10^{100}}$ and \ledger[.1\%]{a.f1_0.5}",
        r"\ledgerclaim{a.b > 0.5}{It is better.}",
        r"A 95\% confidence interval, $p < 0.05$, $p \leq 0.01$ and $\alpha = 0.05$, on $[0,1]$",
        r"ResNet-152 on CIFAR-100, in Python~3.12, as in Section~3.2, since 2019, with 10 folds",
        r"\author{A. Name\thanks{Grant 123456}}\affiliation{\postcode{10115}}\ccsdesc[500]{ML}",
        r"\section*{Acknowledgements} Grant 123456. \begin{thebibliography}{9} 12.5"
        r" \end{thebibliography}",
    ],
)
def test_what_is_no_result_is_passed_over_and_the_reading_goes_on(tmp_path, body):
    assert typed(paper_of(tmp_path, f"{body}\n\\section{{Next}} It is 0.123.")) == ["0.123"]


@pytest.mark.parametrize(
    ("body", "found"),
    [
        (r"It is 94.1\% and 50\,\% and \textbf{12}\% % of 0.5", ["94.1%", "50 %", "12%"]),
        (r"$F_1 = 0.941 \pm 0.002$ on 8{,}982 and 10\,000", ["0.941", "0.002", "8,982", "10,000"]),
        (r"\section{At 0.5} \caption[Of 0.6]{Of 0.7} \item[0.8]", ["0.5", "0.6", "0.7", "0.8"]),
        (r"\multicolumn{2}{c}{0.5} & \cellcolor{red!20}0.6 \\ 0.7", ["0.5", "0.6", "0.7"]),
        (r"\resizebox{\linewidth}{!}{0.5} \textcolor{red}{0.6} \best{0.7}", ["0.5", "0.6", "0.7"]),
        (r"\begin{align} x \in[0.1,0.2] \\[1.5pt] \end{align}", ["0.1", "0.2"]),
        (r"An error of 3.2mm, and 0.5 in the end\footnote{Or 0.6.}", ["3.2", "0.5", "0.6"]),
        (r"\ledgerclaim{a.b > 0.5}{It is 0.6.} \href{x}{0.7}", ["0.6", "0.7"]),
        (r"\iffalse 0.5 \else 0.6 \fi \cite{a} [0.7] \num{0.8}", ["0.6", "0.7", "0.8"]),
        (r"\def\best{\textbf{0.5}} \best, \best, \be \rate \end{equation}", ["0.5", "0.25"]),
        (r"\section*{Acknowledgments} Grant 1234567. \begin{table} 0.5 \end{table}", ["0.5"]),
        (r"\ledger{a.b} (95\% CI 0.5--0.6)", ["0.5", "0.6"]),
    ],
)
def test_a_typed_result_is_found_under_any_markup(tmp_path, body, found):
    assert typed(paper_of(tmp_path, body)) == found


def test_inputs_are_followed_in_every_form_and_each_fault_has_its_own_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = r"\input{a} \include{s/b.tex} \input c \subfile{d} \import{s/}{e} %\input{never}"
    others = {
        "a.tex": "\n\n0.1 \\input{a} \\input{gone} \\endinput 0.9",
        "s/b.tex": "0.2 \\input{s/ledger}",
        "s/ledger.tex": "% A section on ledgers\n0.25",
        "c.tex": "0.3\r\n\r\n\\input{drawing.pgf}",
        "drawing.pgf": "0.9",
        "d.tex": "\\documentclass[main]{subfiles}0.9\n\\begin{document}0.4\\end{document}",
        "s/e.tex": "\\input{f}",
        "s/f.tex": "0.5",
    }
    paper = paper_of(tmp_path, body, **others)
    assert [(s.where(x.start), x.text) for s in paper.sources for x in typed_numbers(s, {})] == [
        ("a.tex:3", "0.1"),
        ("s/b.tex:1", "0.2"),
        ("s/ledger.tex:2", "0.25"),
        ("c.tex:1", "0.3"),
        ("d.tex:2", "0.4"),
        ("s/f.tex:1", "0.5"),
    ]
    assert (paper.missing, paper.export) == ([("a.tex:3", tmp_path / "gone.tex")], None)


def test_values_and_claims_are_read_as_tex_reads_them(tmp_path):
    body = "\\ledger [.1\\%] {a.b} \\ledgerclaim{a.b >  % why\n  a.c\n + 1}{so \\ledger{a.c}}"
    [source] = paper_of(tmp_path, body).sources
    assert [use[:3] for use in source.uses] == [
        ("ledger", "a.b", r".1\%"),
        ("ledgerclaim", "a.b > a.c + 1", ""),
        ("ledger", "a.c", ""),
    ]


@pytest.mark.parametrize("body", [r"\label{a", r"\begin{verbatim}", r"\iffalse", r"\verb|a"])
def test_what_is_never_closed_is_an_error_and_hides_no_number(tmp_path, body):
    with pytest.raises(InputError, match=r"main\.tex:6: what opens here is never closed"):
        paper_of(tmp_path, f"{body} 0.5")


@pytest.mark.parametrize(
    ("body", "value", "fixed"),
    [
        (r"94.1\%", 0.9412, r"\ledger[.1\%]{a.b}"),
        (r"$-0.125$", -0.125, r"$\ledger{a.b}$"),
        (r"0.1--0.94", 0.9412, r"0.1--\ledger[.2f]{a.b}"),
        (r"8{,}982", 8982, r"\ledger[,]{a.b}"),
        (r"$94.1$\%", 0.9412, r"$\ledger[.1p]{a.b}$\%"),
        (r"94~\%", 0.9412, r"\ledger[.0p]{a.b}~\%"),
        (r".941", 0.9412, r"\ledger{a.b}"),
        (r"100 epochs", 1.0, None),
    ],
)
def test_a_quotation_takes_the_place_of_just_the_number(tmp_path, body, value, fixed):
    entry = Entry(value=value, text=f"{value:.3f}".replace("-", "−"), description="", step="a")
    [source] = paper_of(tmp_path, body).sources
    edits = [x.fitting["a.b"] for x in typed_numbers(source, {"a.b": entry}) if x.fitting]
    lines = [f"{source.text[:a]}{text}{source.text[b:]}".split("\n")[5] for a, b, text in edits]
    assert lines == ([fixed] if fixed else [])


def test_a_papers_own_macros_and_packages_are_seen_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = r"""\def\results{out}\input{\results/ledger}\graphicspath{{old/}{\results/figures/}}
    \newcommand{\res}[2][.1f]{\ledger[#1]{a.#2}}\newcommand{\twice}[1]{\res[.2f]{#1}}
    \newcommand{\so}[2]{\ledgerclaim{#1}{\emph{#2}}}\newcommand{\piece}[1]{\input{parts/#1}}
    \newcommand{\plot}[2]{\includegraphics[width=#1\linewidth]{#2}}"""
    body = (
        r"\usepackage{own} \so{a.b > 0.5}{At 0.6, \res{b}.} \twice{c} \piece{x} \plot{0.7}{fig-a}"
    )
    files = {"own.sty": own, "parts/x.tex": "0.8", "old/fig-a.pdf": "", "out/figures/fig-a.pdf": ""}
    paper = paper_of(tmp_path, body, **files)
    assert typed(paper) == ["0.6", "0.8"]
    assert [(paper.sources[0].where(x.at), *x[:3]) for x in paper.sources[0].uses] == [
        ("main.tex:6", "ledgerclaim", "a.b > 0.5", ""),
        ("main.tex:6", "ledger", "a.b", ".1f"),
        ("main.tex:6", "ledger", "a.c", ".2f"),
    ]
    assert paper.export == tmp_path / "out"
    assert paper.pictures == [("main.tex:6", tmp_path / "old/fig-a.pdf")]
