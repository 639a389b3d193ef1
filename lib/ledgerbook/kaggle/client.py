"""Kaggle's official client, with its passing errors retried and its refusals put into words."""

import contextlib
import io
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple, TypeVar

import requests
from urllib3.exceptions import HTTPError as TransportError

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.inputs.requirements import how_to_install
from ledgerbook.kaggle.dataset import Dataset

T = TypeVar("T")
_WAITS = (1, 2, 4, 8, 15, 30, 60)
_LONGEST_WAIT = 600
# A notebook that was just pushed may be unknown for a moment.
_WAITS_TO_APPEAR = (1, 2, 4)
_ANSWER_SECONDS = 180
_DATASET_SECONDS = 3600
_ABSENT = (403, 404)
_BROKEN = (
    requests.ConnectionError,
    requests.Timeout,
    requests.JSONDecodeError,
    requests.exceptions.ChunkedEncodingError,
    TransportError,
    ConnectionError,
    TimeoutError,
)
# The client raises a ValueError with these words for a transfer that was cut short.
_CUT_SHORT = ("Upload unsuccessful", "Downloaded file size")
_SIGN_IN = (
    "Sign in with `kaggle auth login`, or create a token at https://www.kaggle.com/settings and "
    "put it in the variable KAGGLE_API_TOKEN or in ~/.kaggle/access_token. A kaggle.json works too."
)


class UnreachableError(LedgerbookError):
    """Kaggle has not answered in several tries. What was asked of it may have happened."""


class RefusedError(LedgerbookError):
    """Kaggle has said no, with that HTTP `status` or in the answer itself."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Quota(NamedTuple):
    """The week's GPU time in seconds. Running notebooks have `reserved` some of the `unused`."""

    unused: float
    reserved: float
    returns: datetime | None


class State(NamedTuple):
    """`name` is Kaggle's, such as RUNNING or COMPLETE. `message` says why a run failed."""

    name: str
    message: str = ""


class Accepted(NamedTuple):
    """A push that Kaggle has started. By kind, `dropped` has the sources that it did not attach."""

    version: int
    dropped: dict[str, list[str]]


def page_of(kernel: str) -> str:
    return f"https://www.kaggle.com/code/{kernel}"


def _response_of(error: BaseException) -> requests.Response | None:
    # For a notebook that it may not read, the client raises a ValueError in the HTTPError's place.
    causes = (error, error.__context__ if type(error) is ValueError else None)
    return next((x.response for x in causes if isinstance(x, requests.HTTPError)), None)


def _answer_in(response: requests.Response) -> tuple[int, str]:
    """Return the status and the message of an error. Its body may have another status."""
    with contextlib.suppress(ValueError, KeyError, TypeError, RuntimeError):
        body = response.json()
        return int(body.get("code", response.status_code)), str(body["message"])
    return response.status_code, response.reason


def _in_time(action: Callable[[], T], seconds: float | None) -> T:
    """The client sets no time limit, and a connection that a sleep has cut would never answer."""
    outcome: Future[T] = Future()

    def act() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=act, daemon=True).start()
    return outcome.result(seconds)


