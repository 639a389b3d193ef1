"""A model sealed with its temperature, its threshold, its provenance and checksums."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.abstention import choose_threshold
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.files import DATA_FORMAT, folder_digests, json_digest, read_json, write_atomically
from ledgerbook.inputs.requirements import how_to_install

from intents.corpus import Identity, Texts
from intents.fitted import Fit, Kind, Member

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Answers", "Bundle", "open_bundle", "seal"]

FOLDER = "bundles"
SUMS = "SHA256SUMS"
_PROVENANCE = "provenance.json"
_Model = Callable[[Sequence[str]], Floats]


class _MemberEntry(BaseModel):
    kind: Kind
    scale: float


class _Provenance(BaseModel):
    format: int = DATA_FORMAT
    name: str
    data: Identity
    label_names: list[str]
    members: list[_MemberEntry]
    temperature: float
    threshold: float
    min_coverage: float
    training: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Answers:
    """What a bundle says to some texts. A blank text has no confidence, and is declined."""

    raw: Floats
    calibrated: Floats
    blank: NDArray[np.bool_]
    threshold: float

    @property
    def predicted(self) -> Integers:
        return np.asarray(self.calibrated.argmax(axis=1))

    @property
    def confidence(self) -> Floats:
        return np.where(self.blank, 0.0, self.calibrated.max(axis=1))

    @property
    def accepted(self) -> NDArray[np.bool_]:
        return (self.confidence >= self.threshold) & ~self.blank


def _load_model(kind: Kind, folder: Path) -> _Model:
    if kind == "ngrams":
        from intents.linear import load_ngrams

        return load_ngrams(folder)
    try:
        from intents.network import Network
    except ModuleNotFoundError as error:
        missing = how_to_install(str(error.name), "intents")
        raise InputError(f"This model needs {missing}") from None
    from ledgerbook.store.devices import choose_device

    return Network.load(folder).to(choose_device()[0]).outputs


def _listing(digests: Mapping[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode()


def _verified_files(folder: Path) -> dict[str, str]:
    """Return the digest of each file, if those are exactly what was sealed."""
    found = folder_digests(folder)
    sealed = (folder / SUMS).read_bytes() if found.pop(SUMS, None) else b""
    if sealed and sealed == _listing(found):
        return found
    lines = (line.partition("  ") for line in sealed.decode(errors="replace").split("\n"))
    listed = {name: digest for digest, _, name in lines if name}
    if not sealed:
        fault = f"{SUMS} is missing"
    elif absent := sorted(listed.keys() - found.keys()):
        fault = f"{absent[0]} is missing"
    elif added := sorted(found.keys() - listed.keys()):
        fault = f"{added[0]} was not sealed with it"
    else:
        changed = [name for name in found if found[name] != listed[name]]
        fault = f"{changed[0]} does not match its checksum" if changed else f"{SUMS} was changed"
    raise InputError(f"The bundle in {folder} is damaged: {fault}. Run its step again.")


class Bundle:
    """Made by `seal` or `open_bundle`, and verified first. Weights load when first needed."""

    def __init__(self, folder: Path, identity: Mapping[str, str]) -> None:
        self._folder = folder
        self._files = _verified_files(folder)
        try:
            sealed = _Provenance.model_validate(read_json(folder / _PROVENANCE))
        except InputError:
            raise
        except (OSError, ValueError):
            message = f"{folder / _PROVENANCE} is not a bundle's. Run its step again."
            raise InputError(message) from None
        own = sealed.data.model_dump() | {"labels": json_digest(sealed.label_names)}
        if differing := [field for field in own if own[field] != identity[field]]:
            differences = (
                f"{x} is {own[x][:12]} in it and {identity[x][:12]} here" for x in differing
            )
            raise InputError(
                f"The bundle in {folder} was made from other data than this run's: "
                f"{'; '.join(differences)}. Run its step again, or use the run that made it."
            )
        self._sealed = sealed
        self.name = sealed.name
        self.label_names = sealed.label_names
        self.temperature = sealed.temperature
        self.threshold = sealed.threshold
        self.min_coverage = sealed.min_coverage

    @property
    def _digest(self) -> str:
        return json_digest(self._files)

    def _member_digest(self, index: int) -> str:
        prefix = f"members/{index}/"
        files = self._files.items()
        return json_digest({n.removeprefix(prefix): x for n, x in files if n.startswith(prefix)})

    @property
    def _model_digest(self) -> str:
        """Return a digest of all that decides an answer, and nothing else."""
        members = [(self._member_digest(i), x.scale) for i, x in enumerate(self._sealed.members)]
        return json_digest([members, self.temperature, self.threshold, self.label_names])

    @cached_property
    def fit(self) -> Fit:
        """Return the fit that was sealed."""
        members = [
            Member(entry.kind, [self._folder / f"members/{index}"], entry.scale)
            for index, entry in enumerate(self._sealed.members)
        ]
        validation = Texts.load(self._folder / "validation.parquet")
        logits = load_file(self._folder / "validation.safetensors")["logits"]
        return Fit(members, self._sealed.data.train, validation, logits, self._sealed.training)

    @cached_property
    def _models(self) -> list[_Model]:
        return [
            _load_model(entry.kind, self._folder / f"members/{index}")
            for index, entry in enumerate(self._sealed.members)
        ]

    def _logits(self, texts: Sequence[str], known: dict[str, Floats] | None = None) -> Floats:
        """Return the logits.

        `known` holds members' logits for these texts, which a blend need not compute again.
        """
        rows = [row for row, text in enumerate(texts) if text.strip()]
        total = np.zeros((len(texts), len(self.label_names)))
        for index, entry in enumerate(self._sealed.members if rows else ()):
            key = "" if known is None else self._member_digest(index)
            if (logits := (known or {}).get(key)) is None:
                logits = self._models[index]([texts[row] for row in rows])
            if known is not None:
                known[key] = logits
            total[rows] += entry.scale * logits.astype(np.float64)
        return total

    def _answers(self, texts: Sequence[str], logits: Floats) -> Answers:
        raw = softmax(logits, axis=1)
        calibrated = softmax(logits / self.temperature, axis=1)
        blank = np.array([not text.strip() for text in texts], bool)
        return Answers(raw, calibrated, blank, self.threshold)

    def answer(self, texts: Sequence[str]) -> Answers:
        """Return the probabilities of each text's intents, and whether the answer is accepted."""
        return self._answers(texts, self._logits(texts))


