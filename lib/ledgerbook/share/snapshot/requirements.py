"""The requirements file with which a reader installs what a run's steps imported."""

from packaging.version import InvalidVersion, Version

from ledgerbook.runner.results import Results

REQUIREMENTS = "requirements.txt"


def _public(text: str) -> Version | None:
    """Return the version without a part such as "+cpu", which no package index has."""
    try:
        return Version(text.partition("+")[0])
    except InvalidVersion:
        return None


def requirements_text(results: Results) -> str:
    """Return the requirements.

    Where steps ran with several versions of a package, the latest is pinned.
    """
    versions: dict[str, set[Version]] = {}
    for result in results.steps.values():
        for name, listed in result.manifest.trace.distributions.items():
            versions.setdefault(name, set()).update(filter(None, map(_public, listed.split(", "))))
    pythons = " and ".join(map(str, sorted(versions.pop("Python", ()))))
    lines = [
        f"# What the steps imported, besides ledgerbook{pythons and f', on Python {pythons}'}."
    ]
    for name in sorted(filter(versions.get, versions)):
        *others, latest = map(str, sorted(versions[name]))
        lines.append(f"{name}=={latest}" + (f"  # also {', '.join(others)}" if others else ""))
    return "\n".join(lines) + "\n"
