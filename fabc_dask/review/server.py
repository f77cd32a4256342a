"""The web server. It shows patients' photographs, so it answers only this machine, and only by token."""

import asyncio
import json
import secrets
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import Any, NamedTuple, Protocol

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler

from fabc_dask.errors import FabcError

LOOPBACK = "127.0.0.1"
HOSTS = (LOOPBACK, "localhost", "[::1]")  # On any port, since an SSH tunnel may have another.
MOST_BODY_BYTES = 2**20
THREADS = 6
HEADERS = {
    "Cache-Control": "no-store",  # No photograph stays on the browser's disk.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}
POLICY = (
    "default-src 'none'; img-src blob: data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'nonce-{}'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class Content(NamedTuple):
    kind: str
    data: bytes


class ConflictError(FabcError):
    """A request is sound, but the folder is not as the page believed, or is held by a job."""


class Routes(Protocol):
    def page(self, nonce: str) -> str: ...

    def answer(self, method: str, route: str, question: bytes) -> Content | dict[str, Any] | None:
        """`question` is JSON. None stands for no such route."""

    def close(self) -> None: ...


class ReviewServer:
    """A running review. `url` opens it, and `close` stops it and brings the tables up to date."""

    def __init__(self, start: Callable[[], Routes], port: int) -> None:
        """It listens at once. Requests wait for `start`, which runs in the background."""
        try:
            sockets = bind_sockets(port, LOOPBACK)
        except OSError as error:
            raise FabcError(
                f"cannot listen on port {port}: {error.strerror}. Choose another --port"
            ) from None
        token, self._pool = secrets.token_urlsafe(24), ThreadPoolExecutor(THREADS, "fabc-review")
        self.url = f"http://{LOOPBACK}:{sockets[0].getsockname()[1]}/?token={token}"
        self.routes: Future[Routes] = self._pool.submit(start)
        self._stopped: Future[None] = Future()

        async def serve() -> None:
            shared = {"token": token, "routes": self.routes, "pool": self._pool}
            # The usual log would hold the token and patients' names.
            application = Application([(r".*", _Handler, shared)], log_function=lambda _: None)
            server = HTTPServer(application, max_body_size=MOST_BODY_BYTES)
            server.add_sockets(sockets)
            await asyncio.wrap_future(self._stopped)
            server.stop()
            await server.close_all_connections()

        self._thread = Thread(target=lambda: asyncio.run(serve()), name="fabc-review", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)
            self._thread.join()
            self._pool.shutdown()
            if not self.routes.exception():
                self.routes.result().close()

    def __enter__(self) -> ReviewServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Handler(RequestHandler):
    def initialize(self, token: str, routes: Future[Routes], pool: ThreadPoolExecutor) -> None:
        self._token, self._routes, self._pool = token, routes, pool

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        request = self.request
        own_origin = f"http://{request.host}"
        if request.host_name not in HOSTS or "Host" not in request.headers:
            self._refuse(403, f"this server answers only as {LOOPBACK} or localhost")
        elif request.headers.get("Origin", own_origin) != own_origin:
            self._refuse(403, "this server answers only its own page")
        elif not secrets.compare_digest(self._given("token"), self._token.encode()):
            self._refuse(403, "open the whole address that `fabc review` printed, with its token")

    async def get(self) -> None:
        await self._respond(self._given("q") or b"{}")

    async def post(self) -> None:
        await self._respond(self.request.body)

    def _given(self, name: str) -> bytes:
        return self.request.query_arguments.get(name, [b""])[0]

    async def _respond(self, question: bytes) -> None:
        method, route, nonce = self.request.method or "", self.request.path[1:], secrets.token_urlsafe(12)

        def answer(routes: Routes) -> Content | None:
            if (method, route) == ("GET", ""):
                return Content("text/html; charset=utf-8", routes.page(nonce).encode())
            found = routes.answer(method, route, question)
            return _as_json(found) if isinstance(found, dict) else found

        try:
            routes = await asyncio.shield(asyncio.wrap_future(self._routes))
            content = await asyncio.get_running_loop().run_in_executor(self._pool, answer, routes)
        except FabcError as error:
            return self._refuse(409 if isinstance(error, ConflictError) else 400, str(error))
        if content is None:
            return self._refuse(404, "there is no such page")
        self.set_header("Content-Security-Policy", POLICY.format(nonce))
        return self._send(content)

    def _refuse(self, status: int, why: str) -> None:
        self.set_status(status)
        self._send(Content("text/plain; charset=utf-8", why.encode(errors="replace")))

    def _send(self, content: Content) -> None:
        self.set_header("Content-Type", content.kind)
        self.finish(content.data)


def _as_json(value: dict[str, Any]) -> Content:
    return Content("application/json", json.dumps(value, separators=(",", ":"), allow_nan=False).encode())
