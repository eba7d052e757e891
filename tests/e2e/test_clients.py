"""Unmodified clients, with placeholders and no flags, against servers that need the real value."""

import base64
import contextlib
import functools
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import uuid
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import REPOSITORY, scaled, wait_until
from harness.sites import Authority, Handler, Site

CLIENTS = REPOSITORY / "build" / "clients"
TOKEN = f"real-{uuid.uuid4().hex}"
HOST = "service.test"


def wheel():
    files = {
        "tiny.py": "WORD = 'installed'",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def npm_files():
    manifest = {"name": "tiny", "version": "1.0.0"}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in {
            "package.json": json.dumps(manifest),
            "index.js": "console.log('installed')",
        }.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    manifest["dist"] = {
        "tarball": f"https://{HOST}/npm/tiny.tgz",
        "shasum": hashlib.sha1(content.getvalue()).hexdigest(),
    }
    index = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    return {
        "/npm/tiny": ("application/json", json.dumps(index).encode()),
        "/npm/tiny.tgz": ("application/gzip", content.getvalue()),
    }


FILES = {
    "/simple/tiny/": ("text/html", b'<a href="/tiny-1-py3-none-any.whl">tiny</a>'),
    "/tiny-1-py3-none-any.whl": ("application/zip", wheel()),
    **npm_files(),
}


class Service(Handler):
    def answer(self):
        body = self.read_body()
        basic = base64.b64encode(f"me:{TOKEN}".encode()).decode()
        if self.headers["Authorization"] not in (f"Bearer {TOKEN}", f"Basic {basic}"):
            self.reply(status=401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        elif self.path.startswith("/git/"):
            self.run_git(body)
        elif self.path == "/v1/chat/completions":
            self.stream_words()
        else:
            kind, content = FILES.get(self.path, ("text/plain", b""))
            self.reply(content, 200 if content else 404, {"Content-Type": kind})

    do_GET = do_POST = answer

    def run_git(self, body):
        path, _, query = self.path.removeprefix("/git").partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(self.server.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=body, env={**os.environ, **env}
        )
        head, _, content = output.partition(b"\r\n\r\n")
        self.reply(
            content, headers=dict(line.split(": ", 1) for line in head.decode().splitlines())
        )

    def stream_words(self):
        """The second word waits until the client has shown the first."""
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for word in ("first", "second"):
            self.send_chunk(
                b"data: %s\n\n"
                % json.dumps({"choices": [{"index": 0, "delta": {"content": word}}]}).encode()
            )
            assert self.server.shown.wait(scaled(120))
        self.send_chunk(b"data: [DONE]\n\n")
        self.send_chunk(b"")


@pytest.fixture(scope="module")
def world(make_module_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    authority = Authority(folder)
    certificate = authority.issue(HOST)
    server = make_module_server(
        "--resolve", f"{HOST}=127.0.0.1", "--upstream-ca", str(authority.certificate), isolated=True
    )
    site = server.namespace.serve(
        functools.partial(Site, certificate=certificate), ("127.0.0.1", 443), Service
    )
    site.repositories, site.shown = folder, threading.Event()
    hosts = [word for port in (443, 7001, 7002) for word in ("--host", f"{HOST}:{port}")]
    server.berth("secret", "set", "KEY", *hosts, input=TOKEN)
    box = server.berth("create", "--secret", "KEY", "--memory", "1024").stdout.strip()
    return SimpleNamespace(
        server=server,
        site=site,
        folder=folder,
        certificate=certificate,
        box=box,
        output=functools.partial(server.api.output, box, user="root"),
    )


def fetched(name):
    if not (CLIENTS / name).exists():
        pytest.skip(f"tools/fetch-clients has not fetched {name}")
    return CLIENTS / name


@pytest.fixture(scope="module")
def python(world):
    """The command line that runs a script with the fetched libraries."""
    world.server.berth("cp", fetched("guest"), f"{world.box}:/opt/libraries", timeout=600)
    return lambda script: ["env", "PYTHONPATH=/opt/libraries", "python3", "-u", "-c", script]


def test_git_pushes_and_clones(world):
    bare = world.folder / "work.git"
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", bare], check=True)
    pushed, cloned = world.output(
        f"set -e; url=https://me:$KEY@{HOST}/git/work.git; git init -q -b main /tmp/a; cd /tmp/a;"
        "head -c 3M /dev/urandom >blob; echo $KEY >note; git add .;"
        "git -c user.name=a -c user.email=a@a.test commit -qm work; git push -q $url main;"
        "git clone -q $url /tmp/b; git rev-parse HEAD; git -C /tmp/b rev-parse HEAD"
    ).split()
    on_host = functools.partial(subprocess.check_output, cwd=bare, text=True)
    assert pushed == cloned == on_host(["git", "rev-parse", "main"]).strip()
    assert on_host(["git", "show", "main:note"]).startswith("berth-secret-")


@pytest.mark.slow
def test_pip_installs(world):
    script = (
        f"pip install -q --target /tmp/lib -i https://me:$KEY@{HOST}/simple tiny && "
        "cd /tmp/lib && python3 -c 'import tiny; print(tiny.WORD)'"
    )
    assert world.output(script) == "installed\n"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_npm_installs(world):
    world.server.berth("cp", fetched("nodejs"), f"{world.box}:/opt/node", timeout=600)
    script = (
        "PATH=/opt/node/bin:$PATH; mkdir /tmp/app; cd /tmp/app;"
        f"echo //{HOST}/npm/:_authToken=$KEY >.npmrc;"
        f"npm install --no-audit --registry https://{HOST}/npm/ tiny >&2 && "
        "node -e 'require(\"tiny\")'"
    )
    assert world.output(script) == "installed\n"


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_java_fetches(world):
    source = f"""class Get {{ public static void main(String[] words) throws Exception {{
        var peer = new java.net.URI("https://{HOST}/simple/tiny/").toURL().openConnection();
        peer.setRequestProperty("Authorization", "Bearer " + System.getenv("KEY"));
        peer.getInputStream().transferTo(System.out); System.out.flush(); }} }}"""
    world.server.berth("cp", fetched("java"), f"{world.box}:/tmp/java")
    world.server.berth("cp", "-", f"{world.box}:/tmp/Get.java", input=source)
    script = "dpkg -iEG /tmp/java/*.deb >&2 && java /tmp/Get.java"
    output = world.server.berth("exec", world.box, "--", "sh", "-c", script, timeout=1100).stdout
    assert output.encode() == FILES["/simple/tiny/"][1]


@pytest.mark.slow
def test_a_model_sdk_streams(world, python):
    script = f"""
import openai, os
client = openai.OpenAI(api_key=os.environ["KEY"], base_url="https://{HOST}/v1")
for chunk in client.chat.completions.create(model="m", messages=[], stream=True):
    print(chunk.choices[0].delta.content)
"""
    api = world.server.api
    with api.attach(api.command(world.box, python(script)), wait=280) as words:
        assert b"second" not in words.read_until(b"first")
        world.site.shown.set()
        words.read_until(b"second")


@pytest.mark.slow
def test_grpc_and_websockets_stream_both_ways(world, python):
    program = Path(__file__).parent / "servers" / "streams.py"
    env = {**os.environ, "PYTHONPATH": str(fetched("host"))}
    servers = world.server.namespace.spawn(
        sys.executable, program, world.certificate, TOKEN, env=env, stdout=subprocess.PIPE
    )
    assert servers.stdout.readline() == b"ready\n"
    script = f"""
import grpc, os, queue
from websockets.sync.client import connect
token = "Bearer " + os.environ["KEY"]
outbox = queue.Queue()
channel = grpc.secure_channel("{HOST}:7001", grpc.ssl_channel_credentials())
chat = channel.stream_stream("/t.Echo/Chat")
call = chat(iter(outbox.get, None), metadata=[("authorization", token)])
messages = [b"small", os.urandom(1 << 20), b"last"]
for message in messages:
    outbox.put(message)
    assert next(call) == message
outbox.put(None)
print(next(call).decode(), list(call), call.code().name, dict(call.trailing_metadata()))
headers = {{"Authorization": token}}
with connect("wss://{HOST}:7002", additional_headers=headers, open_timeout=120) as peer:
    for message in messages:
        peer.send(message)
        assert peer.recv() == message
    peer.send("token?")
    print(peer.recv())
"""
    masked = f"Bearer {'*' * len(TOKEN)}"
    assert world.output(python(script)).splitlines() == [
        f"{masked} [] OK {{'verdict': 'done'}}",
        masked,
    ]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_boto3_signs_for_a_real_bucket(world, python, tmp_path):
    server, key_id = world.server, "AKIAREALKEYID0001"
    identity = {
        "name": "me",
        "credentials": [{"accessKey": key_id, "secretKey": TOKEN}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    store = server.namespace.spawn(
        fetched("seaweedfs") / "bin/weed",
        "server",
        "-ip=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        f"-dir={tmp_path}",
        "-s3",
        "-s3.config=s3.json",
        f"-s3.cert.file={world.certificate}",
        f"-s3.key.file={world.certificate.with_suffix('.key')}",
        cwd=tmp_path,
    )

    def listens():
        with contextlib.suppress(OSError), server.namespace.connect("127.0.0.1", 8333):
            return True

    wait_until(listens, "SeaweedFS", 120)
    script = f"""
import boto3, io, os
s3 = boto3.client("s3", endpoint_url="https://{HOST}:8333", region_name="us-east-1")
try:
    s3.create_bucket(Bucket="work")
except s3.exceptions.ClientError as error:
    raise SystemExit(print(error.response["Error"]["Code"]))
data = os.urandom(9 << 20)
s3.put_object(Bucket="work", Key="a b+c/é", Body=b"small")
s3.upload_fileobj(io.BytesIO(data), "work", "large")
assert s3.get_object(Bucket="work", Key="large")["Body"].read() == data
print([item["Key"] for item in s3.list_objects_v2(Bucket="work", Prefix="a b")["Contents"]])
"""
    for secret_key, expected in [("a-wrong-key", "SignatureDoesNotMatch"), (TOKEN, "['a b+c/é']")]:
        pair = {"access_key_id": key_id, "secret_access_key": secret_key}
        server.api.checked(
            "PUT",
            f"/v1/sandboxes/{world.box}/secrets/BUCKET",
            json={"aws": pair, "hosts": [f"{HOST}:8333"]},
        )
        assert world.output(python(script)).strip() == expected
    store.kill()
