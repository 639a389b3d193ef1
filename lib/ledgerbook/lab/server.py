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


def _answer(*question: Any) -> object:
    from ledgerbook.lab.answers import answer

    return answer(*question)


class _Handler(APIHandler):
    auth_resource = "contents"
    _track_activity = False  # Or an open page would keep an idle server from being stopped.

    @web.authenticated
    @authorized("read")  # type: ignore[untyped-decorator]
    async def post(self, question: str) -> None:
        asked = self.get_json_body() or {}
        given = Path(str(asked.get("path", "")))
        if given.is_absolute() or ".." in given.parts:
            raise web.HTTPError(HTTPStatus.BAD_REQUEST, "Give a path within the server's folder.")
        path = Path(self.contents_manager.root_dir, given)
        work = _READER.submit(_answer, question, path, asked.get("run"), str(asked.get("text", "")))
        try:
            await self.finish(json.dumps(await asyncio.wrap_future(work)))
        except LedgerbookError as error:
            raise web.HTTPError(HTTPStatus.BAD_REQUEST, "%s", error) from None


def _before_saving(model: dict[str, Any], path: str, contents_manager: Any, **_: object) -> None:
    if model.get("type") == "notebook" and model.get("content"):
        from ledgerbook.lab.saving import as_saved

        file = Path(contents_manager.root_dir, path.strip("/"))
        model["content"] = as_saved(model["content"], file)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    route = url_path_join(server.base_url, "ledgerbook", "(prose|keys|runs)")
    server.web_app.add_handlers(".*$", [(route, _Handler)])
    server.contents_manager.register_pre_save_hook(_before_saving)
