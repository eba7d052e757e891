"""berth in a pseudo-terminal, with pyte as the screen that a user would see."""

import contextlib
import json
import os
import signal
import termios

import pytest
from harness import BERTH, wait_until

pytestmark = pytest.mark.threads

pexpect = pytest.importorskip("pexpect")
pyte = pytest.importorskip("pyte")

DETACH = "\x10\x11"
FULL_SCREEN_PROGRAM = """
import curses

def main(screen):
    typed, paints = "", 0
    curses.curs_set(0)
    while True:
        try:
            rows, columns = screen.getmaxyx()
            paints += 1
            screen.erase()
            screen.addstr(0, 0, f"size {columns}x{rows} typed [{typed}]")
            screen.addstr(1, 0, f"paint {paints}.")
            screen.addstr(rows - 1, columns - 7, "corner")
            key = screen.getch()
        except KeyboardInterrupt:
            key = ord("!")
        if key == ord("q"):
            raise SystemExit(4)
        if 32 <= key < 127:
            typed += chr(key)

curses.wrapper(main)
"""


class Terminal:
    def __init__(self, server, arguments, columns, rows):
        self.screen = pyte.Screen(columns, rows)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.child = pexpect.spawn(
            str(BERTH),
            arguments,
            env={**server.environment(), "TERM": "linux"},
            dimensions=(rows, columns),
        )

    def read(self):
        with contextlib.suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                data = self.child.read_nonblocking(65536, 0.05)
                self.output += data
                self.stream.feed(data)
        return "\n".join(self.screen.display)

    def shows(self, *texts):
        with contextlib.suppress(AssertionError):
            wait_until(lambda: all(text in self.read() for text in texts))
        assert all(text in self.read() for text in texts), self.read()

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def is_raw(self):
        return not termios.tcgetattr(self.child.child_fd)[3] & (termios.ICANON | termios.ECHO)

    def exit_code(self):
        """Also checks that the terminal is fit for a shell again."""
        wait_until(lambda: self.read() and not self.child.isalive(), "berth to exit")
        self.read()
        assert not self.is_raw() and not self.screen.cursor.hidden
        return self.child.exitstatus


@pytest.fixture
def open_terminal(server):
    with contextlib.ExitStack() as cleanup:

        def start(*arguments, columns=80, rows=24):
            terminal = Terminal(server, list(arguments), columns, rows)
            cleanup.callback(terminal.child.close, force=True)
            return terminal

        yield start


def test_a_full_screen_program_survives_resize_interrupt_detach_and_attach(open_terminal, sandbox):
    first = open_terminal("exec", "-it", sandbox, "--", "python3", "-c", FULL_SCREEN_PROGRAM)
    first.shows("size 80x24 typed []")
    assert first.is_raw() and first.screen.cursor.hidden
    first.child.send("a")
    first.shows("typed [a]")
    first.resize(100, 30)
    first.shows("size 100x30")
    first.child.sendintr()
    first.shows("typed [a!]", "corner")
    paints = first.screen.display[1].strip()
    first.child.send(DETACH)
    assert first.exit_code() == 0
    assert b"berth attach" in first.output

    # The size is the same, so only a forced redraw makes the program paint again.
    second = open_terminal("attach", sandbox, columns=100, rows=30)
    second.shows("size 100x30 typed [a!]")
    wait_until(lambda: paints not in second.read(), "a redraw")
    second.child.send(DETACH)
    assert second.exit_code() == 0

    third = open_terminal("attach", sandbox, columns=60, rows=20)
    third.shows("size 60x20 typed [a!]")
    wait_until(lambda: third.read().endswith("corner "), "the corner to be painted")
    third.child.send("q")
    assert third.exit_code() == 4


def test_run_gives_a_shell_with_job_control(open_terminal, server):
    terminal = open_terminal("run", "-t", "--name", "shell")
    terminal.shows("# ")
    terminal.child.send("sh -c 'echo $((6 * 7)); exec sleep 300'\r")
    terminal.shows("42")
    terminal.child.sendintr()
    terminal.shows("^C")
    terminal.child.send("exit 6\r")
    assert terminal.exit_code() == 6
    assert "shell" not in [sandbox["name"] for sandbox in server.api.sandboxes()]


@pytest.mark.parametrize("ending", ["signal", "deletion"])
def test_the_terminal_is_restored_when_the_program_cannot(open_terminal, server, sandbox, ending):
    script = r"printf '\033[?1049h\033[?25lready'; exec sleep 300"
    terminal = open_terminal("exec", "-t", sandbox, "sh", "-c", script)
    terminal.shows("ready")
    assert terminal.is_raw()
    if ending == "signal":
        os.kill(terminal.child.pid, signal.SIGTERM)
    else:
        server.api.delete(sandbox)
    assert terminal.exit_code() in ({143} if ending == "signal" else {1, 125})
    assert b"\033[?1049l" in terminal.output


def test_one_client_is_attached_at_a_time(open_terminal, server, sandbox):
    terminal = open_terminal("exec", "-t", "--detach-keys", "ctrl-a,d", sandbox, "cat", "-v")
    wait_until(terminal.is_raw, "the attach")
    refused = server.berth("attach", sandbox, check=False)
    assert refused.returncode == 125 and "another client is attached" in refused.stderr

    terminal.child.send("\x01x\r")
    terminal.shows("^Ax")
    terminal.child.send("\x01d")
    assert terminal.exit_code() == 0
    assert len(json.loads(server.berth("ps", "--json", sandbox).stdout)) == 1
