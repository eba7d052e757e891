"""What a guest can and cannot reach.

The server runs in a namespace with no uplink. A second one plays the internet.
"""

import contextlib
import functools
import hashlib
import http.server
import random
import signal
import socket
import socketserver
import ssl
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import Namespace, wait_until
from harness.internet import HOST, OTHER_PUBLIC, PRIVATE, PUBLIC, join, with_own_files

GUEST, GATEWAY = "169.254.77.2", "169.254.77.1"
GREETER, OTHER_GREETER, HOST_ONLY = 7000, 7001, 7002
ZONE = {
    "other.test": OTHER_PUBLIC,
    "loopback.test": "127.0.0.1",
    "host.test": HOST,
    "private.test": PRIVATE,
}
DOWNLOAD = random.Random(1).randbytes(8 << 20)

# Says of each HOST:PORT whether it was refused, or greeted the guest. Bash starts far
# sooner than Python under emulation.
PROBE = """
for target; do
    if ! error=$({ exec 3<>"/dev/tcp/${target%:*}/${target##*:}" &&
                   printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && read -rt 20 line <&3 &&
                   if [[ $line = *" 403 "* ]]; then echo refused; false; fi; } 2>&1); then
        case $error in
        *reset* | *refused* | *"Broken pipe"*) echo refused ;;
        *) echo "failed:${error// /_}" ;;
        esac
    else
        echo open
    fi
done
"""


class Greeter(socketserver.StreamRequestHandler):
    """Speaks first, and once the client has half-closed tells it the hash of what it sent."""

    def handle(self):
        with contextlib.suppress(OSError):
            self.wfile.write(b"hello\n")
            self.wfile.write(hashlib.sha256(self.rfile.read()).hexdigest().encode())


class Site(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.hosts.append(self.headers["Host"])
        body = DOWNLOAD if self.path == "/download" else b"welcome"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Resolver(socketserver.BaseRequestHandler):
    """Every name is at PUBLIC, unless ZONE says otherwise."""

    def handle(self):
        query, channel = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name = ".".join(labels)
        self.server.names.append(name)
        wants_ipv4 = query[at + 2] == 1
        reply = query[:2] + b"\x81\x80\0\1\0" + bytes([wants_ipv4, 0, 0, 0, 0]) + query[12 : at + 5]
        if wants_ipv4:
            reply += b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(ZONE.get(name, PUBLIC))
        channel.sendto(reply, self.client_address)


class Threaded(http.server.ThreadingHTTPServer):
    def server_bind(self):
        """Without the base class's look-up of its own name."""
        socketserver.TCPServer.server_bind(self)
        self.hosts = []

    def handle_error(self, *_):
        """Cut connections are what these tests are about."""


class Secure(Threaded):
    def __init__(self, *arguments, certificate):
        super().__init__(*arguments)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )


