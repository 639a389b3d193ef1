"""The archive: a zip file whose index gives the size and checksum of every other member."""

import hashlib
import json
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from ledgerbook.errors import InputError
from ledgerbook.files import Model, Versioned, refuse_newer
from ledgerbook.gate.folders import map_texts, unveiled
from ledgerbook.gate.scanning import Content, size_of
from ledgerbook.keeping import replacing_ours
from ledgerbook.project.journal import Journal
from ledgerbook.project.records import Recipe, Record
from ledgerbook.staging import staging_folder

SUFFIX = ".ledgerbook"
MOST_BYTES = 20 * 10**9
MOST_FILES = 100_000
_MOST_RECORD_BYTES = 50 * 10**6
_INDEX = "index.json"
_BLOCK = 2**20
_MEMBER = re.compile(r"(steps|store|checkpoints)(/(?!\.\.?(/|$))[^/\\:\0]+){2,}")
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError


class Packed(BaseModel):
    """A step that has begun. `recipe` is what it is made from, whether or not it finished."""

    recipe: Recipe
    journal: Journal


class Verdict(BaseModel):
    """How a run on Kaggle ended.

    Attributes:
        cause: Why it failed, or what was left when its time was spent.
        traceback: That of the cell which failed.
        executed: The steps that ran there to their end.
        forecast_seconds: For a trial, how long the whole job would take.
    """

    outcome: Literal["FINISHED", "OUT OF TIME", "FAILED"]
    cause: str = ""
    traceback: str = ""
    executed: list[str] = Field(default_factory=list)
    forecast_seconds: float | None = None


class Index(Versioned):
    """`checkpoints` says how far each unfinished job is, by `kind/key`."""

    run: str
    record: Record
    steps: dict[str, Packed] = Field(default_factory=dict)
    checkpoints: dict[str, Annotated[int, Field(ge=0, lt=2**63)]] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    verdict: Verdict | None = None


def write_archive(path: Path, index: Index, files: Mapping[str, Content], root: Path) -> None:
    """Write the archive, which appears whole or not at all. `root` is the project's."""
    size = sum(map(size_of, files.values()))
    if size > MOST_BYTES or len(files) > MOST_FILES:
        raise InputError(
            f"This is {size / 1e9:.0f} GB in {len(files):,} files, and an archive holds "
            f"{MOST_BYTES / 1e9:.0f} GB in {MOST_FILES:,}. Pack one study or step at a time."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with staging_folder(path.parent, "packing") as folder:
        draft = folder / "draft"
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, file in files.items():
                is_text = name.endswith((".json", ".ipynb", ".md", ".txt"))
                if isinstance(file, Path):
                    archive.write(file, name, None if is_text else zipfile.ZIP_STORED)
                else:
                    archive.writestr(zipfile.ZipInfo(name), file, zipfile.ZIP_DEFLATED)
                # Of what was written, since a checkpoint may be replaced at any moment.
                with archive.open(name) as member:
                    index.files[name] = hashlib.file_digest(member, "sha256").hexdigest()  # type: ignore[call-overload]
            # A ZipInfo has no date of today, so the same work gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_INDEX), index.model_dump_json(), zipfile.ZIP_DEFLATED)
        with replacing_ours(root, path) as temporary:
            draft.replace(temporary)


class Archive:
    """Opening it reads the list of members and the index, and refuses what is unsafe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with self._reading():
                self._zip = zipfile.ZipFile(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        members = self._zip.infolist()
        self.size = sum(member.file_size for member in members)
        if self.size > MOST_BYTES or len(members) > MOST_FILES + 1:
            raise InputError(
                f"{path} unpacks to {self.size / 1e9:,.0f} GB in {len(members):,} files, past the "
                f"limit of {MOST_BYTES / 1e9:.0f} GB in {MOST_FILES:,}. Pack fewer steps in each."
            )
        for member in members:
            if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
                raise self.refusal(f"{member.filename} is a link or another special file")
            if re.search(r"^[/\\]|:|(^|[/\\])\.\.([/\\]|$)", member.filename):
                raise self.refusal(f"{member.filename} lies outside its folder")
        self.index = self.record(_INDEX, Index)
        names = [member.filename for member in members if member.filename != _INDEX]
        if strays := [name for name in names if not _MEMBER.fullmatch(name)]:
            raise self.refusal(f"{strays[0]} has no place in an archive")
        if sorted(names) != sorted(self.index.files):
            raise self.refusal("its files are not those that its index lists")

    def close(self) -> None:
        self._zip.close()

    def refusal(self, fault: str) -> InputError:
        return InputError(
            f"{self.path} cannot be merged: {fault}. Copy it again, or make it anew with "
            "`ledgerbook pack`."
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self.refusal(f"it is cut short, damaged or no archive ({error})") from None

    def record(self, name: str, model: type[Model]) -> Model:
        try:
            if self._zip.getinfo(name).file_size > _MOST_RECORD_BYTES:
                raise self.refusal(f"its {name} is past {_MOST_RECORD_BYTES // 10**6} MB")
            with self._reading():
                content = json.loads(self._zip.read(name))
            refuse_newer(self.path, content.get("format"))
            return model.model_validate(map_texts(content, unveiled))
        except InputError:
            raise
        except (KeyError, ValueError, AttributeError, ValidationError):
            raise self.refusal(f"its {name} is missing or damaged") from None

    def folders(self, top: str, depth: int) -> dict[str, dict[str, str]]:
        """Return the digests of the files in each folder that lies `depth` levels under `top`."""
        found: dict[str, dict[str, str]] = {}
        for name, digest in self.index.files.items():
            first, *folder, rest = name.split("/", depth + 1)
            if first == top:
                found.setdefault("/".join(folder), {})[rest] = digest
        return found

    def holds(self, place: str) -> bool:
        return any(f"{name}/".startswith(f"{place}/") for name in self.index.files)

    def unpack(self, folder: Path, wanted: Sequence[str]) -> None:
        """Verify every member, and write those that are, or lie in, one of the `wanted` places."""
        prefixes = tuple(f"{place}/" for place in wanted)
        for name, expected in self.index.files.items():
            digest = hashlib.sha256()
            target = folder / name if f"{name}/".startswith(prefixes) else None
            if target:
                target.parent.mkdir(parents=True, exist_ok=True)
            writing = target.open("wb") if target else nullcontext()
            with writing as file, self._reading(), self._zip.open(name) as member:
                while block := member.read(_BLOCK):
                    digest.update(block)
                    if file:
                        file.write(block)
            if digest.hexdigest() != expected:
                raise self.refusal(f"{name} does not match its checksum")
