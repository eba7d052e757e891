"""A small client of the HTTP API."""

from __future__ import annotations

import base64
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import requests

from .namespace import Namespace, inside
from .settings import scaled, wait_until

Json = dict[str, Any]


class ApiError(AssertionError):
    def __init__(self, response: requests.Response) -> None:
        request = response.request
        super().__init__(f"{request.method} {request.url}: {response.status_code} {response.text}")
        self.response = response


@dataclass
class Outcome:
    """What a stream delivered. `exit` is its process_exited frame."""

    stdout: bytes = b""
    stderr: bytes = b""
    exit: Json = field(default_factory=dict)
    events: list[Json] = field(default_factory=list, repr=False)

    @property
    def exit_code(self) -> int | None:
        return self.exit.get("exit_code")

    @property
    def text(self) -> str:
        return self.stdout.decode()


def collect(events: Iterable[Json]) -> Outcome:
    seen = list(events)

    def output(stream: str) -> bytes:
        return b"".join(base64.b64decode(e["data_base64"]) for e in seen if e["type"] == stream)

    ending = next((event for event in seen if event["type"] == "process_exited"), {})
    return Outcome(output("stdout"), output("stderr"), ending, seen)


def read_events(response: requests.Response) -> Iterator[Json]:
    """The frames of an SSE reply. A record's `id:` line becomes the frame's "id"."""
    pending = b""
    with response:
        for piece in response.iter_content(chunk_size=None):
            *records, pending = (pending + piece).split(b"\n\n")
            for record in records:
                lines = (line.partition(":") for line in record.decode().split("\n"))
                fields = {name: value.strip() for name, _, value in lines}
                if "data" in fields:
                    event_id = {"id": int(fields["id"])} if "id" in fields else {}
                    yield {**json.loads(fields["data"]), **event_id}


class Attachment:
    """A WebSocket attached to a process. Iterating gives its frames until it closes."""

    def __init__(self, socket: Any) -> None:
        self.socket = socket
        self._sequence = 0

    def __enter__(self) -> Attachment:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close(timeout=0)

    def __iter__(self) -> Iterator[Json]:
        while text := self.socket.recv():
            frame = json.loads(text)
            yield frame
            if frame["type"] == "closed":
                return

    def send(self, kind: str, **fields: Any) -> None:
        self._sequence += 1
        self.socket.send(json.dumps({"type": kind, "seq": self._sequence, **fields}))

    def write(self, data: bytes, **fields: Any) -> None:
        self.send("input", data_base64=base64.b64encode(data).decode(), **fields)

    def expect(self, kind: str) -> Json:
        """Skips to the next frame of that type."""
        for frame in self:
            if frame["type"] == kind:
                return frame
        raise AssertionError(f"the stream ended with no {kind} frame")

    def read_until(self, wanted: bytes) -> bytes:
        output = b""
        for frame in self:
            output += base64.b64decode(frame.get("data_base64", ""))
            if wanted in output:
                return output
        raise AssertionError(f"the stream ended with no {wanted!r} in {output!r}")