class Client:
    """Making one signs in with the credentials that Kaggle's own command would use."""

    def __init__(self) -> None:
        try:
            # Importing it signs in too, and prints its advice if it cannot.
            with contextlib.redirect_stdout(io.StringIO()):
                from kaggle.api.kaggle_api_extended import KaggleApi
        except ImportError as error:
            missing = how_to_install(error.name or "kaggle", "kaggle")
            raise InputError(f"--on kaggle needs {missing}") from None
        self._api: Any = KaggleApi()
        self._call("sign you in", self._sign_in)
        self.user: str = self._api.get_config_value("username")

    def _sign_in(self) -> None:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                self._api.authenticate()
        except SystemExit:
            raise InputError(f"No valid Kaggle credentials were found. {_SIGN_IN}") from None

    def _call(
        self, what: str, action: Callable[[], T], seconds: float | None = _ANSWER_SECONDS
    ) -> T:
        """Return the action's result. `what` ends the sentence "Kaggle refused to"."""
        waits = iter(_WAITS)
        has_signed_in_again = action == self._sign_in
        while True:
            asked_wait = ""
            try:
                return _in_time(action, seconds)
            except Exception as error:
                if (response := _response_of(error)) is not None:
                    status, message = _answer_in(response)
                    if status == 401 and not has_signed_in_again:  # A token expires in hours.
                        has_signed_in_again = True
                        self._call("sign you in", self._sign_in)
                        continue
                    if status == 401:
                        raise InputError(f"Kaggle rejects your credentials. {_SIGN_IN}") from None
                    if status not in (408, 429) and status < 500:
                        raise RefusedError(f"Kaggle refused to {what}: {message}", status) from None
                    problem = f"it answered {status}"
                    asked_wait = response.headers.get("Retry-After", "")
                elif isinstance(error, _BROKEN) or str(error).startswith(_CUT_SHORT):
                    problem = "the connection failed"
                else:
                    raise
            if (wait := next(waits, None)) is None:
                raise UnreachableError(
                    f"Kaggle could not {what} in {len(_WAITS) + 1} tries: {problem}. Check the "
                    "network, and repeat the command. It attaches to what is running there."
                )
            wait = min(int(asked_wait), _LONGEST_WAIT) if asked_wait.isdecimal() else wait
            terminal.note(f"Kaggle could not {what}: {problem}. Trying again in {wait} s.")
            sleep(wait)

    def quota(self) -> Quota | None:
        """Return None if Kaggle tells of no quota for GPUs."""
        answer = self._call("tell your quota", self._api.quota_view)
        if (gpu := answer.gpu_quota) is None:
            return None
        times = gpu.total_time_allowed, gpu.time_used, gpu.time_reserved
        allowed, used, reserved = (x.total_seconds() if x else 0 for x in times)
        returns = answer.quota_refresh_time
        return Quota(allowed - used, reserved, returns and returns.replace(tzinfo=UTC))

    def _unless_absent(self, what: str, action: Callable[[], T]) -> T | None:
        try:
            return self._call(what, action)
        except RefusedError as error:
            if error.status in _ABSENT:
                return None
            raise

    def state(self, kernel: str, may_be_new: bool = True) -> State | None:
        """Return that of the notebook's run, or None if there is no such run."""
        for wait in (*(_WAITS_TO_APPEAR if may_be_new else ()), 0):
            found = self._unless_absent(
                f"tell of {kernel}", lambda: self._api.kernels_status(kernel)
            )
            if found and found.status.name != "NEW_SCRIPT":
                return State(found.status.name, found.failure_message or "")
            sleep(wait)
        return None

    def push(self, kernel: str, folder: Path) -> Accepted:
        """Start the notebook once, even if the answer to a try is lost."""
        n_tries = 0

        def push_once() -> Any:
            nonlocal n_tries
            n_tries += 1
            if n_tries > 1 and self.state(kernel):
                return None
            return _in_time(lambda: self._api.kernels_push(str(folder)), _ANSWER_SECONDS)

        if (answer := self._call("start the notebook", push_once, None)) is None:
            return Accepted(1, {})
        if answer.error:
            raise RefusedError(f"Kaggle refused to start the notebook: {answer.error}")
        dropped = {
            "competitions": answer.invalid_competition_sources,
            "datasets": answer.invalid_dataset_sources,
            "models": answer.invalid_model_sources,
            "notebooks": answer.invalid_kernel_sources,
        }
        return Accepted(answer.version_number or 1, {k: list(x) for k, x in dropped.items() if x})

    def _dataset_state(self, name: str) -> str | None:
        return self._unless_absent(f"tell of {name}", lambda: str(self._api.dataset_status(name)))

    def upload(self, dataset: Dataset) -> None:
        """Create the private data set unless it exists, and wait until it is ready."""

        def create() -> Any:
            return self._api.dataset_create_new(str(dataset.folder), public=False, quiet=True)

        if self._dataset_state(dataset.name) is None:
            answer = self._call(f"take {dataset.name}", create, None)
            # A try whose answer was lost may have created it.
            if answer.error and self._dataset_state(dataset.name) is None:
                raise RefusedError(
                    f"Kaggle refused to take {dataset.name}: {answer.error}\nIf your private "
                    "storage is full, delete old data sets there. Then repeat the command."
                )
        began = monotonic()
        while (state := self._dataset_state(dataset.name)) != "ready":
            waited = monotonic() - began
            if state in ("failed", "deleted") or waited > _DATASET_SECONDS:
                raise LedgerbookError(
                    f"The data set {dataset.name} did not become ready (it is {state or 'absent'})."
                    f" Delete it at https://www.kaggle.com/datasets/{dataset.name}, and repeat the "
                    "command."
                )
            sleep(min(0.5 + waited / 4, 20))

    def log(self, kernel: str) -> Iterator[str]:
        """Yield the lines of a run's log from its start, until it ends or the connection does."""
        with contextlib.suppress(ValueError, requests.RequestException, *_BROKEN):
            for event in self._api.kernels_logs_stream(kernel):
                yield from str(event.get("data") or "").splitlines()

    def whole_log(self, kernel: str) -> Sequence[str]:
        """Return that of a run which has ended, or nothing if it cannot be had."""
        with contextlib.suppress(TimeoutError):
            return _in_time(lambda: list(self.log(kernel)), _ANSWER_SECONDS)
        return []

    def download(self, kernel: str, folder: Path, pattern: str) -> None:
        """Fetch the outputs whose names match the regular expression."""

        def fetch() -> None:
            self._api.kernels_output(kernel, str(folder), file_pattern=pattern, force=True)

        self._call(f"hand over the output of {kernel}", fetch, None)

    def enter(self, competition: str, kernel: str, version: int, file: str, text: str) -> str:
        """Enter the notebook's file, and return Kaggle's answer.

        It is tried once, since a second entry would use up another of the day's few.
        """
        try:
            answer = self._api.competition_submit_code(file, text, competition, kernel, version)
        except (requests.RequestException, *_BROKEN) as error:
            response = _response_of(error)
            cause = "the connection failed" if response is None else _answer_in(response)[1]
            raise LedgerbookError(
                f"Kaggle did not confirm the entry: {cause}\nLook at your submissions and the "
                f"rules at https://www.kaggle.com/competitions/{competition}, and if the entry is "
                "not there, repeat the command."
            ) from None
        return str(answer.message or "")
