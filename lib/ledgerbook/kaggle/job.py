"""What a launcher is to do on Kaggle. It travels beside the project's files."""

from pydantic import BaseModel, Field

JOB = "job.json"
SUBMISSION = "submission.csv"
# The archive with the results and the stored work that `--on kaggle` sends along.
CARRIED = "runs/_carried.ledgerbook"


class WholeSize(BaseModel):
    """What a trial cut from a step. `epochs` are by parameter. `parts` is None for all of them."""

    epochs: dict[str, int]
    parts: list[int] | None


class Job(BaseModel):
    """One run on Kaggle.

    Attributes:
        kernel: The notebook, as USER/NAME. Its NAME is the `slug`.
        settings: Given only after the merge of the `earlier` outputs, which widens the run's parts.
        requirements: Packages that must be new enough. The `frameworks` need only be there.
        attached: The names of the competitions, data sets and models that must be mounted.
        files: The names of attached tar files, with what did not fit the launcher.
        secrets: By the label of each secret that Kaggle must have, the files that lack it.
        variables: The labels of those that become environment variables, if Kaggle has them.
        trial: By step, the size of the work that this run is a trial for.
        is_followed: Whether `--on kaggle` pushed it. Its `targets` are then all that is to run.
        forced: The steps that are to run even if they seem fresh there.
        jobs: As `--jobs` gives it.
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
    files: list[str] = Field(default_factory=list)
    secrets: dict[str, list[str]] = Field(default_factory=dict)
    variables: list[str] = Field(default_factory=list)
    trial: dict[str, WholeSize] = Field(default_factory=dict)
    is_followed: bool = False
    forced: list[str] = Field(default_factory=list)
    jobs: int | None = None


class Submission(BaseModel):
    """A competition's notebook.

    Attributes:
        predictor: The module with `submit`.
        step: The one whose model answers, if the user named one.
        earlier: The notebooks whose outputs are attached, as USER/NAME.
        mounts: Where the competition's files may be.
        notebooks: The file of each step, beside which its modules lie.
        files: As for a `Job`.
    """

    predictor: str
    step: str | None
    earlier: list[str]
    competition: str
    mounts: list[str]
    notebooks: dict[str, str]
    files: list[str] = Field(default_factory=list)
