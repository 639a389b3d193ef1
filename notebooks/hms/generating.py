"""The job that generates recordings. A step with real ones never imports the generator."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ledgerbook.cache import Work


def generate_into(work: "Work", n_patients: int, seed: int) -> None:
    from hms.generator import generate

    generate(work.folder, n_patients, seed)
