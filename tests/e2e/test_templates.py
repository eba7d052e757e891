"""The templates in templates/, built from a copy of Debian's archive."""

import functools
import os
import secrets
import sys
from urllib.parse import parse_qs

import pytest
from harness import BERTH, REPOSITORY
from harness.images import MIRROR, busybox_layer, serve_mirror
from harness.sites import Authority, Handler, Site

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]
KEY = "the-real-key-of-the-site"


class Shop(Handler):
    def page(self, html):
        self.reply(
            html.encode(), headers={"Content-Type": "text/html", "Cache-Control": "no-store"}
        )

    def do_GET(self):
        if self.path.startswith("/account") and self.headers["Cookie"] in self.server.seen:
            self.page("<h1>Welcome back, ada</h1>")
        else:
            self.page(
                "<h1>Log in</h1><form method=post><input name=user>"
                "<input name=password type=password><button>Go</button></form>"
            )

    def do_POST(self):
        if parse_qs(self.read_body().decode()) != {"user": ["ada"], "password": ["lovelace"]}:
            return self.page("<h1>Wrong</h1>")
        self.server.seen.append(f"session={secrets.token_hex()}")
        return self.reply(
            status=303, headers={"Set-Cookie": self.server.seen[-1], "Location": "/account"}
        )


@pytest.fixture(scope="module")
def server(make_module_server, tmp_path_factory):
    if not MIRROR.exists():
        pytest.skip("tools/fetch-mirror has not run")
    authority = Authority(tmp_path_factory.mktemp("authority"))
    flags = [f"--resolve={host}=127.0.0.1" for host in ("deb.debian.org", "shop.test")]
    made = make_module_server(*flags, "--upstream-ca", authority.certificate, isolated=True)
    serve_mirror(made.namespace)
    site = functools.partial(Site, certificate=authority.issue("shop.test"))
    made.namespace.serve(site, ("127.0.0.1", 443), Shop)
    return made


def build(server, name):
    folder = REPOSITORY / "templates" / name
    server.berth("template", "build", name, folder, "--allow", "deb.debian.org", timeout=2400)


@pytest.mark.fault
def test_a_forked_browser_is_still_logged_in(server, tmp_path):
    """The site has a secret, so all that the browser sees of it has the project's certificate."""
    build(server, "browser")
    server.berth("secret", "set", "SHOP_KEY", "--host", "shop.test", input=KEY)
    env = {**os.environ, **server.environment(), "BERTH": str(BERTH)}
    env |= {"SITE_USER": "ada", "SITE_PASSWORD": "lovelace"}
    example = [sys.executable, REPOSITORY / "examples/browser-login/run.py"]
    arguments = ["https://shop.test/", tmp_path, "--secret", "SHOP_KEY"]
    ran = server.namespace.run(*example, *arguments, env=env, timeout=1200, check=False)
    assert ran.stdout == "original: Welcome back, ada\nfork: Welcome back, ada\n", ran.stderr
    for name in "original", "fork":
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")

    sandbox = server.api.create(template="browser", secrets=["SHOP_KEY"])
    issuer = server.api.output(sandbox, "curl -sSv https://shop.test/ 2>&1 | grep issuer:")
    assert "berth" in issuer
    fill = (
        "dd if=/dev/zero of=/dev/shm/fill bs=1M count=512 && curl -sS 127.0.0.1:9222/json/version"
    )
    assert "Chrome" in server.api.output(sandbox, fill)


@pytest.mark.fault
def test_docker_runs_containers_on_a_bridge(server, tmp_path):
    build(server, "docker")
    sandbox = server.api.create(template="docker")
    (tmp_path / "root.tar").write_bytes(busybox_layer())
    server.berth("cp", tmp_path / "root.tar", f"{sandbox}:/root.tar")
    script = """
        docker import /root.tar small >&2 && docker network create inner >&2 &&
        docker run -d --name web --network inner -p 8080:80 small httpd -f -h /etc >&2 &&
        docker run --rm --network inner small wget -qO- web/group &&
        curl -sS --retry 5 --retry-all-errors 127.0.0.1:8080/group"""
    assert server.berth("exec", sandbox, "sh", "-c", script, timeout=600).stdout.count("staff") == 2
    url = server.berth("port", sandbox, 8080).stdout.strip().replace("/?", "/group?")
    assert "staff" in server.namespace.run("curl", "-sS", "--noproxy", "*", url).stdout