class Api:
    def __init__(self, url: str, token: str, namespace: Namespace | None = None) -> None:
        self.url = url
        self.token = token
        self.namespace = namespace

    def request(
        self, method: str, path: str, *, headers: Any = None, timeout: float = 120, **options: Any
    ) -> requests.Response:
        """Sends the token and a fresh Idempotency-Key. A header set to None is left out."""
        usual = {"Authorization": f"Bearer {self.token}"}
        if method != "GET":
            usual["Idempotency-Key"] = str(uuid.uuid4())
        options.update(headers={**usual, **(headers or {})}, timeout=scaled(timeout))
        with inside(self.namespace), requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, **options)

    def checked(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self.request(method, path, **options)
        if not response.ok:
            raise ApiError(response)
        return response

    def get(self, path: str, **parameters: Any) -> Any:
        return self.checked("GET", path, params=parameters).json()

    def post(self, path: str, body: Json | None = None, **options: Any) -> Any:
        return self.checked("POST", path, json=body, **options).json()

    def wait(self, handle: Json, timeout: float = 180) -> Json:
        """The handle's operation once it has ended, however it ended."""

        def ended() -> Json | None:
            operation: Json = self.get(f"/v1/operations/{handle['operation_id']}")
            return None if operation["state"] in ("queued", "running") else operation

        return wait_until(ended, "the operation to end", timeout)

    def _operate(self, method: str, path: str, body: Json | None = None) -> str:
        handle = self.checked(method, path, json=body, headers={"Prefer": "wait=20"}).json()
        operation = self.wait(handle)
        assert operation["state"] == "succeeded", operation
        return str(handle["sandbox_id"])

    def create(self, **fields: Any) -> str:
        """The id of a new, running sandbox."""
        return self._operate("POST", "/v1/sandboxes", {"template": "base", **fields})

    def act(self, sandbox: str, action: str, **fields: Any) -> None:
        """pause, suspend, wake, stop, start and so on, to a successful end."""
        self._operate("POST", f"/v1/sandboxes/{sandbox}:{action}", fields)

    def snapshot(self, sandbox: str, **fields: Any) -> str:
        handle = self.post(f"/v1/sandboxes/{sandbox}:checkpoint", fields)
        operation = self.wait(handle)
        assert operation["state"] == "succeeded", operation
        return str(handle["snapshot_id"])

    def fork(self, source: str, **fields: Any) -> list[str]:
        """The ids of running children of a sandbox or a snapshot."""
        collection = "snapshots" if source.startswith("snap_") else "sandboxes"
        forks = self.post(f"/v1/{collection}/{source}:fork", fields, headers={"Prefer": "wait"})
        for handle in forks["children"]:
            assert handle["operation"]["state"] == "succeeded", handle
        return [handle["sandbox_id"] for handle in forks["children"]]

    def snapshots(self) -> list[Json]:
        return list(self.get("/v1/snapshots", limit=1000)["data"])

    def clear(self) -> None:
        """Deletes every sandbox, snapshot and volume."""
        for sandbox in self.sandboxes():
            self.delete(sandbox["id"])
        for snapshot in self.snapshots():
            self.request("DELETE", f"/v1/snapshots/{snapshot['id']}")
        for volume in self.get("/v1/volumes", limit=1000)["volumes"]:
            self.checked("DELETE", f"/v1/volumes/{volume['id']}")

    def delete(self, sandbox: str) -> None:
        """A sandbox that is gone already is no error."""
        try:
            self._operate("DELETE", f"/v1/sandboxes/{sandbox}")
        except ApiError as error:
            if error.response.status_code != 404:
                raise

    def sandbox(self, sandbox: str) -> Any:
        return self.get(f"/v1/sandboxes/{sandbox}")

    def sandboxes(self) -> list[Json]:
        return list(self.get("/v1/sandboxes", limit=1000)["data"])

    def command(self, sandbox: str, command: str | list[str], **fields: Any) -> Any:
        """Makes a Command, which runs at the first attach. A string is a script for sh."""
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return self.post(f"/v1/sandboxes/{sandbox}/commands", {"command": argv, **fields})

    def events(self, command: Json, after: int | None = None, wait: float = 120) -> Iterator[Json]:
        headers = {
            "Authorization": f"Bearer {command['attach']['token']}",
            "Accept": "text/event-stream",
            "Last-Event-ID": None if after is None else str(after),
        }
        path = command["attach"]["events_url"]
        return read_events(self.checked("GET", path, headers=headers, stream=True, timeout=wait))

    def run(self, sandbox: str, command: str | list[str], **fields: Any) -> Outcome:
        """Runs a command to its end, over SSE. `fields` are those of the API's Cmd."""
        return collect(self.events(self.command(sandbox, command, **fields)))

    def output(self, sandbox: str, command: str | list[str], **fields: Any) -> str:
        """The stdout of a command that must succeed."""
        outcome = self.run(sandbox, command, **fields)
        assert outcome.exit_code == 0, outcome
        return outcome.text

    def attach(self, command: Json, after: int | None = None, wait: float = 120) -> Attachment:
        import socket

        import websocket

        headers = {"Authorization": f"Bearer {command['attach']['token']}"}
        if after is not None:
            headers["Last-Event-ID"] = str(after)
        address = self.url.removeprefix("http://")
        host, _, port = address.rpartition(":")
        with inside(self.namespace):
            connection = socket.create_connection((host, int(port)), scaled(wait))
        url = f"ws://{address}{command['attach']['url']}"
        options = {"header": headers, "suppress_origin": True, "skip_utf8_validation": True}
        return Attachment(
            websocket.create_connection(url, scaled(wait), socket=connection, **options)
        )
