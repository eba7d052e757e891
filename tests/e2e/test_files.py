"""The file operations, and streamed files and folders."""

import base64
import hashlib
import io
import random
import socket
import subprocess
import tarfile
import uuid

import pytest
from harness import scaled, wait_until

MIB = 1 << 20


class Files:
    def __init__(self, api, sandbox):
        self.api = api
        self.sandbox = sandbox
        self.root = f"/v1/sandboxes/{sandbox}/files"
        self.folder = f"/tmp/{uuid.uuid4().hex}"

    def call(self, operation, **fields):
        return self.api.request("POST", f"{self.root}:{operation}", json=fields)

    def must(self, operation, **fields):
        return self.api.checked("POST", f"{self.root}:{operation}", json=fields)

    def write(self, path, data, **fields):
        return self.call("write", path=path, data_base64=base64.b64encode(data).decode(), **fields)

    def put(self, path, data, kind="content", **parameters):
        parameters["path"] = path
        url = f"{self.root}/{kind}"
        return self.api.request("PUT", url, params=parameters, data=data, timeout=900)

    def get(self, path, kind="content", **parameters):
        parameters["path"] = path
        return self.api.request("GET", f"{self.root}/{kind}", params=parameters, stream=True)

    def sh(self, script):
        return self.api.output(self.sandbox, script, cwd=self.folder)


@pytest.fixture(scope="module")
def shared_sandbox(server):
    sandbox = server.api.create()
    yield sandbox
    server.api.delete(sandbox)


@pytest.fixture
def files(api, shared_sandbox):
    made = Files(api, shared_sandbox)
    made.must("mkdir", path=made.folder)
    return made


