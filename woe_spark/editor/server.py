"""The editor in a browser of its own: its files, and a server that only this machine can use."""

import json
import re
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

from woe_spark.errors import SettingsError

from .session import EditSession

# Each uses only those before it.
_MODULES = ("dom", "formats", "card", "list", "charts", "table", "dialogs", "panels", "editor")
_LOOPBACK = "127.0.0.1"
_MAX_REQUEST_BYTES = 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def static_text(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def script() -> str:
    """The modules as one. A notebook is sent a widget's code as text, from which no file can be imported."""
    joined = "\n".join(static_text(f"{name}.js") for name in _MODULES)
    return re.sub(r"(?m)^import .*\n", "", joined)


class EditorServer(ThreadingHTTPServer):
    def __init__(self, session: EditSession, port: int = 0):
        """Port 0 takes any that is free."""
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            raise SettingsError(f"Cannot listen on port {port}: {error}. Choose another.") from None
        self.session = session
        self.lock = threading.Lock()
        self.token = secrets.token_urlsafe(24)
        # No address is ever turned into a path on the disk.
        self.files = {
            "/": ("text/html", static_text("page.html").replace("TOKEN", self.token)),
            "/editor.css": ("text/css", static_text("editor.css")),
            "/editor.js": ("text/javascript", script() + static_text("page.js")),
        }

    @property
    def address(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_port}/?token={self.token}"


class _Handler(BaseHTTPRequestHandler):
    server: EditorServer
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self._is_allowed():
            file = self.server.files.get(urlsplit(self.path).path)
            if file is None:
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                self._send(*file)

    def do_POST(self) -> None:
        if not self._is_allowed():
            return
        try:
            size = int(self.headers.get("Content-Length", ""))
            if not 0 <= size <= _MAX_REQUEST_BYTES:
                raise ValueError(size)
            message = json.loads(self.rfile.read(size))
        except (ValueError, RecursionError):
            self.send_error(HTTPStatus.BAD_REQUEST, explain="A request is JSON of at most 1 MB")
            return
        with self.server.lock:
            reply = self.server.session.answer(message)
        self._send("application/json", json.dumps(reply, allow_nan=False))

    def _is_allowed(self) -> bool:
        given = parse_qs(urlsplit(self.path).query).get("token", [""])[0]
        allowed = secrets.compare_digest(given.encode(), self.server.token.encode())
        if not allowed:
            self.send_error(
                HTTPStatus.FORBIDDEN, explain="Open the whole address that woe-spark edit printed"
            )
        return allowed

    def _send(self, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(HTTPStatus.OK)
        sent = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | sent).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Every line would hold the token."""
