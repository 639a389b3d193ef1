"""Describes an arm by the modules that hold its network, its loss and its recipe."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ledgerbook.cache import own_modules
from ledgerbook.errors import InputError, first_few, suggest

from hms.layout import KINDS, Kind

__all__ = ["Design", "design_of"]

# What the training loop itself reads, with any branch and with the spectrogram's.
_ALWAYS = ("seed",)
_WITH_IMAGE = ("region_rows", "image_columns")


def _arms_own(names: Iterable[str]) -> dict[str, Any]:
    """Return the modules and those that they import, but for this package, which all arms share."""
    modules = own_modules(names).items()
    return {name: module for name, module in modules if name.partition(".")[0] != __package__}


@dataclass(frozen=True)
class Design:
    """What `design_of` returns.

    Attributes:
        branches: By the kind of input, the module whose `branch` reads it.
        head: The module with `head` and `loss`.
        recipe: The module with `stages`. A design that only predicts has none.
        settings: The parameters that those modules read. No others are in the arm's key.
        code: The digest of each of the modules, and of the project's that they import.
        parameters: All the notebook's parameters.
    """

    branches: dict[Kind, str]
    head: str
    recipe: str | None
    settings: dict[str, Any]
    code: dict[str, str]
    parameters: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Return the inputs that the arm uses."""
        return tuple(kind for kind in KINDS if kind in self.branches)

    @property
    def modality(self) -> str:
        return "multimodal" if len(self.kinds) > 1 else self.kinds[0]

    def sources(self) -> dict[str, str]:
        """Return the text of each of the arm's own modules, by the name of its file."""
        return {module.path.name: module.source for module in _arms_own(self.code).values()}

    def edited(self) -> list[str]:
        """Return the modules that are gone, or whose code has changed since."""
        now = {name: module.digest for name, module in own_modules(self.code).items()}
        return [name for name, digest in self.code.items() if now.get(name) != digest]


def described(design: Design) -> dict[str, Any]:
    """Return the design as JSON data.

    Its `code` leaves the recipe out, on which a prediction does not depend.
    """
    network = _arms_own([*design.branches.values(), design.head])
    code = {name: module.digest for name, module in network.items()}
    return {"branches": design.branches, "head": design.head, "recipe": design.recipe, "code": code}


def trained_design(about: Mapping[str, Any]) -> Design:
    """Return what can predict with the folds of the arm that has this `about`."""
    design = Design(**about["design"] | {"recipe": None}, settings=about["settings"])
    if edited := [f"{name}.py" for name in design.edited()]:
        raise InputError(
            f"{first_few(edited)} is gone or has changed since this arm was trained, so its "
            "checkpoints may not suit it. Restore it, or train the arm again."
        )
    return design


def settings_read(*modules: str) -> dict[str, str]:
    """Return the names that they, and the modules they import, read as `settings.NAME`, with a
    file.
    """
    read = {}
    for path, source, _ in _arms_own(modules).values():
        try:
            tree = ast.parse(source)
        except SyntaxError as error:
            raise InputError(f"{path.name}, line {error.lineno}: {error.msg}.") from None
        for node in ast.walk(tree):
            match node:
                case ast.Attribute(value=ast.Name("settings") | ast.Attribute(attr="settings")):
                    read[node.attr] = path.name
    return read


def design_of(
    parameters: Mapping[str, Any], branches: Mapping[Kind, str], head: str, recipe: str
) -> Design:
    """Describe an arm by the names of its modules, which lie beside the notebook or in src/.

    They are imported only where a fold trains, so stored folds need no torch. Each function in
    them gets `settings`, which has those of the `parameters` that they read as `settings.NAME`.

    >>> design_of(step.parameters, {"eeg": "branch_folded"}, "head", "recipe_strong")
    """
    if not branches or branches.keys() - KINDS:
        raise InputError(f"Give a branch for {' or '.join(KINDS)}, or for both.")
    names = [*branches.values(), head, recipe]
    modules = own_modules(names)
    if absent := [f"{name}.py" for name in names if name not in modules]:
        raise InputError(
            f"There is no {first_few(absent)} beside the notebook or in src/. Write it, or "
            "correct the parameter that names it."
        )
    read = dict.fromkeys(_ALWAYS + _WITH_IMAGE * ("spectrogram" in branches), "Training")
    read |= settings_read(*names)
    for name, reader in read.items():
        if name not in parameters:
            raise InputError(
                f"{reader} reads settings.{name}. Add that to the notebook's parameters cell. "
                f"{suggest(name, parameters)}"
            )
    if "spectrogram" in branches and parameters["image_columns"] % 8:
        raise InputError(
            f"image_columns cannot be {parameters['image_columns']}. Give a multiple of 8, so "
            "that 75 s on each side are whole columns."
        )
    return Design(
        branches={kind: branches[kind] for kind in KINDS if kind in branches},
        head=head,
        recipe=recipe,
        settings={name: parameters[name] for name in sorted(read)},
        code={name: module.digest for name, module in modules.items()},
        parameters=dict(parameters),
    )