def archive(*members, form=tarfile.PAX_FORMAT):
    """Each member is a dict of TarInfo's attributes, and perhaps `data`."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=form) as tar:
        for member in members:
            info = tarfile.TarInfo()
            data = member.get("data", b"")
            for key in member.keys() - {"data"}:
                setattr(info, key, member[key])
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return output.getvalue()


def test_write_read_and_stat(files):
    path = f"{files.folder}/a b/'$(x)' é\n.txt"
    assert files.write(path, b"x").status_code == 404
    assert files.write(path, bytes(range(256)), parents=True).json()["bytes_written"] == 256
    assert files.write(path, b"tail", append=True).ok
    assert files.must("read", path=path, offset=254, length=5).content == b"\xfe\xfftai"
    assert files.must("read", path=path, offset=999, length=5).content == b""

    entry = files.must("stat", path=path).json()["entry"]
    assert (entry["path"], entry["name"]) == (path, "'$(x)' é\n.txt")
    assert (entry["file_type"], entry["size_bytes"], entry["owner_uid"]) == ("file", 260, 0)
    assert entry["mode"] & 0o7777 == 0o644


def test_list_rename_and_remove(files):
    files.sh("mkdir -p d/e keep && touch d/e/f keep/k && ln -s ../keep d/link && mkfifo d/pipe")
    top = f"{files.folder}/d"

    def listed(**fields):
        entries = files.must("list", path=top, **fields).json()["entries"]
        return [(entry["path"].removeprefix(top), entry["file_type"]) for entry in entries]

    assert listed() == [("/e", "directory"), ("/link", "symlink"), ("/pipe", "other")]
    assert listed(depth=9) == [listed()[0], ("/e/f", "file"), *listed()[1:]]
    assert files.must("stat", path=f"{top}/link").json()["entry"]["symlink_target"] == "../keep"

    files.must("mkdir", path=top)
    files.must("rename", old_path=f"{top}/e", new_path=f"{top}/g")
    assert files.call("stat", path=f"{top}/e").status_code == 404
    assert not files.call("remove", path=top).ok
    assert not files.call("remove", path=f"{top}/g/..", recursive=True).ok
    assert ("/g/f", "file") in listed(depth=2)
    files.must("remove", path=top, recursive=True)
    files.must("remove", path=top)
    assert files.sh("find . | sort").split() == [".", "./keep", "./keep/k"]


def test_a_long_listing_says_that_it_was_cut(files):
    crowd = f"/dev/shm/{uuid.uuid4().hex}"
    files.sh(f"mkdir {crowd} && cd {crowd} && seq 10001 | xargs touch")
    listing = files.must("list", path=crowd).json()
    assert (len(listing["entries"]), listing["truncated"]) == (10000, True)
    files.must("remove", path=crowd, recursive=True)


def test_a_users_permissions_apply(files):
    files.sh("echo secret > private && chmod 600 private && echo old > open && chmod 666 open")
    assert files.get(f"{files.folder}/private", user="user").status_code == 403
    assert files.put(f"{files.folder}/private", b"x", user="user").status_code == 403
    assert files.put(f"{files.folder}/new", b"x", user="user").status_code == 403
    assert files.get(f"{files.folder}/private", user="nobody-here").status_code == 400
    assert files.get(f"{files.folder}/private").content == b"secret\n"

    assert files.put(f"{files.folder}/open", b"new", user="user").ok
    assert files.sh("stat -c '%U %a' open; cat open") == "root 666\nnew"
    assert files.put("note", b"mine", user="user", mode="640").ok
    assert files.sh("stat -c '%U %a' ~user/note") == "user 640\n"


def test_a_write_keeps_mode_owner_and_links(files):
    files.sh("echo old > real; chown 1234:5678 real; chmod 4750 real; ln -s real a; ln -s gone b")
    assert files.put(f"{files.folder}/a", b"new").ok
    assert files.put(f"{files.folder}/b", b"born").ok
    assert files.sh("stat -c '%u %g %a' real; cat real gone") == "1234 5678 4750\nnewborn"
    assert files.sh("readlink a b; ls -A").split() == ["real", "gone", "a", "b", "gone", "real"]


def test_files_that_the_kernel_makes(files):
    assert b"MemTotal" in files.get("/proc/meminfo").content
    with tarfile.open(fileobj=io.BytesIO(files.get("/proc/version", "archive").content)) as tar:
        assert tar.extractfile("version").read().startswith(b"Linux")
    assert files.put("/proc/sys/vm/swappiness", b"33").ok
    hosts = files.get("/etc/hosts").content + b"10.1.2.3 added\n"
    assert files.put("/etc/hosts", hosts).ok
    assert files.sh("cat /proc/sys/vm/swappiness /etc/hosts") == "33\n" + hosts.decode()


@pytest.mark.parametrize("name", ["pipe", "zero", "folder", "loop"])
def test_what_is_no_file_is_refused_at_once(files, name):
    files.sh("mkfifo pipe; ln -s /dev/zero zero; mkdir folder; ln -s loop loop")
    for response in files.get(f"{files.folder}/{name}"), files.put(f"{files.folder}/{name}", b"x"):
        assert 400 <= response.status_code < 500
        assert name in response.text


@pytest.mark.parametrize(
    "size", [0, 65537, 20 * MIB, pytest.param(1 << 30, marks=pytest.mark.slow)]
)
def test_streams_arrive_whole(files, size):
    sent, received = hashlib.sha256(), hashlib.sha256()

    def content():
        source = random.Random(size)
        for offset in range(0, size, MIB):
            piece = source.randbytes(min(MIB, size - offset))
            sent.update(piece)
            yield piece

    path = f"{files.folder}/blob"
    assert files.put(path, content()).json()["bytes_written"] == size
    for piece in files.get(path).iter_content(MIB):
        received.update(piece)
    assert received.digest() == sent.digest()
    assert files.sh("stat -c %s blob; rm blob") == f"{size}\n"


def held_open(files):
    return files.sh(f"ls -l /proc/1/fd | grep -c {files.folder} || true").strip() != "0"


@pytest.mark.parametrize("kind", ["content", "archive"])
def test_a_cut_upload_leaves_the_old_file(files, kind):
    files.sh("echo old > file")
    body = archive({"name": "file", "data": bytes(2 * MIB)})
    path = files.folder + ("/file" if kind == "content" else "")
    host, _, port = files.api.url.removeprefix("http://").rpartition(":")
    head = (
        f"PUT {files.root}/{kind}?path={path} HTTP/1.1\r\nHost: {host}:{port}\r\n"
        f"Authorization: Bearer {files.api.token}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection((host, int(port)), scaled(60)) as connection:
        connection.sendall(head.encode() + body[:MIB])
        wait_until(lambda: held_open(files), "the upload to begin")
    wait_until(lambda: not held_open(files), "the agent to drop the upload")
    assert files.sh("ls -A; cat file") == "file\nold\n"


def test_an_abandoned_download_is_let_go(files):
    files.sh("truncate -s 1G sparse")
    with files.get(f"{files.folder}/sparse") as response:
        assert response.raw.read(10) == bytes(10)
        assert held_open(files)
    wait_until(lambda: not held_open(files), "the agent to drop the download")


@pytest.mark.parametrize("append", [False, True])
def test_a_full_disk_leaves_the_old_file(files, append):
    files.sh("mount -t tmpfs -o size=1m small $PWD && echo old > $PWD/file")
    response = files.write(f"{files.folder}/file", bytes(4 * MIB), append=append)
    assert response.status_code == 412
    assert files.sh("ls -A; cat file") == "file\nold\n"


@pytest.mark.parametrize("form", ["pax", "gnu"])
def test_a_folder_goes_in_and_comes_out_the_same(files, tmp_path, form):
    tree = tmp_path / "tree"
    deep = tree / ("é" * 70) / ("n" * 200)
    deep.mkdir(parents=True)
    (deep / "data").write_bytes(random.Random(1).randbytes(200_001))
    (tree / "empty").touch(0o600)
    (tree / "run").write_text("#!/bin/sh\n")
    (tree / "run").chmod(0o755)
    (tree / "same").hardlink_to(deep / "data")
    (tree / "link").symlink_to("/nowhere/" + "t" * 150)
    (tree / "raw-\udcff").touch()
    deep.chmod(0o555)
    packed = subprocess.check_output(
        ["tar", "-c", f"--format={form}", "--sort=name", "--mtime=@1234567890", "tree"],
        cwd=tmp_path,
    )
    deep.chmod(0o755)

    target = f"/home/user/{form}/new"
    totals = files.put(target, packed, "archive", user="user").json()
    assert (totals["files_written"], totals["bytes_written"]) == (6, 200_011)
    assert files.sh(f"find {target} ! -user user") == ""

    def described(data):
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return {
                m.name: (
                    m.type,
                    m.mode,
                    m.mtime,
                    m.linkname,
                    m.isreg() and tar.extractfile(m).read(),
                )
                for m in tar
            }

    assert described(files.get(f"{target}/tree", "archive").content) == described(packed)


def test_ustar_prefixes_and_foreign_set_id_bits(files):
    name = "p" * 90 + "/" + "q" * 90
    member = {"name": name, "mode": 0o6755, "uid": 1234, "gid": 1234}
    assert files.put(files.folder, archive(member, form=tarfile.USTAR_FORMAT), "archive").ok
    assert files.sh(f"stat -c '%u %a' {name}") == "0 755\n"


def symlink(name, target):
    return {"name": name, "type": tarfile.SYMTYPE, "linkname": target}


@pytest.mark.parametrize(
    ("members", "accepted"),
    [
        ([{"name": "../victim"}], False),
        ([symlink("up", ".."), {"name": "up/victim"}], False),
        ([symlink("up", "/tmp"), {"name": "up/new/victim"}], False),
        ([{"name": "hard", "type": tarfile.LNKTYPE, "linkname": "../victim"}], False),
        (
            [symlink("up", ".."), {"name": "h", "type": tarfile.LNKTYPE, "linkname": "up/victim"}],
            False,
        ),
        ([symlink("swap", "../victim"), {"name": "swap"}], True),
        ([{"name": "/victim"}], True),
    ],
)
def test_entries_never_leave_the_folder(files, members, accepted):
    files.sh("echo safe > victim")
    response = files.put(f"{files.folder}/in", archive(*members), "archive")
    assert response.status_code == (200 if accepted else 400)
    assert files.sh("cat victim; stat -c %h victim; ls -A") == "safe\n1\nin\nvictim\n"


@pytest.mark.parametrize("length", [0, 100, 512, 1024, 1536])
def test_a_short_archive_is_an_error(files, length):
    whole = archive({"name": "file", "data": bytes(1024)}, form=tarfile.USTAR_FORMAT)
    response = files.put(files.folder, whole[:length], "archive")
    assert response.status_code == 400
    assert "ends early" in response.text
    assert files.sh("ls -A") == ("file\n" if length == 1536 else "")


def test_a_create_only_write_replaces_nothing(files):
    def create(name, data, kind="content", condition="*"):
        query, headers = {"path": f"{files.folder}/{name}"}, {"If-None-Match": condition}
        url = f"{files.root}/{kind}"
        return files.api.request("PUT", url, params=query, headers=headers, data=data)

    def overtaken():
        yield b"the upload's"
        wait_until(lambda: "(deleted)" in files.sh("ls -l /proc/1/fd"), "the upload's draft")
        files.sh("echo first >late")

    assert create("new", b"one").json()["bytes_written"] == 3
    files.sh("ln -s nowhere link")
    for name, data in ("new", b"two"), ("link", b"two"), ("late", overtaken()):
        reply = create(name, data)
        assert (reply.status_code, "file_exists" in reply.text) == (412, True), name
    assert create("new", b"two", condition='"tag"').status_code == 400
    assert create("new", b"", kind="archive").status_code == 400
    assert files.sh("cat new late; ls -A") == "onefirst\nlate\nlink\nnew\n"
