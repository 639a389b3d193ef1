"""`--submit` with `--on kaggle`: runs a competition's notebook, and asks whether to enter it."""

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import file_digest, json_digest
from ledgerbook.kaggle.carrying import carry
from ledgerbook.kaggle.client import page_of
from ledgerbook.kaggle.job import SUBMISSION
from ledgerbook.kaggle.kernel import list_contents
from ledgerbook.kaggle.ordering import Wishes
from ledgerbook.kaggle.pushes import Pushed, new_name
from ledgerbook.kaggle.quota import Allowance
from ledgerbook.kaggle.submission_folder import Entry, modules_of, write_notebook
from ledgerbook.kaggle.watching import Watcher
from ledgerbook.project.runs import Run
from ledgerbook.share.contents import list_files
from ledgerbook.staging import staging_folder

# Outside the competition's own rerun, its notebook predicts only a few sample rows.
_SECONDS = 900


def _notebook(run: Run, entry: Entry, wishes: Wishes, watcher: Watcher) -> Pushed:
    """Return the push that has predicted with today's results, and make it if there is none."""
    client = watcher.client
    root = run.project.root
    steps = run.project.with_needs(wishes.targets)

    def exists(kernel: str) -> bool:
        return client.state(kernel, may_be_new=False) is not None

    with staging_folder(root, "packing") as room:
        pushes = watcher.pushes.all
        carried = carry(run, steps, pushes, exists, room / "carried", with_all_results=True)
        modules = sorted(map(file_digest, modules_of(run.project, entry)))
        code = {"submission": json_digest([carried.digest, modules, wishes.targets, wishes.gpu])}
        for push in reversed(pushes):
            if push.code == code and push.outcome == "FINISHED" and exists(push.kernel):
                return push
        kernel = new_name(client.user, run, "submission")
        folder = write_notebook(
            run.project, entry, kernel, carried.earlier, wishes.gpu, None, carried.archive
        )
    terminal.say(f"On Kaggle, a private notebook that predicts for {entry.competition}:", "bold")
    list_contents(folder, root)
    list_files("With them go these results and stored jobs", carried.sizes)
    if wishes.gpu and (quota := client.quota()):
        allowance = Allowance.of(quota, [])
        if allowance.left < _SECONDS:
            raise allowance.refusal(_SECONDS)
        terminal.say(str(allowance))
    if not (answer := wishes.yes or watcher.board.ask("Push?")):
        raise InputError(f"Nothing was pushed.{' Add --yes.' if answer is None else ''}")
    push = Pushed(kernel=kernel, purpose="submission", steps=[], code=code)
    watcher.start(push, folder, "the competition's notebook")
    for error in watcher.wait():
        raise error
    return push


def submit(run: Run, entry: Entry, wishes: Wishes, watcher: Watcher) -> None:
    push = _notebook(run, entry, wishes, watcher)
    terminal.say(f"{page_of(push.kernel)} has written {SUBMISSION}.")
    steps = run.project.with_needs(wishes.targets)
    manifests = filter(None, (run.manifest(step.name) for step in steps))
    if marks := sorted({mark for manifest in manifests for mark in manifest.status}):
        terminal.warn(f"Its model comes from results that are {' and '.join(marks)}.")
    question = f"Enter it in {entry.competition}? That uses one of the day's submissions."
    if (answer := watcher.board.ask(question)) is None:
        raise InputError(
            "It was not entered, since that is always asked first, even with --yes. Repeat the "
            "command in a terminal. The notebook will not run again."
        )
    if not answer:
        terminal.say("It was not entered.")
        return
    text = f"{wishes.targets[0]} from the run {run.name}"
    said = watcher.client.enter(entry.competition, push.kernel, push.version or 1, SUBMISSION, text)
    terminal.say(f"Entered it in {entry.competition}. {said}".strip(), "green")
