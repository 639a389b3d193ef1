"""Fetches what some tests need and skip without: actionlint, and two pretrained models."""

import asyncio
import sys
from pathlib import Path

from ledgerbook.inputs.pretrained import download
from ledgerbook.report.quarto import from_conda_forge

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "timm/tf_efficientnet_b0.ns_jft_in1k"]

if __name__ == "__main__":
    for model in MODELS:
        print(download(model) or f"Downloaded {model}.")
    link = Path(sys.executable).with_name("actionlint")
    if not link.exists():
        prefix = Path(sys.prefix, "tools")
        asyncio.run(from_conda_forge("actionlint", prefix))
        link.symlink_to(prefix / "bin/actionlint")
