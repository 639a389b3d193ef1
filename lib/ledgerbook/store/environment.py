"""What a process has imported. It is recorded and reported, and is never a reason to rerun."""

import functools
import platform
import sys
from importlib import metadata

# The libraries that do the arithmetic, by the names under which they are imported and installed.
_NUMERICAL = {
    "ledgerbook": "ledgerbook",
    "numpy": "numpy",
    "scipy": "scipy",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "matplotlib": "matplotlib",
    "keras": "keras",
    "tensorflow": "tensorflow",
    "torch": "torch",
    "transformers": "transformers",
    "timm": "timm",
}


@functools.cache
def _version(module: str) -> str | None:
    stated = getattr(sys.modules[module], "__dict__", {}).get("__version__")
    if isinstance(stated, str):
        return str(stated)
    try:
        return metadata.version(_NUMERICAL.get(module, module))
    except metadata.PackageNotFoundError:
        return None


def environment() -> dict[str, str]:
    """Return the platform, and the versions of the numerical libraries that are loaded."""
    found = {
        "Python": platform.python_version(),
        "Platform": f"{platform.system()} {platform.machine()}",
    }
    for module, name in _NUMERICAL.items():
        if sys.modules.get(module):
            found[name] = _version(module) or "unknown"
    return found


def other_packages() -> dict[str, str]:
    """Return the version of every other installed package that is loaded, by its import name."""
    found = {}
    listed_elsewhere = {*_NUMERICAL, *sys.stdlib_module_names}
    for name, module in sorted(sys.modules.copy().items()):
        if "." in name or name.startswith("_") or name in listed_elsewhere:
            continue
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if version := _version(name) or ("unknown" if "-packages" in file else None):
            found[name] = version
    return found
