"""What the runner and a step's kernel tell each other."""

from pathlib import Path

from pydantic import BaseModel

from ledgerbook.pretrained import Pretrained
from ledgerbook.runs import Trace, Values

VARIABLE = "_LEDGERBOOK_ORDER"
RECEIPT = "_receipt.json"


class Order(BaseModel):
    """Given to the kernel in an environment variable. A notebook run by hand has none."""

    root: Path
    run: str
    step: str
    jobs: int | None
    scheduler: str | None
    folder: Path
    progress: Path
    data: dict[str, dict[str, Path] | None]
    models: dict[str, Pretrained]
    files: dict[str, Path]
    obstacle: str | None


class Receipt(BaseModel):
    """Written after the last cell. It alone proves that a notebook ran to its end."""

    values: Values
    trace: Trace
