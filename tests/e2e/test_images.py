"""Container images as templates."""

import base64
import contextlib
import gzip
import http.client
import json
import os
import subprocess
import tarfile
import zlib
from types import SimpleNamespace

import pytest
from harness import BUILD, wait_until
from harness.images import Layout, Registry, busybox_layer, digest, layer, link, member
from harness.sites import Authority, Handler, Site

CAPABILITY = "\x01\0\0\x02\0\x20" + "\0" * 14
PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def world(make_module_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    authority = Authority(folder)
    hosts = ("hub.test", "login.test", "blobs.test")
    flags = [word for host in hosts for word in ("--resolve", f"{host}=127.0.0.1")]
    server = make_module_server(
        *flags, "--upstream-ca", authority.certificate, "--max-image", 512, isolated=True
    )
    return SimpleNamespace(
        server=server,
        api=server.api,
        registry=Registry(server.namespace, folder),
        certificate=authority.issue(*hosts),
        lister=BUILD / "tests/list_tree",
    )


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


def names(world):
    return {template["name"] for template in world.api.get("/v1/templates")["data"]}


def document(world, name, tag="latest"):
    copies = world.server.find(f"node/**/templates/default/{name}/{tag}.json")
    return json.loads(max(copies, key=lambda path: path.stat().st_mtime).read_text())


def refusal(world, source, *options, **more):
    """The import fails, and leaves nothing."""
    find = world.server.find
    assets = set(find("node/assets/*"))
    failed = world.server.berth("template", "import", "half", source, *options, check=False, **more)
    assert failed.returncode == 125, failed
    assert "half" not in names(world)
    wait_until(lambda: not find("node/pool/*"), "drafts to go")
    wait_until(lambda: set(find("node/assets/*")) <= assets, "images to go")
    return failed.stderr


def awkward_layers(lister):
    marks = {"SCHILY.xattr.security.capability": CAPABILITY, "SCHILY.xattr.user.note": "é\n"}
    first = layer(
        member("list_tree", lister.read_bytes(), mode=0o755),
        member("t/"),
        member("t/a", b"deleted later"),
        member("t/big", os.urandom(5 << 20) + bytes(1 << 20) + b"end"),
        member("t/d/", uid=5, mode=0o750),
        member("t/d/old/deep", b"hidden later"),
        member("t/capable", b"x", mode=0o755, pax_headers=marks),
        member("t/setuid", b"x", mode=0o4755, uid=1234, gid=4_000_000),
        member("t/real/", mode=0o2775, gid=9, pax_headers={"SCHILY.xattr.user.folder": "1"}),
        link("t/alias", "/t/real"),
        member("t/was_file", b"x"),
        member("t/was_folder/inner", b"x"),
        member("t/again/old", b"x"),
        member("t/null", type=tarfile.CHRTYPE, devmajor=1, devminor=300),
        member("t/fifo", type=tarfile.FIFOTYPE),
        member("t/naïve \udcff " + "n" * 200, b"x"),
        member("t/e\u0301", b"not composed"),
        link("t/long", "x/" * 1500),
        *(member(f"t/many/!{number:03}-{'w' * (number % 60)}") for number in range(700)),
    )
    second = layer(
        member("t/.wh.a"),
        member("t/d/new", b"before the mark"),
        member("t/d/.wh..wh..opq"),
        member("t/alias/through", b"a link"),
        member("t/was_file/"),
        member("t/was_folder", b"now a file"),
        member("t/.wh.again"),
        member("t/one", b"twice"),
        link("t/real/two", "t/one", hard=True),
        member("t/fresh/brief", b"x"),
    )
    third = layer(member("t/again/"), member("t/again/new"), member("t/fresh/.wh.brief"))
    return first, second, third


def assert_same_as_umoci(world, template, image, folder):
    world.registry.copy(f"docker://{image}", f"oci:{folder}/pulled:x")
    unpack = ["umoci", "unpack", "--image", f"{folder}/pulled:x", folder / "bundle"]
    subprocess.run(unpack, check=True, capture_output=True)
    expected = subprocess.check_output([world.lister, folder / "bundle/rootfs/t"])
    listed = world.server.berth("run", "--template", template, "--", "/list_tree", "/t", text=False)
    assert sorted(listed.stdout.splitlines()) == sorted(expected.splitlines())
    return listed.stdout


@pytest.mark.fault
def test_an_image_gives_the_tree_that_umoci_does(world, layout, tmp_path):
    """The image has no shell and no C library. The second one lies over layers that it shares."""
    first, second, third = awkward_layers(world.lister)
    variants = {
        "flat": ((first, second, third), ("--format", "v2s2")),
        "split": ((first, layer(member("t/other")), second, third), ()),
        "linked": ((first, layer(link("t/twin", "t/setuid", hard=True))), ()),
    }
    for name, (layers, options) in variants.items():
        image = world.registry.push(layout.name(name, layout.image(*layers)), name, *options)
        said = world.server.berth("template", "import", name, image)
        assert said.stdout == f"{name}:latest\n"
        assert ("here already" in said.stderr) == (name != "flat")
        assert ("under" in document(world, name)) == (name == "split")
        (tmp_path / name).mkdir()
        listed = assert_same_as_umoci(world, name, image, tmp_path / name)
        assert b"./capable security.capability=01000002002" in listed
        assert b"./capable user.note=c3a90a" in listed
        assert b"./setuid 104755 1234:4000000" in listed
        assert name == "linked" or not any(x in listed for x in (b".wh.", b"./a ", b"/old"))
    image = world.server.find(f"node/assets/{document(world, 'flat')['image']}")[0].read_bytes()
    assert b"before the mark" in image and b"deleted later" not in image


@pytest.mark.fault
def test_the_config_holds_for_commands_and_terminals_and_after_a_wake(world, layout):
    config = {"Env": ["A=x y", "PATH=/opt/app:/bin"], "User": "app", "WorkingDir": "/srv/work"}
    images = [layout.image(busybox_layer(), architecture=a, **config) for a in ("arm64", "amd64")]
    image = world.registry.push(layout.name("both", layout.index(*images)), "team/app:1", "--all")
    created = world.server.berth("create", "--image", image)
    sandbox = created.stdout.strip()
    script = 'echo "<$A|$PATH|$(id -u):$(id -g)|$PWD>"'
    wanted = "<x y|/opt/app:/bin|1234:77|/srv/work>"
    assert "Importing" in created.stderr

    for _ in range(2):
        assert wanted in world.api.output(sandbox, script)
        assert wanted in world.server.berth("exec", "-it", sandbox, input=f"{script};exit\n").stdout
        world.api.act(sandbox, "suspend")
        world.api.act(sandbox, "wake")
    assert "Importing" not in world.server.berth("run", "--image", image, "--", "true").stderr


def test_every_kind_of_file_gives_the_same_template(world, layout, tmp_path):
    twice = layer(member("again"))
    source = layout.name("x", layout.image(busybox_layer(), twice, twice, Env=["A=1"]))
    world.registry.copy(source, f"docker-archive:{tmp_path}/saved.tar:app:1")
    world.registry.copy(source, f"oci-archive:{tmp_path}/oci.tar:x")
    world.registry.copy(
        "--dest-compress-format=zstd",
        f"docker-archive:{tmp_path}/saved.tar",
        f"oci:{tmp_path}/zstd:x",
    )
    (tmp_path / "saved.tgz").write_bytes(gzip.compress((tmp_path / "saved.tar").read_bytes()))
    found = []
    for path in (
        source,
        layout.folder,
        *(tmp_path / x for x in ("saved.tar", "saved.tgz", "oci.tar", "zstd")),
    ):
        world.server.berth("template", "import", "kind", path)
        found.append(document(world, "kind") | {"created_at_ms": 0})
        world.server.berth("template", "rm", "kind")
        world.server.berth("template", "prune")
    assert found == [found[0]] * 6

    layout.name("y", layout.image(twice))
    assert " x " in refusal(world, layout.folder)
    world.server.berth("template", "import", "root", "-", input=gzip.compress(busybox_layer()))
    assert world.server.berth("run", "--template", "root", "--", "id", "-un").stdout == "root\n"


def test_moving_a_tag_or_deleting_a_template_harms_no_sandbox(world, layout):
    def publish(word):
        source = layout.name(word, layout.image(busybox_layer(), layer(member("v", word.encode()))))
        return json.loads(
            world.server.berth("template", "import", "--json", "app:v1", source).stdout
        )

    old = publish("old")
    sandbox = world.api.create(template="app:v1")
    world.api.act(sandbox, "suspend")
    assert publish("new")["content_hash"] != old["content_hash"]
    by_digest = world.api.create(template=f"app@{old['content_hash']}")
    world.server.berth("template", "tag", "app:v1", "app:stable")
    assert [v["reference"] for v in world.api.get("/v1/templates/app")["variants"]] == [
        "app:stable",
        "app:v1",
    ]
    world.server.berth("template", "rm", "app")
    world.api.post("/v1/storage:collect")
    world.api.act(sandbox, "wake")
    world.api.act(by_digest, "stop")
    world.api.act(by_digest, "start")
    assert [world.api.output(each, "cat /v") for each in (sandbox, by_digest)] == ["old", "old"]
    assert "needs base" in world.server.berth("template", "rm", "base", check=False).stderr


@pytest.mark.direct("each node runs the start command for its own base")
def test_a_sandbox_begins_with_its_start_command_up(world, layout):
    start = "echo up; cat /proc/sys/kernel/random/uuid > /run/index.html; httpd -f -p 81 -h /run"
    labels = {"berth.start": start, "berth.ready": "wget -qO- 127.0.0.1:81", "berth.memory": "256"}
    source = layout.name("web", layout.image(busybox_layer(), Labels=labels))
    world.server.berth("template", "import", "web", source)
    one, other = (world.api.create(template="web") for _ in range(2))
    page = world.api.output(one, labels["berth.ready"])
    assert page == world.api.output(other, labels["berth.ready"])
    assert world.api.sandbox(one)["effective_resources"]["memory_mib"] == 256
    assert "httpd" in world.server.berth("ps", "--json", one).stdout

    world.api.act(one, "stop")
    world.api.act(one, "start")
    assert wait_until(lambda: world.api.run(one, labels["berth.ready"]).text) != page
    assert "exited with 3: why" in refusal(world, source, "--start", "echo why; exit 3")
    assert "not pass in 1 s" in refusal(world, source, "--ready", "false", "--ready-timeout", "1s")


def test_hostile_archives_touch_nothing_outside(world, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")

    def write(*members):
        (tmp_path / "root.tar").write_bytes(layer(*members))
        return tmp_path / "root.tar"

    assert "out of the image" in refusal(world, write(member(f"../../../../..{outside}/new")))
    assert "hard link" in refusal(world, write(link("x", f"{outside}/kept", hard=True)))
    assert "loop" in refusal(world, write(link("a", "b"), link("b", "a"), member("a/x")))
    assert "deep" in refusal(world, write(member("d/" * 600 + "x")))

    escapes = write(
        member("list_tree", world.lister.read_bytes(), mode=0o755),
        member(f"{outside}/absolute"),
        link("up", f"../../../../..{outside}"),
        member("up/kept", b"overwritten"),
    )
    world.server.berth("template", "import", "inside", escapes)
    listed = world.server.berth("run", "--template", "inside", "--", "/list_tree", outside).stdout
    assert "./absolute" in listed and "./kept" in listed
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("kept", "kept")]

    packer = zlib.compressobj(1, wbits=31)
    bomb = packer.compress(
        member("huge", size=1 << 40)[0].tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20)
    )
    assert "max-image" in refusal(world, "-", input=bomb + packer.flush()).decode()
    endless = layer(member("x")) + bytes(1 << 20)
    assert "max-image" in refusal(world, "-", input=gzip.compress(endless) * 1200).decode()


