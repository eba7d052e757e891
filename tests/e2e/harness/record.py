"""A pytest plugin that keeps each test's outcome in a file, so that a long run can be resumed."""

from __future__ import annotations

import collections
import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import pytest


@functools.cache
def version_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


class Record:
    """A test is left out if it passed before, and its file has not changed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.versions: dict[str, str] = {}
        self.reports: list[pytest.TestReport] = []

    def entries(self) -> dict[str, Any]:
        """The last word on each of this run's tests. A line that a power cut tore is no word."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        found = (json.loads(line) for line in lines if line.startswith("{") and line.endswith("}"))
        return {e["test"]: e for e in found if self.versions.get(e["test"]) == e["version"]}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[Any]) -> None:
        self.versions = {item.nodeid: version_of(item.path) for item in items}
        done = {test for test, entry in self.entries().items() if entry["outcome"] == "passed"}
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in done])
        items[:] = [item for item in items if item.nodeid not in done]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)
        if report.when != "teardown":
            return
        reports, self.reports = self.reports, []
        skips = [r.longrepr[2] for r in reports if r.skipped and isinstance(r.longrepr, tuple)]
        failed = any(r.failed for r in reports)
        entry = {
            "test": report.nodeid,
            "version": self.versions[report.nodeid],
            "outcome": "failed" if failed else "skipped" if skips else "passed",
            "seconds": round(sum(r.duration for r in reports)),
            "reason": "".join(skips),
        }
        with self.path.open("a") as file:
            file.write(f"\n{json.dumps(entry)}\n")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.versions:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        entries = self.entries().values()
        counts = collections.Counter(entry["outcome"] for entry in entries)
        terminalreporter.section("with the earlier parts")
        for reason, count in collections.Counter(e["reason"] for e in entries).items():
            if reason:
                terminalreporter.line(f"[{count}] {reason}")
        terminalreporter.line(
            f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped, "
            f"{len(self.versions) - len(entries)} not run"
        )
