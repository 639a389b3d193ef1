"""Keeps the folders of this machine to itself.

A report or a snapshot has only the last name of a path. An archive or a launcher has a digest in
place of each folder, by which a machine that has that folder finds it again.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

_ABSOLUTE = re.compile("~?/[^/]")
_OF_EVERY_MACHINE = ("", "~", "tmp", "dev", "usr", "opt", "mnt")
_HOMES = ("home", "Users", "root")
# Not the address of a picture, which is embedded, nor a part of a URL.
_IN_TEXT = re.compile(
    r"""(?<![\w.…/:<\\~-])(?<!\]\()(?<!src=["'])"""
    r"""(?:~?/(?:[^\s/,;:'"<>|()]+/)+|[A-Z]:(?:(?:\\{1,2}|/)[^\n\\/,;:'"<>|]+(?=[\\/]))+[\\/]+)"""
)
_DIGEST = re.compile("…[0-9a-f]{8}")


def map_texts(content: Any, change: Callable[[str], str]) -> Any:
    """Return JSON data with each of its texts changed, the keys too."""
    if isinstance(content, dict):
        return {change(name): map_texts(x, change) for name, x in content.items()}
    if isinstance(content, list):
        return [map_texts(item, change) for item in content]
    return change(content) if isinstance(content, str) else content


def paths_among(content: Any) -> Iterator[str]:
    if isinstance(content, dict):
        content = [*content, *content.values()]
    if isinstance(content, list):
        yield from (path for item in content for path in paths_among(item))
    elif isinstance(content, str) and _ABSOLUTE.match(content):
        yield content


def short(text: str) -> str:
    """Return the text, cut down to its last name if it is an absolute path."""
    if not _ABSOLUTE.match(text):
        return text
    path = PurePosixPath(text)
    return "~" if path.parent.as_posix() in ("/home", "/Users") else f"…/{path.name}"


def with_short_paths(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return dict(map_texts(dict(parameters), short))


def without_paths(text: str, parameters: Mapping[str, Any]) -> str:
    """Return the text with each path that the parameters hold cut down to its last name."""
    for path in sorted(set(paths_among(dict(parameters))), key=len, reverse=True):
        text = text.replace(path, short(path))
    return text


def without_folders(text: str) -> str:
    """Return the text with each absolute path in it cut down to its last name."""
    return re.sub(r"(?<![\w.…/:])/(?:[^\s/,;']+/)+", "…/", text)


def without_local_folders(text: str) -> str:
    """Return the text with the paths of this machine, and of anyone's home or drive, cut down."""

    def cut(found: re.Match[str]) -> str:
        return "…/" if found[0][0].isalpha() or is_of_this_machine(found[0]) else found[0]

    return _IN_TEXT.sub(cut, text)


def without_home(text: str) -> str:
    if len(Path.home().parts) < 2:
        return text
    return re.sub(rf"(?<![\w./]){re.escape(str(Path.home()))}(?![\w.-])", "~", text)


def without_root(text: str, root: Path) -> str:
    return text.replace(f"{root}/", "").replace(str(root), ".")


def local_path_in(text: str, root: Path) -> str | None:
    """Return the project's or the user's folder, if the text names it."""
    folders = [str(folder) for folder in (root, Path.home()) if len(folder.parts) > 1]
    plain = text.replace("\\", "")
    return next(
        (x for x in folders if re.search(rf"(?<![\w.]){re.escape(x)}(/|(?![\w -]))", plain)), None
    )


@functools.cache
def _digest(name: str) -> str:
    if _DIGEST.fullmatch(name):
        return name
    return "…" + hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:8]


def is_of_this_machine(text: str) -> bool:
    """Return whether the text is a path here.

    One such as "/v1/models" is not, nor is Kaggle's own.
    """
    if not _ABSOLUTE.match(text) or not text.isprintable():
        return False
    top = text.split("/")[1]
    return text[0] == "~" or (top != "kaggle" and (top in _HOMES or _is_folder(f"/{top}")))


def _is_folder(text: str) -> bool:
    try:
        return Path(text).expanduser().is_dir()
    except OSError:
        return False


def veiled(text: str) -> str:
    """Return the text with a digest in place of each folder, if it is a path here."""
    if not is_of_this_machine(text):
        return text
    *folders, last = text.split("/")
    if _is_folder(text) or folders[-1] in _HOMES:
        folders, last = [*folders, last], ""
    names = [name if name in _OF_EVERY_MACHINE else _digest(name) for name in folders]
    return "/".join([*names, last] if last else names)


@functools.lru_cache(maxsize=256)
def _names_by_digest(folder: Path, _changed: int) -> dict[str, str]:
    return {_digest(path.name): path.name for path in folder.iterdir()}


def unveiled(text: str) -> str:
    """Return a path that was `veiled` with the names of its folders, if this machine has them."""
    if not (_ABSOLUTE.match(text) and "/…" in text):
        return text
    names: list[str] = []
    for name in text.split("/"):
        if _DIGEST.fullmatch(name):
            try:
                folder = Path("/".join([*names, ""])).expanduser()
                name = _names_by_digest(folder, folder.stat().st_mtime_ns)[name]
            except (OSError, KeyError):
                return text
        names.append(name)
    return "/".join(names)


def is_same_path(first: str, second: str) -> bool:
    """Return whether they are one path, of which the first may be `short`, and either `veiled`."""
    digests = [list(map(_digest, each.split("/"))) for each in (first, second)]
    return first == short(second) or digests[0] == digests[1]