def test_a_damaged_or_foreign_image_is_refused(world, layout, tmp_path):
    noise = layer(member("noise", os.urandom(100_000)))
    assert "linux/arm64" in refusal(
        world, layout.name("arm", layout.image(noise, architecture="arm64"))
    )
    index = layout.index(layout.image(noise, architecture="s390x"))
    assert "linux/s390x" in refusal(
        world, world.registry.push(layout.name("i", index), "foreign", "--all")
    )
    assert "not the image's" in refusal(
        world, layout.name("id", layout.image(noise, diff_ids=[digest(b"")]))
    )
    assert "no whole tar" in refusal(world, "-", input=gzip.compress(noise)[:50_000]).decode()
    assert "no whole tar" in refusal(world, "-", input=b"plain words\n" * 100).decode()
    assert "has no 127.0.0.1:5000/nothing:latest" in refusal(
        world, f"{world.registry.host}/nothing"
    )
    assert "lower case" in refusal(world, "host.test/Capitals")
    assert "hunter2" not in refusal(world, "me:hunter2@host.test/x")

    content = layer(member("other", os.urandom(100_000)))
    image = world.registry.push(layout.name("flip", layout.image(content)), "flipped")
    stored = digest(gzip.compress(content, 1, mtime=0)).removeprefix("sha256:")
    (blob,) = world.registry.store.glob(f"**/blobs/sha256/*/{stored}/data")
    blob.write_bytes(blob.read_bytes()[::-1])
    assert "arrived with the digest" in refusal(world, image)


