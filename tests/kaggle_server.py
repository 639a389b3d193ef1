"""A stand-in for Kaggle on loopback, which executes the notebooks that are pushed to it.

The client reaches it as its proxy for http://localhost. Requests are parsed, and answers written,
by the client's own types. The addresses and the rest follow kaggle_api_extended.py, version 2.2.5.
"""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from kagglesdk.blobs.types import blob_api_service as blobs
from kagglesdk.competitions.types import competition_api_service as competitions
from kagglesdk.datasets.types import dataset_api_service as datasets
from kagglesdk.datasets.types.dataset_enums import DatabundleVersionStatus
from kagglesdk.kernels.types import kernels_api_service as kernels
from kagglesdk.kernels.types.kernels_enums import KernelWorkerStatus

from ledgerbook.files import folder_digests
from stand_in import set_writable

USER, KEY = "someone", "made-up-0123456789"
# A notebook's time is up when this appears in its log, so that no test waits for a clock.
TIME_IS_UP = "this takes too long"


class Refusal(Exception):
    """Its arguments are an HTTP status and a message."""


def made(kind, **fields):
    answer = kind()
    for name, value in fields.items():
        setattr(answer, name, value)
    return answer


@dataclass
class Session:
    request: kernels.ApiSaveKernelRequest
    folder: Path
    status: str = "QUEUED"
    failure: str = ""
    lines: list = field(default_factory=list)
    process: psutil.Popen | None = None

    @property
    def is_going(self):
        return self.status in ("QUEUED", "RUNNING")

    @property
    def log(self):
        return "".join(self.lines)

    def script(self):
        """Return the notebook's code, with this machine's folders in place of Kaggle's."""
        notebook = json.loads(self.request.text)
        assert notebook["metadata"]["kernelspec"]["name"] == "python3"
        code = "\n".join(x["source"] for x in notebook["cells"] if x["cell_type"] == "code")
        for theirs in ("/kaggle/input", "/kaggle/working", "/tmp"):
            (ours := self.folder / Path(theirs).name).mkdir(exist_ok=True)
            code = code.replace(f'"{theirs}"', repr(str(ours)))
        return code


