"""Which arguments of LaTeX's usual commands and environments are no prose.

A signature has a sign for each argument up to the last that is passed over. `{` is a required one
and `[` an optional one.
"""

import re


def _each(signature: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), signature)


COMMANDS = (
    _each(
        "[{",
        """label includepdf includesvg includeonly bibliography
        bibliographystyle addbibresource hspace vspace addvspace color textcolor colorbox cellcolor
        rowcolor arrayrulecolor columncolor cline hhline linespread setstretch enlargethispage
        captionsetup lstset tikzset hypersetup geometry newgeometry pagestyle thispagestyle phantom
        hphantom vphantom tag lstinputlisting hyperlink hypertarget index
        adjustbox rotatebox settopmatter setcopyright sisetup literal""",
    )
    # The title block, which some classes have in the body.
    | _each(
        "[{",
        """author affiliation affil address institute email orcid orcidID thanks date ccsdesc
        received IEEEauthorblockA IEEEpubid icmlcorrespondingauthor acmDOI acmISBN acmPrice""",
    )
    | _each(
        "{{",
        """setlength addtolength setcounter addtocounter fontsize resizebox multicolumn fcolorbox
        crefrange icmlaffiliation markboth""",
    )
    | _each("[{{", "rule inputminted")
    | _each("{{{", "definecolor specialrule rowcolors")
    | _each("{[[", "raisebox scalebox")
    | _each("{[[{", "newcolumntype")
    | {"multirow": "[{[{[", "parbox": "[[[{", "hyperref": "["}
)
CITING = re.compile(r"[a-zA-Z]*[cC]ite[a-zA-Z]*")
REFERRING = re.compile(r"(?!href$)[a-zA-Z]*ref")
# Their first argument is read letter by letter, so that a % in it begins no comment.
VERBATIM_COMMANDS = {"url", "href", "path", "doi", "nolinkurl", "verb", "lstinline"}
# What stands in square brackets after these is printed.
WITH_PRINTED_OPTION = {"item", "subfloat", "subfigure", "subtable", "caption", "\\"}
# Each ends the acknowledgements, or begins them.
DIVIDING = {"chapter", "section", "subsection", "paragraph", "appendix", "clearpage", "newpage"}
# By these, a level of significance is known.
SIGNS = {"alpha", "le", "leq", "lt", "ge", "geq", "gt"}
# They take a bare number, in whose place a value cannot stand.
OF_NUMBERS = {"num", "SI", "qty", "numprint", "numrange", "SIrange", "qtyrange"}
# A length may follow these with no braces around it.
OF_LENGTHS = re.compile(r"kern|raise|lower|[hv]?penalty|.*(skip|sep|width|height|indent|glue)")

ENVIRONMENTS = (
    _each("[{", "tabular array longtable tblr tabu subfigure subtable adjustbox multicols spacing")
    | _each("{[{", "tabular* tabularx tabulary")
    | _each("[{[{", "wrapfigure wraptable")
    | {"minipage": "[[[{"}
)
OF_MATHEMATICS = {"equation", "align", "alignat", "gather", "multline", "eqnarray", "displaymath"}
# These hold code, drawings, references or the numbers of grants.
WITHOUT_PROSE = set(
    """verbatim verbatim* Verbatim lstlisting minted comment filecontents filecontents* CCSXML
    tikzpicture pgfpicture picture thebibliography acks ack acknowledgments acknowledgements
    IEEEbiography IEEEbiographynophoto""".split()  # noqa: SIM905
)

_UNIT = (
    r"(?:(?:pt|pc|bp|cm|mm|in|em|ex|sp|mu|px|fil+)\b"
    r"|\\[a-zA-Z]*(?:width|height|skip|sep|[hv]size)\b)"
)
LENGTH = rf"\s*[-+]?(?:\d+[.,]?\d*|\.\d+)\s*{_UNIT}"
