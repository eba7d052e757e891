"""Dockerfiles as templates."""

import functools
import gzip
import json
from types import SimpleNamespace

import pytest
from harness import wait_until
from harness.images import Layout, Registry, busybox_layer, layer, member
from harness.sites import Authority, Handler, Site

SECRET = "the-real-value-of-the-key"
DOCKERFILE = r"""# syntax=docker/dockerfile:1
ARG BASE
ARG UNUSED=outer
FROM ${BASE} AS tools
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/cache/made echo kept > /cache/made/note \
    # A comment between lines.
    && mkdir out && cat *.txt > out/all && ln out/all out/twin && chown 1234:77 out/all
RUN --mount=type=cache,target=/cache/made --mount=source=sub,target=/bound \
    cat /cache/made/note /bound/deep.txt > out/mounted && ls -A > out/context

FROM nothing.test/never AS unneeded
RUN false

FROM ${BASE}
ARG GREETING=default
ARG UNUSED
ENV A="x y" B=$GREETING
ENV C the ${UNUSED} rest
COPY --from=tools /src/out /from/
COPY --from=0 /src/*.txt /globbed/
COPY --chown=app --chmod=640 ["a.txt", "/owned/re named"]
COPY --parents sub/deep.txt /parents/
ADD packed.tar.gz /added/
COPY <<ONE <<"TWO" /texts/
$A
ONE
$A
TWO
RUN <<EOF
#!/bin/sh -e
echo "$GREETING" > /script
sleep 1000 &
EOF
RUN cat > /piped <<EOF && ! pidof sleep && rm /bin/vi && mv /etc/moved /etc/here
$B
EOF
USER app
WORKDIR /home/app/made
RUN ["touch", "own"]
CMD ["ignored"]
"""
FACTS = {
    "cat /from/all /from/mounted": "a\nb\nkept\ndeep\n",
    "cat /from/context": ".dockerignore\nDockerfile\na.txt\nb.txt\nout\npacked.tar.gz\nsub\n",
    "stat -c '%u:%g %h' /from/twin": "1234:77 2\n",
    "ls /globbed /parents/sub": "/globbed:\na.txt\nb.txt\n\n/parents/sub:\ndeep.txt\n",
    "stat -c '%u:%g %a' '/owned/re named'": "1234:77 640\n",
    "cat /added/inner /texts/ONE /texts/TWO /script /piped": "in\nx y\n$A\nhi\nhi\n",
    "ls /etc/here; ls /bin/vi /etc/moved /cache /bound /src 2>&1 | grep -c 'No such'": "file\n5\n",
    'echo "$A|$B|$C|$GREETING"': "x y|hi|the outer rest|\n",
    'echo "$(id -un)|$PWD|$(ls)"': "app|/home/app/made|own\n",
}


class Guarded(Handler):
    def do_GET(self):
        self.reply(b"welcome", 200 if self.headers["Authorization"] == SECRET else 401)