class Kaggle:
    """`before` and `after` have, by the name of a call, what happens the next times it is made."""

    def __init__(self, folder):
        self.folder = folder
        self.sessions = {}
        self.datasets = {}
        self.competitions = {}
        self.pushes, self.uploads, self.entries, self.calls, self.faults = [], [], [], [], []
        self.before, self.after = {}, {}
        self.hours = {"total_time_allowed": 30, "time_used": 0, "time_reserved": 0}
        self.most_at_once = 2
        self.most_seen_at_once = 0
        self.refuses_pushes = ""
        self.executes = True
        self.damages = []
        self.variables = {}
        self._waits_until_ready = {}
        self._blobs = {}
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.kaggle = self
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def environment(self):
        """Return the variables that lead the client here, and nowhere else."""
        proxy = f"http://127.0.0.1:{self._server.server_port}"
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "all_proxy": "", "no_proxy": ""}
        (home := self.folder / "home").mkdir(parents=True, exist_ok=True)
        return {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "KAGGLE_API_ENVIRONMENT": "LOCALHOST",
            "KAGGLE_USERNAME": USER,
            "KAGGLE_KEY": KEY,
            "KAGGLE_API_TOKEN": "",
            "KAGGLE_CONFIG_DIR": str(home),
            "HOME": str(home),
        }

    def close(self):
        for session in self.sessions.values():
            self.end(session, "CANCEL_ACKNOWLEDGED")
        self._server.shutdown()
        self._server.server_close()

    def end(self, session, status, failure=""):
        with self._changed:
            if session.is_going:
                session.status, session.failure = status, failure
                self._changed.notify_all()
        with suppress(psutil.NoSuchProcess):
            if session.process and session.process.poll() is None:
                for process in [*session.process.children(recursive=True), session.process]:
                    process.kill()

    def spend_the_time(self, session):
        [work] = [x for x in session.process.children() if "work" in x.cmdline()]
        work.send_signal(signal.SIGALRM)

    def _execute(self, session):
        inputs, script = session.folder / "input", session.folder / "notebook.py"
        script.write_text(session.script())
        set_writable(inputs, False)
        before = folder_digests(inputs)  # The modes do not bind root.
        own = {"LEDGERBOOK_DATA": "", "LEDGERBOOK_CACHE": str(session.folder / "cache")}
        kept = {k: x for k, x in os.environ.items() if not k.startswith(("KAGGLE", "PYTHONDONT"))}
        session.process = psutil.Popen(
            [sys.executable, "-u", script],
            cwd=session.folder / "working",
            env=kept | own | self.variables,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        session.status = "RUNNING"
        with session.process.stdout as output:
            for line in output:
                with self._changed:
                    session.lines.append(line)
                    self._changed.notify_all()
                if TIME_IS_UP in line:
                    self.spend_the_time(session)
        has_failed = session.process.wait()
        if folder_digests(inputs) != before:
            self.faults.append("A notebook changed its inputs.")
        set_writable(inputs, True)
        self.end(session, *(("ERROR", "A cell raised an error.") if has_failed else ["COMPLETE"]))

    def _mount(self, session, kind, names, available):
        """Return the names that cannot be attached."""
        for name in set(names) & available.keys():
            shutil.copytree(available[name], session.folder / "input" / kind / name)
        return [name for name in names if name not in available]

    def _session(self, request):
        if session := self.sessions.get(f"{request.user_name}/{request.kernel_slug}"):
            return session
        raise Refusal(403, "Permission 'kernels.get' was denied")

    def SaveKernel(self, body):
        request = kernels.ApiSaveKernelRequest.from_dict(body)
        going = sum(session.is_going for session in self.sessions.values())
        error = self.refuses_pushes
        if going >= self.most_at_once:
            error = f"Maximum batch GPU session count of {self.most_at_once} reached."
        if len(request.text) > 10**6:
            error = "The kernel source must be less than 1 megabytes in size."
        if error:
            return made(kernels.ApiSaveKernelResponse, error=error)
        self.pushes.append(request)
        self.most_seen_at_once = max(self.most_seen_at_once, going + 1)
        (folder := self.folder / f"session-{len(self.pushes)}").mkdir()
        ended = {
            k: x.folder / "working" for k, x in self.sessions.items() if x.status == "COMPLETE"
        }
        ready = {k: x for k, x in self.datasets.items() if not self._waits_until_ready.get(k)}
        self.sessions[request.slug] = session = Session(request, folder)
        mounts = {
            "competition": ("competitions", request.competition_data_sources, self.competitions),
            "dataset": ("datasets", request.dataset_data_sources, ready),
            "kernel": ("notebooks", request.kernel_data_sources, ended),
            "model": ("models", request.model_data_sources, {}),
        }
        invalid = {f"invalid_{k}_sources": self._mount(session, *x) for k, x in mounts.items()}
        if self.executes:
            threading.Thread(target=self._execute, args=[session], daemon=True).start()
        return made(kernels.ApiSaveKernelResponse, ref=request.slug, version_number=1, **invalid)

    def GetKernelSessionStatus(self, body):
        session = self._session(kernels.ApiGetKernelSessionStatusRequest.from_dict(body))
        state = {"status": KernelWorkerStatus[session.status], "failure_message": session.failure}
        return made(kernels.ApiGetKernelSessionStatusResponse, **state)

    def ListKernelSessionOutput(self, body):
        """Two files make a page."""
        request = kernels.ApiListKernelSessionOutputRequest.from_dict(body)
        session = self._session(request)
        paths = sorted(session.folder.glob("working/*")) if session.status == "COMPLETE" else []
        start = int(request.page_token or 0)
        files = [
            made(
                kernels.ApiKernelSessionOutputFile,
                file_name=path.name,
                url=f"http://localhost/download/{path.relative_to(self.folder)}",
            )
            for path in paths[start : start + 2]
        ]
        token = str(start + 2) if start + 2 < len(paths) else ""
        return made(kernels.ApiListKernelSessionOutputResponse, files=files, next_page_token=token)

    def GetAcceleratorQuotaStatistics(self, _):
        times = {name: timedelta(hours=hours) for name, hours in self.hours.items()}
        return made(
            kernels.ApiGetAcceleratorQuotaStatisticsResponse,
            gpu_quota=made(kernels.ApiAcceleratorQuota, **times),
            quota_refresh_time=datetime(2031, 5, 10, 12),
        )

    def StartBlobUpload(self, body):
        token = str(len(self._blobs))
        self._blobs[token] = [blobs.ApiStartBlobUploadRequest.from_dict(body).name, None]
        url = f"http://localhost/upload/{token}"
        return made(blobs.ApiStartBlobUploadResponse, token=token, create_url=url)

    def CreateDataset(self, body):
        request = datasets.ApiCreateDatasetRequest.from_dict(body)
        self.uploads.append(request)
        name = f"{request.owner_slug}/{request.slug}"
        self.datasets[name] = folder = self.folder / request.slug
        folder.mkdir()
        for file, content in (self._blobs[each.token] for each in request.files):
            (folder / file).write_bytes(content)
        self._waits_until_ready[name] = 1
        return made(datasets.ApiCreateDatasetResponse, status="Ok")

    def GetDatasetStatus(self, body):
        request = datasets.ApiGetDatasetStatusRequest.from_dict(body)
        if (name := f"{request.owner_slug}/{request.dataset_slug}") not in self.datasets:
            raise Refusal(403, "Permission 'datasets.get' was denied")
        status = "BLOBS_RECEIVED" if self._waits_until_ready.pop(name, 0) else "READY"
        if status != "READY":
            self._waits_until_ready[name] = 0
        return made(datasets.ApiGetDatasetStatusResponse, status=DatabundleVersionStatus[status])

    def CreateCodeSubmission(self, body):
        self.entries.append(competitions.ApiCreateCodeSubmissionRequest.from_dict(body))
        return made(competitions.ApiCreateCodeSubmissionResponse, message="It is being scored.")

    def upload(self, token, content, is_question):
        if not is_question:
            self._blobs[token][1] = content
        return 200 if self._blobs[token][1] is not None else 308

    def events(self, session):
        """Yield the lines of the log, and wait for more while the notebook runs."""
        sent = 0
        while session.is_going or sent < len(session.lines):
            with self._changed:
                self._changed.wait_for(lambda: len(session.lines) > sent or not session.is_going)  # noqa: B023
            for line in session.lines[sent:]:
                sent += 1
                yield {"stream_name": "stdout", "time": 0, "data": line}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _send(self, status, content=b"", kind="application/json", length=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length or len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, kaggle, name):
        if (session := kaggle.sessions.get(name)) is None:
            raise Refusal(403, "Permission 'kernels.get' was denied")
        if not session.is_going:
            return self._send(200, json.dumps(list(kaggle.events(session))).encode())
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for text in (
            x for each in (map(json.dumps, kaggle.events(session)), ["END_OF_LOG"]) for x in each
        ):
            chunk = f"data: {text}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        return self.wfile.write(b"0\r\n\r\n")

    def _download(self, kaggle, name):
        content = (kaggle.folder / name).read_bytes()
        damage = kaggle.damages.pop(0) if kaggle.damages and name.endswith(".ledgerbook") else None
        if damage == "cut":
            return self._send(200, content[:100], "application/zip", len(content))
        if damage == "changed":
            content = content[:200] + bytes(50) + content[250:]
        return self._send(200, content, "application/zip")

    def _answer(self, kaggle, call, rest, body):
        if call == "upload":
            is_question = self.headers.get("Content-Range", "").startswith("bytes */")
            return self._send(kaggle.upload(rest, body, is_question))
        if call == "download":
            return self._download(kaggle, rest)
        if (
            self.headers["Authorization"]
            != f"Basic {base64.b64encode(f'{USER}:{KEY}'.encode()).decode()}"
        ):
            raise Refusal(401, "Unauthenticated")
        if call == "stream":
            return self._stream(kaggle, rest)
        answer = getattr(kaggle, call)(json.loads(body))
        if effects := kaggle.after.get(call):
            effects.pop(0)()
        return self._send(200, type(answer).to_json(answer).encode())

    def _handle(self):
        kaggle, address = self.server.kaggle, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if address.netloc != "localhost":
            kaggle.faults.append(f"{self.command} {self.path} was meant for another host.")
            return self._send(502)
        path = address.path.removeprefix("/api/v1/kernels/logs").removeprefix("/")
        call, _, rest = (path.split("/")[-1] if self.command == "POST" else path).partition("/")
        kaggle.calls.append(call)
        try:
            if effects := kaggle.before.get(call):
                effects.pop(0)()
            return self._answer(kaggle, call, rest, body)
        except Refusal as refusal:
            status, message = refusal.args
            with suppress(ConnectionError):
                self._send(status, json.dumps({"code": status, "message": message}).encode())
        except ConnectionError:
            self.close_connection = True
        except Exception as error:
            kaggle.faults.append(f"{call}: {error!r}")
            raise
        return None

    do_GET = do_POST = do_PUT = do_CONNECT = _handle
