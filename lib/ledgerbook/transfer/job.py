"""What a launcher is to do on Kaggle. It travels beside the project's files."""

from pydantic import BaseModel, Field

JOB = "job.json"


class WholeSize(BaseModel):
    """What a trial cut from a step. `parts` is None for all of them."""

    epochs: int
    parts: list[int] | None


class Job(BaseModel):
    """One run on Kaggle.

    Attributes:
        kernel: The notebook, as USER/NAME. Its NAME is the `slug`.
        settings: Given only after the merge of the `earlier` outputs, which widens the run's parts.
        requirements: Packages that must be new enough. The `frameworks` need only be there.
        attached: The names of the competitions, data sets and models that must be mounted.
        files: The name of an attached tar file, with what did not fit the launcher.
        trial: By step, the size of the work that this run is a trial for.
    """

    run: str
    kernel: str
    slug: str
    targets: list[str]
    settings: list[str]
    earlier: list[str]
    requirements: list[str]
    frameworks: list[str]
    attached: list[str] = Field(default_factory=list)
    files: str | None = None
    trial: dict[str, WholeSize] = Field(default_factory=dict)
