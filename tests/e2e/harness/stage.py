"""A server with no uplink, and sites beside it that record what its guests send."""

import functools
import gzip
import uuid
from types import SimpleNamespace

from .settings import wait_until
from .sites import Authority, Handler, Site

HOSTS = ("api.test", "other.test", "liar.test", "banned.test")
LIAR_PORT = 8443


class Echo(Handler):
    def answer(self):
        body = self.read_body()
        self.server.seen.append(
            SimpleNamespace(line=self.requestline, headers=self.headers, body=body)
        )
        echo = f"<{self.headers['Authorization']}>".encode()
        if self.path == "/echo/plain":
            self.reply(echo, headers={"X-Echo": echo.decode()})
        elif self.path == "/echo/gzip":
            self.reply(gzip.compress(echo), headers={"Content-Encoding": "gzip"})
        elif self.path == "/echo/pieces":
            self.begin(200, {"Transfer-Encoding": "chunked"})
            for piece in [*(bytes([byte]) for byte in echo), b""]:
                self.send_chunk(piece)
        elif self.path == "/events":
            self.begin(200, {"Transfer-Encoding": "chunked", "Content-Type": "text/event-stream"})
            self.send_chunk(b"data: first\n\n")
            self.rfile.read()
        elif self.path == "/remember":
            self.server.agent = self.headers["User-Agent"].encode()
            self.reply()
        elif self.path == "/recall":
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.reply(self.server.agent[first : last + 1], status=206)
        elif self.path.startswith("/to/"):
            self.reply(status=302, headers={"Location": f"https://{self.path[4:]}/"})
        else:
            self.reply(b"welcome")

    do_GET = do_POST = do_DELETE = answer


def make_world(make_module_server, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("authority"))
    flags = [word for host in HOSTS for word in ("--resolve", f"{host}=127.0.0.1")]
    flags += ["--upstream-ca", str(authority.certificate), "--ceiling-deny", "banned.test"]
    server = make_module_server(*flags, isolated=True)
    secure = functools.partial(Site, certificate=authority.issue("api.test", "other.test"))
    sites = [
        server.namespace.serve(kind, ("127.0.0.1", port), Echo)
        for kind, port in [(secure, 443), (Site, 80), (secure, LIAR_PORT)]
    ]
    for site in sites:
        site.seen = sites[0].seen
    return SimpleNamespace(server=server, seen=sites[0].seen)


class Stage:
    def __init__(self, world):
        self.server, self.api, self.berth, self.seen = (
            world.server,
            world.server.api,
            world.server.berth,
            world.seen,
        )

    def secret(self, *flags, name="KEY"):
        value = f"real-{uuid.uuid4().hex}"
        self.berth("secret", "set", name, *flags, input=value)
        return value

    def create(self, *flags):
        self.id = self.berth("create", *flags).stdout.strip()

    def output(self, script):
        return self.api.output(self.id, script, user="root")

    def status(self, command):
        """000 if the connection was cut."""
        return self.api.run(self.id, f"{command} -o /dev/null -w '%{{http_code}}'").text

    def log(self):
        return self.api.get(f"/v1/sandboxes/{self.id}/network-log", limit=1000)["data"]

    def await_entry(self, **fields):
        return wait_until(
            lambda: [e for e in self.log() if fields.items() <= e.items()],
            f"an entry with {fields}",
            20,
        )[0]

    def arrived(self):
        return "\n".join(f"{request.line}\n{request.headers}" for request in self.seen)


def fresh_stage(world):
    world.seen.clear()
    yield Stage(world)
    world.server.api.clear()
    for secret in world.server.api.get("/v1/secrets")["data"]:
        world.server.berth("secret", "rm", secret["name"])