def seal(
    step: "Step", name: str, fit: Fit, min_coverage: float, identity: Mapping[str, str]
) -> Bundle:
    """Fix the temperature and the threshold on validation, and write the step's bundles/NAME."""
    if (fit._train_digest, fit.validation.digest) != (identity["train"], identity["validation"]):
        raise InputError(f"{name} was not fitted on the data's training and validation rows.")
    temperature = fit_temperature(fit.logits, fit.validation.labels)
    provenance = _Provenance(
        name=name,
        data=Identity(**identity),
        label_names=list(fit.validation.label_names),
        members=[_MemberEntry(kind=each.kind, scale=each.scale) for each in fit._members],
        temperature=temperature,
        threshold=choose_threshold(fit.predictions(temperature), min_coverage),
        min_coverage=min_coverage,
        training=fit.about,
    )
    folder = step.output(f"{FOLDER}/{name}")
    shutil.rmtree(folder, ignore_errors=True)
    for index, member in enumerate(fit._members):
        for part in member.folders:
            shutil.copytree(part, folder / f"members/{index}", dirs_exist_ok=True)
    fit.validation.save(folder / "validation.parquet")
    save_file({"logits": fit.logits}, folder / "validation.safetensors")
    write_atomically(folder / _PROVENANCE, provenance.model_dump_json(indent=1))
    (folder / SUMS).write_bytes(_listing(folder_digests(folder)))
    return Bundle(folder, identity)


def open_bundle(step: "Step", source: str, name: str, identity: Mapping[str, str]) -> Bundle:
    """Return what the step `source` sealed, unless it is damaged or was made from other data."""
    return Bundle(step.input(source, f"{FOLDER}/{name}/{SUMS}").parent, identity)
