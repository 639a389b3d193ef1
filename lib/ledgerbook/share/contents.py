"""Tells the user what a launcher or an archive carries."""

from collections.abc import Mapping, Set

from ledgerbook import terminal

# A folder with more files than this is one line.
_MOST_LINES_A_FOLDER = 12


def size_text(n_bytes: int) -> str:
    if n_bytes < 1000:
        return f"{n_bytes} B"
    if n_bytes < 10**6:
        return f"{n_bytes / 1e3:,.1f} kB"
    return f"{n_bytes / 1e6:,.1f} MB" if n_bytes < 10**9 else f"{n_bytes / 1e9:,.1f} GB"


def _groups(names: list[str], depth: int) -> dict[str, list[str]]:
    """Return the files by the line that stands for them. They all share `depth` folders."""
    children: dict[str, list[str]] = {}
    for name in names:
        children.setdefault("/".join(name.split("/")[: depth + 1]), []).append(name)
    if depth and len(children) > _MOST_LINES_A_FOLDER:
        return {"/".join(names[0].split("/")[:depth]) + "/": names}
    groups: dict[str, list[str]] = {}
    for child, members in children.items():
        groups |= {child: members} if members == [child] else _groups(members, depth + 1)
    return groups


def list_files(title: str, sizes: Mapping[str, int], ignored: Set[str] = frozenset()) -> None:
    """Print each file with its size, and say which of them git has `ignored`."""
    terminal.say(f"{title} ({size_text(sum(sizes.values()))}):")
    for line, names in _groups(sorted(sizes), 0).items():
        notes = [f"{len(names):,} files"] if names != [line] else []
        notes += [] if ignored.isdisjoint(names) else ["ignored by git"]
        size = size_text(sum(sizes[name] for name in names))
        terminal.say(f"{size:>12}  {line}" + (f"  ({', '.join(notes)})" if notes else ""))
