"""What recomputing one step's scores found."""

from pydantic import BaseModel, Field


class Verdict(BaseModel):
    """The faults that were found, and the intervals that were recomputed and agreed."""

    faults: list[str] = Field(default_factory=list)
    intervals: list[tuple[float, float]] = Field(default_factory=list)