@pytest.fixture(scope="module")
def world(make_module_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    authority = Authority(folder)
    flags = ["--resolve", "api.test=127.0.0.1", "--upstream-ca", authority.certificate]
    server = make_module_server(*flags, isolated=True)
    site = functools.partial(Site, certificate=authority.issue("api.test"))
    server.namespace.serve(site, ("127.0.0.1", 443), Guarded)
    layout = Layout(folder / "layout")
    small = layout.name("small", layout.image(busybox_layer(), layer(member("etc/moved/file"))))
    return SimpleNamespace(
        server=server, image=Registry(server.namespace, folder).push(small, "small")
    )


def build(world, folder, dockerfile, *options, name="built", check=True):
    (folder / "Dockerfile").write_bytes(dockerfile.encode())
    return world.server.berth("template", "build", "--json", name, folder, *options, check=check)


def test_a_dockerfile_builds_and_is_cached(world, tmp_path):
    files = {
        "a.txt": "a\n",
        "b.txt": "b\n",
        "sub/deep.txt": "deep\n",
        "secret.txt": "no",
        ".git/x": "",
    }
    for name, text in {**files, ".dockerignore": "\ufeff.git\r\n?*.txt\r\n!?.txt\r\n"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "packed.tar.gz").write_bytes(gzip.compress(layer(member("inner", b"in\n"))))
    options = ["--build-arg", f"BASE={world.image}", "--build-arg", "GREETING=hi"]
    first = build(world, tmp_path, DOCKERFILE, *options)
    assert "cached" not in first.stderr and "never" not in first.stderr

    api = world.server.api
    sandbox = api.create(template="built")
    assert {script: api.run(sandbox, script).text for script in FACTS} == FACTS
    api.output(sandbox, "echo more >> own")
    assert world.server.berth("diff", sandbox).stdout.split() == ["changed", "/home/app/made/own"]

    (tmp_path / "a.txt").touch()
    (tmp_path / "secret.txt").write_text("changed, but ignored")
    windows = tmp_path.parent / "Dockerfile.windows"
    windows.write_bytes(("\ufeff" + DOCKERFILE.replace("\n", "\r\n")).encode())
    second = build(world, tmp_path, DOCKERFILE, *options, "--file", windows)
    assert second.stderr.count("  cached") == 14
    assert json.loads(second.stdout) == json.loads(first.stdout)

    # A template that has two images already, and deletes from both.
    build(world, tmp_path, "FROM built\nUSER root\nRUN rm /piped /bin/ed", name="child")
    script = "cat /script; ls /bin/vi /bin/ed /piped 2>&1 | grep -c 'No such'; ls /bin >/dev/null"
    assert api.output(api.create(template="child"), script) == "hi\n3\n"


def test_a_changed_file_runs_its_step_again_and_a_failure_keeps_the_steps_before(world, tmp_path):
    dockerfile = (
        f"FROM {world.image}\nRUN echo first-ran\nCOPY code /\nRUN cat /code; exit $(cat /code)"
    )
    (tmp_path / "code").write_text("7")
    failed = build(world, tmp_path, dockerfile, name="mended", check=False)
    assert failed.returncode == 125
    assert "\nfirst-ran" in failed.stderr and "line 4: the command exited with 7" in failed.stderr
    assert "mended" not in world.server.berth("template", "ls").stdout
    (tmp_path / "code").write_text("0")
    assert build(world, tmp_path, dockerfile, name="mended").stderr.count("  cached") == 1


def test_commands_get_the_policy_and_a_placeholder(world, tmp_path):
    world.server.berth("secret", "set", "KEY", "--host", "api.test", input=SECRET)
    dockerfile = """FROM base
RUN --mount=type=secret,id=KEY cp /run/secrets/KEY /given \\
    && curl -fsS -H "Authorization: $KEY" https://api.test/ > /answer
"""
    closed = build(world, tmp_path, "FROM base\nRUN curl -fsS https://api.test/", check=False)
    assert "policy refused api.test" in closed.stderr
    stray = 'FROM base\nRUN curl -s -H "X-Odd: $KEY" https://api.test/; false'
    failed = build(world, tmp_path, stray, "--secret", "KEY", check=False)
    assert "berth secret set KEY --header X-Odd" in failed.stderr
    build(world, tmp_path, dockerfile, "--secret", "KEY", name="fetched")
    kept = world.server.berth(
        "run", "--template", "fetched", "--", "cat", "/answer", "/given"
    ).stdout
    assert kept.startswith("welcome") and len(kept) > 20 and SECRET not in kept


def test_from_scratch(world, tmp_path):
    build(
        world, tmp_path, f"FROM scratch\nCOPY --from={world.image} /bin/busybox /echo", name="bare"
    )
    assert world.server.berth("run", "--template", "bare", "--", "/echo", "hi").stdout == "hi\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("ONBUILD RUN true", "line 3: ONBUILD is not"),
        ("ADD https://a.test/x /x", "line 3: a URL"),
        ("RUN --mount=type=ssh true", "line 3: --mount=type=ssh is not"),
        ("COPY ../outside /x", "line 3: the build's folder has no"),
        ("COPY --from=later a b\nFROM base AS later\nFROM first", "line 3: the stage later must"),
        ("FROM --platform=linux/arm64 base", "line 3: berth runs linux/amd64"),
        ("LABEL berth.memory=lots", "berth.memory must be"),
    ],
)
def test_what_is_not_supported_is_refused_by_line(world, tmp_path, line, said):
    (tmp_path.parent / "outside").write_text("x")
    assert said in build(world, tmp_path, f"FROM base AS first\n\n{line}\n", check=False).stderr


def test_a_build_ends_with_its_client(world, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {world.image}\nRUN echo waiting; sleep 1000")
    client = world.server.spawn("template", "build", "left", tmp_path)
    next(line for line in client.stderr if line == b"waiting\n")
    assert world.server.find("node/pool/*")
    client.kill()
    wait_until(lambda: not world.server.find("node/pool/*"), "its VM to go")
