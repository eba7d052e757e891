"""One Jupyter kernel, and the translation of its messages."""

import contextlib
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jupyter_client import KernelManager

Event = dict[str, Any]

START_SECONDS = 300
KEEPALIVE_SECONDS = 5
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "berth/data": "data",
    "berth/chart": "chart",
}


def failure(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback}


def translate(kind: str, content: Event) -> Event | None:
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind == "error":
        traceback = COLOURS.sub("", "\n".join(content["traceback"]))
        return failure(content["ename"], content["evalue"], traceback)
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind in ("execute_result", "display_data"):
        data = content["data"]
        known = {FIELDS[name]: value for name, value in data.items() if name in FIELDS}
        extra = {name: value for name, value in data.items() if name not in FIELDS}
        is_main = kind == "execute_result"
        return {"type": "result", "is_main_result": is_main, "extra": extra, **known}
    return None


def as_script_event(event: Event) -> Event:
    """IPython reports a script that fails as an exception of its own code."""
    if event.get("name") != "CalledProcessError":
        return event
    status = re.search(r"exit status (\d+)\.$", event["value"])
    return failure("ScriptFailed", status[1] if status else event["value"])


class Context:
    def __init__(self, name: str, language: str, cwd: str) -> None:
        self.id = name
        self.language = language
        self.cwd = cwd
        self._lock = threading.Lock()
        self._is_closed = False
        self._start()

    def _start(self) -> None:
        self._manager = KernelManager(transport="ipc", ip=f"/run/berth/kernel-{self.id}")
        self._manager.start_kernel(
            cwd=self.cwd,
            env={**os.environ, "PYTHONPATH": str(Path(__file__).parent)},
            extra_arguments=["--ext=interpreter_kernel", "--HistoryManager.enabled=False"],
        )
        self._client = self._manager.blocking_client()
        self._client.start_channels(hb=False, stdin=False)
        self._client.wait_for_ready(START_SECONDS)

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def close(self) -> None:
        self._is_closed = True
        self._manager.shutdown_kernel(now=True)
        with self._lock:
            self._client.stop_channels()

    def restart(self) -> None:
        """The end of the kernel also ends a run that holds the lock."""
        self._manager.shutdown_kernel(now=True)
        with self._lock:
            self._revive()

    def _revive(self) -> None:
        if not self._manager.is_alive():
            self._client.stop_channels()
            self._start()

    def _run(self, code: str, silent: bool) -> Iterator[Event | None]:
        """None stands for a moment in which nothing came."""
        request = self._client.execute(code, silent=silent, allow_stdin=False, stop_on_error=False)
        while True:
            try:
                message = self._client.get_iopub_msg(timeout=0.25)
            except queue.Empty:
                if not self._manager.is_alive():
                    why = "the kernel ended, perhaps out of memory; the next run has a new one"
                    yield failure("KernelDied", why)
                    return
                yield None
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                with contextlib.suppress(queue.Empty):
                    self._client.get_shell_msg(timeout=1)
                return
            yield translate(message["msg_type"], message["content"])

    def run_quietly(self, code: str) -> None:
        for _ in self._run(code, silent=True):
            pass

    def execute(
        self,
        code: str,
        lasting: dict[str, str],
        passing: dict[str, str],
        send: Callable[[Event], None],
        has_left: Callable[[], bool],
    ) -> None:
        """`passing` variables hold for this code alone. A client that leaves interrupts it."""
        if self.language == "bash":
            code = f"%%bash\n{code}\n"
        with self._lock:
            if self._is_closed or has_left():
                raise ConnectionError
            self._revive()
            self.run_quietly(f"__import__('interpreter_kernel').prepare({lasting!r}, {passing!r})")
            last_sent = time.monotonic()
            try:
                for event in self._run(code, silent=False):
                    if has_left():
                        raise ConnectionError
                    if event and self.language == "bash":
                        event = as_script_event(event)
                    if event or time.monotonic() - last_sent > KEEPALIVE_SECONDS:
                        send(event or {"type": "keepalive"})
                        last_sent = time.monotonic()
            except ConnectionError:
                self._manager.interrupt_kernel()
                raise
