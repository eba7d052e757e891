"""A user's folder, with git in it, and the sandboxes that work on it."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Any

from .server import Server

# The tests' own git must not depend on the settings of whoever runs them.
GIT_ENV = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
FORTY_LINES = "".join(f"{number}\n" for number in range(1, 41))


def ends(text: str) -> tuple[str, str]:
    lines = text.split()
    return lines[0], lines[-1]


class Project:
    def __init__(self, server: Server, folder: Path) -> None:
        self.server, self.folder = server, folder
        folder.mkdir(exist_ok=True)

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)

    def read(self, name: str) -> str:
        return (self / name).read_text()

    def tree(self) -> dict[str, str]:
        """Every file and link but git's own."""
        return {
            str(name): os.readlink(path) if path.is_symlink() else path.read_text()
            for path in self.folder.rglob("*")
            if ".git" not in (name := path.relative_to(self.folder)).parts
            and (path.is_symlink() or path.is_file())
        }

    def sh(self, script: str) -> str:
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env={**os.environ, **GIT_ENV},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done
        return done.stdout

    def init(self) -> Project:
        """With `a` and `b` committed, and `.env` ignored."""
        self.write({".gitignore": ".env\n.venv/\n", "a": FORTY_LINES, "b": "v1\n"})
        self.sh(
            """git init -q -b main; git config user.name Tester
            git config user.email tester@example.test; git add -A; git commit -qm first"""
        )
        return self

    def berth(self, *arguments: Any, **options: Any) -> subprocess.CompletedProcess[Any]:
        options.setdefault("cwd", self.folder)
        return self.server.berth(*arguments, env={**GIT_ENV, **options.pop("env", {})}, **options)

    def create(self, *options: Any, name: str = "box") -> str:
        """Gives what berth says that it has sent."""
        return str(self.berth("create", "--name", name, "--workspace", ".", *options).stderr)

    def inside(self, script: str, box: str = "box") -> str:
        return str(self.berth("exec", box, "--", "sh", "-ec", script).stdout)

    def changes(self, *arguments: Any, code: int = 0) -> dict[str, str]:
        """What a pull, a push or a diff lists, as {path: word}."""
        done = self.berth(*arguments, check=False)
        assert done.returncode == code, done
        return {line[9:]: line[:9].strip() for line in done.stdout.splitlines()}

    def refusal(self, *arguments: Any) -> str:
        done = self.berth(*arguments, check=False)
        assert done.returncode == 125, done
        return str(done.stderr)
