"""Runs one of the extension's scripts in the Pandoc that comes with Quarto."""

import json
import subprocess
from pathlib import Path
from typing import Any

from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.report.quarto import get_quarto

EXTENSION = Path(__file__).with_name("extension")


def ask_pandoc(script: str, question: object) -> Any:
    """Return what the script answers. It reads JSON from its input, and prints JSON."""
    command = [str(get_quarto().path), "pandoc", "lua", str(EXTENSION / script)]
    done = subprocess.run(
        command, input=json.dumps(question), capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        raise LedgerbookError(listing(f"Pandoc failed in {script}:", done.stderr.splitlines()))
    return json.loads(done.stdout)
