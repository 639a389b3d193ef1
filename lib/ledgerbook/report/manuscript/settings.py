"""How a manuscript looks, unless the project says otherwise."""

from pathlib import PurePath
from typing import Any

from ledgerbook.report.bibliography import as_list
from ledgerbook.report.pandoc import EXTENSION

# These classes leave the page and the paragraphs to their user.
_GENERAL = ("article", "report", "book", "scrartcl", "scrreprt", "scrbook", "memoir")
_LATEX = {"colorlinks": True, "linkcolor": "black", "citecolor": "black", "cite-method": "citeproc"}
_OF_A_VENUE = {"indent": True, "block-headings": False, "urlcolor": "black", "date": ""}
# Unless it is given some package of fonts, Pandoc replaces the class's with Latin Modern.
_OWN_FONTS = {"fontfamily": "textcomp"}
_NUMBERED = {"cite-method": "natbib", "natbiboptions": "numbers"}
# `letters` is how many letters of a table fit a column, and how many the page.
_CLASSES: dict[str, dict[str, Any]] = {
    "IEEEtran": _OWN_FONTS | _NUMBERED | {"biblio-style": "IEEEtranN", "letters": [66, 134]},
    "acmart": _OWN_FONTS | {"cite-method": "natbib", "biblio-config": False, "letters": [66, 130]},
    "llncs": _NUMBERED | {"biblio-style": "splncs04", "letters": [78, 78]},
}


def _affiliations(author: dict[str, Any]) -> str:
    places = as_list(author.get("affiliation") or author.get("affiliations"))
    return "; ".join(str(x.get("name", "")) if isinstance(x, dict) else str(x) for x in places)


def _with_affiliation(author: Any) -> Any:
    # Quarto's templates for these formats print only the name.
    if not (isinstance(author, dict) and isinstance(author.get("name"), str)):
        return author
    where = f" ({places})" if (places := _affiliations(author)) else ""
    return author | {"name": {"literal": author["name"] + where}}


def _partials(name: str, own: dict[str, Any], folder: str) -> list[str]:
    """Return our parts of Quarto's template for that class, and the project's, which win."""
    ours = [x for kind in ("any", name) for x in sorted((EXTENSION / "latex" / kind).glob("*"))]
    files = [f"{folder}/{path.relative_to(EXTENSION).as_posix()}" for path in ours]
    files += as_list(own.get("template-partials"))
    return list({PurePath(file).name: file for file in files}.values())


def _latex_settings(given: dict[str, Any], own: dict[str, Any], folder: str) -> dict[str, Any]:
    name = str(given.get("documentclass", "article"))
    usual: dict[str, Any] = _LATEX | {"documentclass": name}
    is_plain = name in _GENERAL and "twocolumn" not in str(given.get("classoption"))
    # A venue's style file may set two columns too.
    if is_plain and not {"include-in-header", "header-includes"} & given.keys():
        # A figure that floats can push a long table off its page.
        usual["fig-pos"] = "H"
    else:
        usual |= {"letters": [54, 110], "fig-pos": "tbp", "tbl-pos": "tbp"}
    if name in _GENERAL:
        usual["geometry"] = ["margin=2.4cm"]
    else:
        usual |= _OF_A_VENUE | _CLASSES.get(name, {})
        own = own | {"template-partials": _partials(name, own, folder)}
    headers = ["preamble.tex", *as_list(own.get("include-in-header"))]
    unset = {key: value for key, value in usual.items() if key == "date" or key not in given}
    return unset | own | {"include-in-header": headers}


def manuscript_settings(
    name: str, settings: dict[str, Any], own: dict[str, Any], folder: str
) -> dict[str, Any]:
    """Return the format's settings.

    `own` is what `settings` give for the format `name`, and their `author` is changed in place.
    `folder` is where Quarto finds the extension.
    """
    given = settings | own
    is_known_class = name == "latex" and given.get("documentclass") in _CLASSES
    has_own_title = is_known_class or {"template", "template-partials"} & own.keys()
    if "author" in settings and not has_own_title:
        settings["author"] = list(map(_with_affiliation, as_list(settings["author"])))
    return {"toc": False} | (own if name == "docx" else _latex_settings(given, own, folder))
