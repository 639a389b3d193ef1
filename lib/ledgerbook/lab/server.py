"""The extension of Jupyter's server. It imports its work late, to keep the start quick."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado import web

from ledgerbook.errors import LedgerbookError

# One thread, so that the cells of a notebook wait for one reading of the run.
_READER = ThreadPoolExecutor(1)


def _answer(question: str, body: object, folder: Path, connections: dict[str, str]) -> object:
    from ledgerbook.lab.answers import answer
    from ledgerbook.lab.request import read_request

    return answer(question, read_request(body, folder, connections))


class _Handler(APIHandler):
    _track_activity = False  # Or an open page would keep an idle server from being stopped.

    async def reply(self, question: str) -> None:
        kernels = self.kernel_manager
        connections = {
            kernel: getattr(kernels.get_kernel(kernel), "connection_file", "")
            for kernel in kernels.list_kernel_ids()
        }
        folder = Path(self.contents_manager.root_dir)
        work = _READER.submit(_answer, question, self.get_json_body(), folder, connections)
        try:
            await self.finish(json.dumps(await asyncio.wrap_future(work)))
        except LedgerbookError as error:
            self.set_status(HTTPStatus.BAD_REQUEST)
            await self.finish(json.dumps({"message": str(error)}))


class _Questions(_Handler):
    @web.authenticated
    @authorized("read", "contents")  # type: ignore[untyped-decorator]
    async def post(self, question: str) -> None:
        await self.reply(question)


class _Actions(_Handler):
    @web.authenticated
    @authorized("write", "contents")  # type: ignore[untyped-decorator]
    @authorized("execute", "kernels")  # type: ignore[untyped-decorator]
    async def post(self, action: str) -> None:
        await self.reply(action)


def _before_saving(model: dict[str, Any], path: str, contents_manager: Any, **_: object) -> None:
    if model.get("type") == "notebook" and model.get("content"):
        from ledgerbook.lab.saving import as_saved

        file = Path(contents_manager.root_dir, path.strip("/"))
        model["content"] = as_saved(model["content"], file)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    routes = {"shown|keys|runs": _Questions, "run|preview|stop-run|stop-preview|add": _Actions}
    for names, handler in routes.items():
        route = url_path_join(server.base_url, "ledgerbook", f"({names})")
        server.web_app.add_handlers(".*$", [(route, handler)])
    server.contents_manager.register_pre_save_hook(_before_saving)