def make_certificate(path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    both = subprocess.run([*request.split(), "-keyout", "-"], check=True, capture_output=True)
    path.write_bytes(both.stdout)
    return path


@pytest.fixture(scope="module")
def world(make_module_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    server = make_module_server("--resolve", "pinned.test=127.0.0.1", isolated=True, start=False)
    host = server.namespace
    with contextlib.closing(Namespace()) as internet:
        join(host, internet)
        resolver = host.serve(socketserver.UDPServer, ("127.0.0.1", 53), Resolver)
        resolver.names = []
        host.serve(Threaded, ("0.0.0.0", HOST_ONLY), Greeter)
        for port in (GREETER, OTHER_GREETER):
            internet.serve(Threaded, ("0.0.0.0", port), Greeter)
        site = internet.serve(Threaded, ("0.0.0.0", 80), Site)
        secure = functools.partial(Secure, certificate=make_certificate(folder / "site.pem"))
        secure_site = internet.serve(secure, ("0.0.0.0", 443), Site)
        files = {"/etc/resolv.conf": "nameserver 127.0.0.1\n", "/etc/nsswitch.conf": "hosts: dns\n"}
        with_own_files(files, server.start)
        yield SimpleNamespace(server=server, resolver=resolver, site=site, secure_site=secure_site)


class Guest:
    def __init__(self, server, sandbox):
        self.server, self.id = server, sandbox

    def run(self, command):
        return self.server.api.run(self.id, command, user="root")

    def output(self, command):
        return self.server.api.output(self.id, command, user="root")

    def expect(self, verdicts):
        found = self.output(["bash", "-c", f"trap '' PIPE; {PROBE}", "probe", *verdicts]).split()
        assert dict(zip(verdicts, found, strict=True)) == verdicts

    def await_log(self, text):
        wait_until(lambda: text in self.server.berth("net", "log", self.id).stdout, repr(text))

    def gateway(self):
        children = self.server.keeper(self.id).children()
        return next((child for child in children if child.name == "berth-gateway"), None)


@pytest.fixture
def guest(world):
    """Takes destinations for --allow, or the egress of a policy for the API."""
    server = world.server

    def make(*allowed, **egress):
        if egress:
            sandbox = server.api.create(network_policy={"version": "v1", "egress": egress})
        else:
            flags = [word for destination in allowed for word in ("--allow", destination)]
            sandbox = server.berth("create", *flags).stdout.strip()
        return Guest(server, sandbox)

    world.resolver.names.clear()
    yield make
    for sandbox in server.api.sandboxes():
        server.api.delete(sandbox["id"])


def test_closed_by_default(world, guest):
    closed = guest()
    closed.expect({"a.test:7000": "refused", "pinned.test:7002": "refused"})
    closed.expect({f"{PUBLIC}:7000": "refused"})
    closed.await_log("refused lookup     a.test (no rule allows it)")
    assert world.resolver.names == []
    guest("*").expect({"a.test:7000": "open", f"{PUBLIC}:7000": "open"})


def test_allow_by_name_wildcard_address_and_port(world, guest):
    sandbox = guest("A.test.", "*.wild.test", "port.test:7001", f"{OTHER_PUBLIC}/32:7000")
    sandbox.expect(
        {
            "a.test:7000": "open",
            "sub.a.test:7000": "refused",
            "x.y.wild.test:7000": "open",
            "wild.test:7000": "refused",
            "port.test:7001": "open",
            "port.test:7000": "refused",
            f"{OTHER_PUBLIC}:7000": "open",
            f"{OTHER_PUBLIC}:7001": "refused",
            f"{PUBLIC}:7000": "refused",
            "other.test:7000": "refused",
        }
    )
    assert set(world.resolver.names) == {"a.test", "x.y.wild.test", "port.test"}


def test_deny_by_name_wildcard_address_and_port(world, guest):
    deny = [
        {"domain": "bad.test"},
        {"wildcard_domain": "*.wild.test"},
        {"ip": OTHER_PUBLIC},
        {"wildcard_domain": "*", "port": OTHER_GREETER},
    ]
    sandbox = guest(default_action="allow", allow=[{"domain": "ok.wild.test"}], deny=deny)
    sandbox.expect(
        {
            "a.test:7000": "open",
            "bad.test:7000": "refused",
            "x.wild.test:7000": "refused",
            "ok.wild.test:7000": "open",
            "ok.wild.test:7001": "refused",
            f"{PUBLIC}:7000": "open",
            f"{OTHER_PUBLIC}:7000": "refused",
            "other.test:7000": "refused",
        }
    )
    sandbox.await_log(f'other.test:7000 (the rule "deny {OTHER_PUBLIC}')
    assert sandbox.output(f"curl -s -H 'Host: a.test' http://{PUBLIC}/") == "welcome"
    assert sandbox.run(f"curl -s -H 'Host: bad.test' http://{PUBLIC}/").exit_code != 0
    assert "bad.test" not in world.resolver.names + world.site.hosts


def test_a_bad_policy_is_refused_whole(world):
    policy = {"version": "v1", "egress": {"default_action": "deny", "allow": [{"domain": "a b"}]}}
    body = {"template": "base", "network_policy": policy}
    reply = world.server.api.request("POST", "/v1/sandboxes", json=body)
    assert reply.status_code == 400
    assert "egress.allow[0].domain" in reply.text
    assert world.server.api.sandboxes() == []


@pytest.mark.direct("the test's host is not a node")
def test_everything_allowed_is_not_the_host(world, guest):
    server = world.server
    for address, port in [(HOST, HOST_ONLY), ("127.0.0.1", HOST_ONLY), (PRIVATE, GREETER)]:
        with server.namespace.connect(address, port) as from_the_host:
            assert from_the_host.recv(6) == b"hello\n"

    sandbox = guest("*")
    sandbox.expect({"a.test:7000": "open", f"pinned.test:{HOST_ONLY}": "open"})
    hosts = (HOST, GATEWAY, "host.test", "loopback.test")
    targets = [f"{host}:{port}" for host in hosts for port in (HOST_ONLY, server.port)]
    targets += [f"{PRIVATE}:7000", "private.test:7000", f"{GATEWAY}:1025", "198.18.9.9:7000"]
    sandbox.expect(dict.fromkeys(targets, "refused"))
    sandbox.await_log(f"host.test:{HOST_ONLY} ({HOST} is the host's own address")
    sandbox.await_log(f"private.test:7000 ({PRIVATE} is not a public address")


def test_a_changed_dns_answer_is_checked_again(world, guest, monkeypatch):
    sandbox = guest("moving.test")
    sandbox.expect({"moving.test:7000": "open"})
    monkeypatch.setitem(ZONE, "moving.test", PRIVATE)
    sandbox.expect({"moving.test:7000": "refused"})


def test_a_cap_on_bandwidth_holds(world, guest):
    policy = {"egress": {"default_action": "allow"}, "limits": {"bytes_per_second": 100_000}}
    capped = Guest(world.server, world.server.api.create(network_policy=policy))
    report = capped.run(
        "curl -s -m 4 -o /dev/null -w '%{size_download} %{time_total}' http://a.test/download"
    )
    size, seconds = map(float, report.text.split())
    assert size <= 100_000 * (seconds + 2)
    assert size > 0


def test_host_files_are_out_of_reach(world, guest, tmp_path):
    secret = tmp_path / "host-only-file"
    secret.write_text("private")
    sandbox = guest("*")
    world.server.berth("cp", secret, f"{sandbox.id}:/root/copied-in")
    paths = [secret, world.server.home / "token", "/root/copied-in"]
    readable = sandbox.output(
        f"for path in {' '.join(map(str, paths))}; do for root in '' /proc/1/root /..; do "
        "cat $root$path 2>/dev/null; done; done"
    )
    assert readable == "private" * 3
    types = {line.split()[2] for line in sandbox.output("cat /proc/mounts").splitlines()}
    assert not types & {"9p", "virtiofs", "nfs"}


def test_another_sandbox_is_out_of_reach(world, guest):
    first, second = guest("*"), guest("*")
    script = (
        "import socket; listener = socket.create_server(('', 7003)); print(flush=True)\n"
        "while True: peer = listener.accept()[0]; peer.recv(99); peer.send(b'hello\\n')"
    )
    api = world.server.api
    with api.attach(api.command(first.id, ["python3", "-c", script])) as listener:
        listener.read_until(b"\n")
        first.expect({f"{GUEST}:7003": "open"})
        second.expect({f"{address}:7003": "refused" for address in (GUEST, GATEWAY, HOST)})
    second.expect({"a.test:7000": "open"})


def test_sni_and_host_must_match_the_name_dialled(world, guest):
    sandbox = guest("a.test")
    assert sandbox.output("curl -sk http://a.test/ https://a.test/") == "welcome" * 2
    for command in (
        "curl -s -H 'Host: tenant.test' http://a.test/",
        "curl -sk --connect-to ::a.test: https://tenant.test/",
        "curl -s http://a.test/ --next -H 'Host: tenant.test' http://a.test/",
    ):
        assert sandbox.run(command).exit_code != 0
    sandbox.await_log("(it asks for another host, tenant.test")
    assert "tenant.test" not in world.site.hosts + world.secure_site.hosts


def test_bytes_arrive_whole_and_udp_is_refused(guest):
    script = """
import socket
data = open('/tmp/download', 'rb').read()
peer = socket.create_connection(('a.test', 7000))
peer.sendall(data)
peer.shutdown(socket.SHUT_WR)
print(peer.makefile().read())
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.settimeout(20)
datagrams.connect(('a.test', 443))
datagrams.send(b'quic')
try: datagrams.recv(1)
except ConnectionRefusedError: print('refused')
"""
    sandbox = guest("a.test")
    sandbox.output("curl -s -o /tmp/download http://a.test/download")
    words = sandbox.output(["python3", "-c", script]).split()
    assert words == ["hello", hashlib.sha256(DOWNLOAD).hexdigest(), "refused"]


def test_the_gateway_is_confined(world, guest):
    sandbox = guest("a.test")
    sandbox.expect({"a.test:7000": "open"})
    process = Path(f"/proc/{sandbox.gateway().pid}")
    lines = (process / "status").read_text().splitlines()
    status = {line.split(":")[0]: line.split()[1:] for line in lines}
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
    assert {status[name][0] for name in ("CapPrm", "CapEff", "CapBnd")} == {"0" * 16}
    assert status["Seccomp"] == ["2"]
    assert not (process / "root" / "etc").exists()
    devices = (process / "net" / "route").read_text().splitlines()[1:]
    assert [line.split()[0] for line in devices] == ["tap0"]


def test_a_killed_gateway_cuts_connections_and_comes_back(world, guest):
    sandbox = guest("a.test", "b.test")
    sandbox.expect({"a.test:7000": "open"})
    address = sandbox.output("getent ahostsv4 b.test").split()[0]
    api, keeper, gateway = world.server.api, world.server.keeper(sandbox.id), sandbox.gateway()
    hold = api.command(sandbox.id, ["bash", "-c", "cat </dev/tcp/a.test/7000 2>&1"])
    with api.attach(hold) as holder:
        holder.read_until(b"hello")
        gateway.kill(signal.SIGKILL)
        holder.read_until(b"reset by peer")
    sandbox.expect({f"{address}:7000": "open", f"{PUBLIC}:7000": "refused"})
    assert sandbox.gateway() != gateway
    assert world.server.keeper(sandbox.id) == keeper
    assert world.resolver.names[-1] == "b.test"


def test_policy_and_addresses_outlast_a_suspend(world, guest):
    sandbox = guest("a.test")
    address = sandbox.output("getent ahostsv4 a.test").split()[0]
    gateway = sandbox.gateway()
    world.server.api.act(sandbox.id, "suspend")
    wait_until(lambda: not gateway.alive(), "the gateway to end")
    world.server.api.act(sandbox.id, "wake")
    sandbox.expect({f"{address}:7000": "open", "b.test:7000": "refused"})