class Front(Handler):
    """Stands before the real registry, as a hosted one does: tokens, redirects and bad days."""

    def do_GET(self):
        front, host, given = self.server, self.headers["Host"], self.headers["Authorization"]
        front.seen.append((host, given, self.headers["Range"]))
        if host == "login.test":
            valid = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
            self.reply(b'{"token": "granted"}', 200 if given == valid else 401)
        elif host == "hub.test" and given != "Bearer granted":
            challenge = 'Bearer realm="https://login.test/token",service="hub"'
            self.reply(status=401, headers={"WWW-Authenticate": challenge})
        elif host == "hub.test" and "/blobs/" in self.path:
            self.reply(status=307, headers={"Location": f"https://blobs.test{self.path}"})
        else:
            self.relay(front.faults)

    def relay(self, faults):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 5000)) as real:
            real.request(
                "GET",
                self.path,
                headers={k: v for k in ("Accept", "Range") if (v := self.headers[k])},
            )
            answer = real.getresponse()
            body = answer.read()
        fault = faults.pop(0) if faults and len(body) > 5000 else None
        if fault == "busy":
            return self.reply(status=503)
        self.begin(answer.status, {"Content-Length": str(len(body))})
        self.wfile.write(body[:1000] if fault else body)
        self.close_connection = bool(fault)


