"""Installs conda-forge's actionlint beside this Python, for the test of `init`'s workflow."""

import asyncio
import sys
from pathlib import Path

from ledgerbook.report.quarto import from_conda_forge

if __name__ == "__main__":
    link = Path(sys.executable).with_name("actionlint")
    if not link.exists():
        prefix = Path(sys.prefix, "tools")
        asyncio.run(from_conda_forge("actionlint", prefix))
        link.symlink_to(prefix / "bin/actionlint")
