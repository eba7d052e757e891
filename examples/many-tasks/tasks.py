"""Usage: tasks.py COUNT, after `eval "$(berth env)"`. Runs each task once, in its own sandbox."""

import base64
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

AT_ONCE = 16
PATIENCE_SECONDS = 300
RUN = str(uuid.uuid4())


def call(method: str, path: str, body: Any = None) -> bytes:
    """Repeats under one key, so that the server acts once even if its answer was lost."""
    headers = {
        "Authorization": f"Bearer {os.environ['BERTH_TOKEN']}",
        "Content-Type": "application/json",
        "Idempotency-Key": str(uuid.uuid4()),
        "Prefer": "wait=60",
    }
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["BERTH_URL"] + path, data, headers, method=method)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as refusal:
            text = refusal.read()
            if not json.loads(text).get("retryable") or time.monotonic() > deadline:
                raise RuntimeError(f"{method} {path}: {text.decode()}") from None
        except (OSError, http.client.HTTPException):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def finish(handle: Any) -> None:
    path = f"/v1/operations/{handle['operation_id']}"
    while not (operation := json.loads(call("GET", path))).get("completed_at"):
        time.sleep(0.2)
    if operation["state"] != "succeeded":
        raise RuntimeError(operation)


def output_of(process: str) -> str:
    """The server keeps output, so a stream that was cut is just read again."""
    while True:
        lines = call("GET", f"{process}/events").splitlines()
        events = [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
        if any(event["type"] == "process_exited" for event in events):
            pieces = (event["data_base64"] for event in events if event["type"] == "stdout")
            return b"".join(map(base64.b64decode, pieces)).decode()


def run_task(number: int) -> str:
    """Gives the number, its square, and how often the command ran."""
    # Should this program die, the idle timeout deletes what it leaves.
    wishes = {"metadata": {"run": RUN}, "idle_timeout": "10m", "idle_action": "delete"}
    handle = json.loads(call("POST", "/v1/sandboxes", {"template": "base", **wishes}))
    sandbox = f"/v1/sandboxes/{handle['sandbox_id']}"
    try:
        finish(handle)
        script = f"echo >>/runs; echo {number} $(({number} * {number})) $(wc -l </runs)"
        command = {"command": ["sh", "-c", script], "detach": True}
        process = json.loads(call("POST", f"{sandbox}/commands", command))["process_id"]
        return output_of(f"{sandbox}/processes/{process}")
    finally:
        finish(json.loads(call("DELETE", sandbox)))


def main() -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for task in as_completed(pool.submit(run_task, n) for n in range(int(sys.argv[1]))):
            print(task.result(), end="", flush=True)


if __name__ == "__main__":
    main()