def test_tokens_redirects_and_retries(world, layout, tmp_path):
    def push(name):
        image = layout.image(layer(member(name, os.urandom(300_000))))
        return world.registry.push(layout.name(name, image), name).replace(
            world.registry.host, "hub.test"
        )

    def site(*arguments):
        return Site(*arguments, certificate=world.certificate)

    front = world.server.namespace.serve(site, ("127.0.0.1", 443), Front)
    front.faults = ["busy", "cut", "cut"]
    env = {"DOCKER_CONFIG": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    image = push("private")
    assert "needs credentials" in refusal(world, image, env=env)

    def log_in(password):
        entry = {"auth": base64.b64encode(f"me:{password}".encode()).decode()}
        (tmp_path / "config.json").write_text(
            json.dumps({"auths": {"https://hub.test/v1/": entry}})
        )

    log_in("wrong")
    assert "other credentials" in refusal(world, image, env=env)
    log_in(PASSWORD)
    world.server.berth("template", "import", "private", image, env=env)
    to_blobs = [request for request in front.seen if request[0] == "blobs.test"]
    assert {given for _, given, _ in to_blobs} == {None}
    assert [span for _, _, span in to_blobs][-2:] == ["bytes=1000-", "bytes=2000-"]

    helper = tmp_path / "docker-credential-test"
    answer = json.dumps({"Username": "me", "Secret": PASSWORD})
    helper.write_text(f'#!/bin/sh\n[ "$1 $(cat)" = "get hub.test" ] && echo \'{answer}\'\n')
    helper.chmod(0o755)
    (tmp_path / "config.json").write_text('{"credHelpers": {"hub.test": "test"}}')
    front.faults = ["cut"] * 9
    assert "download from hub.test failed" in refusal(world, push("cut"), env=env)
    assert PASSWORD not in world.server.log()
