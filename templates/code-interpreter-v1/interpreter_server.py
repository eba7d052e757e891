"""Serves E2B's code-interpreter protocol: POST /execute, and /contexts."""

import json
import select
import socket
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from interpreter_context import Context

PORT = 49999
BODY_LIMIT = 64 << 20
CONTEXT_LIMIT = 16
LANGUAGES = ("python", "bash")
DEFAULT_FOLDER = "/home/user"
# berth fills it with a sandbox's variables, which a process from before the snapshot lacks.
ENVIRON = Path("/run/berth/environ")

contexts: dict[str, Context] = {}
defaults: dict[str, str] = {}
making = threading.RLock()


class Refusal(Exception):
    """Takes a status and a message."""


def check_language(language: str | None) -> str:
    name = (language or "python").lower()
    if name not in LANGUAGES:
        raise Refusal(400, f"this template runs {' and '.join(LANGUAGES)}, not {language}")
    return name


def make_context(language: str, cwd: str) -> Context:
    if not Path(cwd).is_dir():
        raise Refusal(400, f"cwd {cwd} is not a folder")
    with making:
        if len(contexts) >= CONTEXT_LIMIT:
            raise Refusal(400, f"there are {CONTEXT_LIMIT} contexts already; remove one")
        context = Context(str(uuid.uuid4()), language, cwd)
        contexts[context.id] = context
    return context


def find_context(name: str) -> Context:
    if name not in contexts:
        raise Refusal(404, f"there is no context {name}")
    return contexts[name]


def default_context(language: str) -> Context:
    with making:
        if defaults.get(language) not in contexts:
            defaults[language] = make_context(language, DEFAULT_FOLDER).id
        return contexts[defaults[language]]


def sandbox_variables() -> dict[str, str]:
    pairs = (item.partition("=") for item in ENVIRON.read_text(errors="replace").split("\0"))
    return {name: value for name, _, value in pairs if name}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, status: int, value: Any) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def read_json(self) -> dict[str, Any]:
        length = int(self.headers.get("Content-Length") or 0)
        if length > BODY_LIMIT:
            self.close_connection = True
            raise Refusal(413, "a request is at most 64 MiB; upload the data as a file")
        try:
            return dict(json.loads(self.rfile.read(length) or "{}"))
        except (ValueError, TypeError):
            raise Refusal(400, "the body must be a JSON object") from None

    def send_line(self, event: dict[str, Any]) -> None:
        """ASCII only: the JavaScript SDK spoils a character that is split over two chunks."""
        line = json.dumps(event, ensure_ascii=True).encode() + b"\n"
        self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))

    def has_left(self) -> bool:
        readable = select.select([self.connection], [], [], 0)[0]
        return bool(readable) and not self.connection.recv(1, socket.MSG_PEEK)

    def execute(self, body: dict[str, Any]) -> None:
        if body.get("context_id"):
            context = find_context(body["context_id"])
        else:
            context = default_context(check_language(body.get("language")))
        self.send_response(200)
        self.send_header("Content-Type", "application/x-ndjson")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        variables = sandbox_variables(), body.get("env_vars") or {}
        context.execute(str(body.get("code", "")), *variables, self.send_line, self.has_left)
        self.send_line({"type": "end_of_execution"})
        self.wfile.write(b"0\r\n\r\n")

    def route(self, body: dict[str, Any]) -> None:
        match [self.command, *self.path.split("?")[0].strip("/").split("/")]:
            case ["GET", "health"]:
                self.reply(200, "OK")
            case ["POST", "execute"]:
                self.execute(body)
            case ["GET", "contexts"]:
                self.reply(200, [context.describe() for context in list(contexts.values())])
            case ["POST", "contexts"]:
                language = check_language(body.get("language"))
                self.reply(
                    200, make_context(language, body.get("cwd") or DEFAULT_FOLDER).describe()
                )
            case ["POST", "contexts", name, "restart"]:
                find_context(name).restart()
                self.reply(200, None)
            case ["DELETE", "contexts", name]:
                find_context(name).close()
                del contexts[name]
                self.reply(200, None)
            case _:
                raise Refusal(404, "there is no such route")

    def do_GET(self) -> None:
        try:
            self.route(self.read_json())
        except Refusal as refusal:
            self.reply(refusal.args[0], {"message": refusal.args[1]})
        except ConnectionError:
            self.close_connection = True

    do_POST = do_DELETE = do_GET

    def log_message(self, *_: Any) -> None:
        pass


def main() -> None:
    ENVIRON.parent.mkdir(parents=True, exist_ok=True)
    ENVIRON.touch(0o600)
    # The snapshot then holds these imports, and matplotlib's list of fonts.
    default_context("python").run_quietly("__import__('pandas'), __import__('matplotlib.pyplot')")
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()


if __name__ == "__main__":
    main()
