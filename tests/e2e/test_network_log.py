"""What a guest did stays in its network log, and a gap is admitted."""

import pytest
from harness.sites import Handler, Site

# Long names that no rule allows, enough of them to fill every segment of the log.
FLOOD = r"""
import socket
resolver = next(line.split()[1] for line in open("/etc/resolv.conf") if "nameserver" in line)
dns = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
dns.connect((resolver, 53))
dns.settimeout(0.5)
head = b"\0\1\1\0\0\1\0\0\0\0\0\0"
tail = (b"\x3c" + b"a" * 60) * 3 + b"\x04test\0\0\1\0\1"
for first in range(0, 60000, 50):
    for number in range(first, first + 50):
        dns.send(head + b"\x3c%060d" % number + tail)
    try:
        for _ in range(50):
            dns.recv(600)
    except OSError:
        pass
"""


class Empty(Handler):
    def do_GET(self):
        self.reply()


@pytest.fixture(scope="module")
def server(make_module_server):
    made = make_module_server("--resolve=api.test=127.0.0.1", isolated=True)
    made.namespace.serve(Site, ("127.0.0.1", 80), Empty)
    return made


@pytest.fixture
def visitor(tidy):
    """A sandbox that has made one allowed connection."""
    box = tidy.berth("create", "--allow", "api.test").stdout.strip()
    tidy.api.output(box, "curl -sf http://api.test/")
    return box


@pytest.mark.slow
def test_refused_lookups_do_not_push_out_an_allowed_connection(server, visitor):
    server.berth("exec", visitor, "python3", "-c", FLOOD)
    suggested = server.berth("net", "suggest", visitor)
    assert (suggested.stdout, suggested.stderr) == ("--allow api.test:80\n", "")
    assert "entries were not kept" in server.berth("net", "log", visitor).stdout


@pytest.mark.direct("it writes in the one home")
def test_a_gap_in_the_log_is_shown_and_suggest_admits_it(server, visitor):
    server.api.act(visitor, "suspend")
    folder = server.folder(visitor) / "network-log"
    (folder / "1").rename(folder / "9")
    for flags in [], ["--refused"]:
        assert "dropped gap" in server.berth("net", "log", *flags, visitor).stdout
    suggested = server.berth("net", "suggest", visitor)
    assert (suggested.stdout, "may lack" in suggested.stderr) == ("--allow api.test:80\n", True)
