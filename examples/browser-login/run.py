"""Logs in to a site through a sandbox's browser, forks the sandbox, and takes a screenshot in each.

Usage: run.py LOGIN_URL FOLDER [OPTIONS OF berth create]
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page, Playwright, sync_playwright

BERTH = os.environ.get("BERTH", "berth")
# A browser under emulation is slow.
TIMEOUT_MS = 240_000


def berth(*arguments: str) -> str:
    return subprocess.check_output([BERTH, *arguments], text=True).strip()


@contextlib.contextmanager
def page_of(playwright: Playwright, sandbox: str) -> Iterator[Page]:
    """The tab that the sandbox's browser has open."""
    command = [BERTH, "forward", sandbox, "0:9222"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        assert forward.stdout
        try:
            address = forward.stdout.readline().strip()
            browser = playwright.chromium.connect_over_cdp(f"http://{address}", timeout=TIMEOUT_MS)
            browser.contexts[0].set_default_timeout(TIMEOUT_MS)
            yield browser.contexts[0].pages[0]
            browser.close()
        finally:
            forward.terminate()


def main(url: str, folder: str, *options: str) -> None:
    with contextlib.ExitStack() as cleanup, sync_playwright() as playwright:
        original = berth(
            "create", "--template", "browser", "--allow", urlsplit(url).netloc, *options
        )
        cleanup.callback(berth, "rm", original)
        with page_of(playwright, original) as page:
            page.goto(url)
            page.fill("[name=user]", os.environ["SITE_USER"])
            page.fill("[name=password]", os.environ["SITE_PASSWORD"])
            with page.expect_navigation():
                page.press("[name=password]", "Enter")

        fork = berth("fork", original)
        cleanup.callback(berth, "rm", fork)
        for name, sandbox in ("original", original), ("fork", fork):
            with page_of(playwright, sandbox) as page:
                page.reload()
                page.screenshot(path=Path(folder) / f"{name}.png")
                print(f"{name}: {page.inner_text('h1')}")


if __name__ == "__main__":
    main(*sys.argv[1:])
