"""Container images made from scratch, a real registry for them, and a mirror of Debian."""

from __future__ import annotations

import functools
import gzip
import hashlib
import http.server
import io
import json
import socket
import subprocess
import tarfile
from pathlib import Path
from typing import Any

from .namespace import Namespace
from .settings import REPOSITORY, wait_until
from .sites import Site

REGISTRY = REPOSITORY / "build/packages/docker-registry/usr/bin/docker-registry"
MIRROR = REPOSITORY / "build/mirror"
OCI = "application/vnd.oci.image"


def member(name: str, content: bytes = b"", **fields: Any) -> tuple[tarfile.TarInfo, bytes]:
    """A name that ends with a slash is a folder's. `fields` are those of TarInfo."""
    info = tarfile.TarInfo(name)
    is_folder = name.endswith("/")
    usual = {"type": tarfile.DIRTYPE if is_folder else tarfile.REGTYPE, "size": len(content)}
    usual |= {"mode": 0o755 if is_folder else 0o644, "mtime": 1_700_000_000}
    for key, value in (usual | fields).items():
        setattr(info, key, value)
    return info, content


def link(name: str, target: str, hard: bool = False) -> tuple[tarfile.TarInfo, bytes]:
    return member(name, type=tarfile.LNKTYPE if hard else tarfile.SYMTYPE, linkname=target)


def layer(*members: tuple[tarfile.TarInfo, bytes]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in members:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


@functools.cache
def busybox_layer() -> bytes:
    applets = subprocess.check_output(["busybox", "--list"], text=True).split()
    return layer(
        member("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        *(link(f"bin/{name}", "busybox") for name in applets if name != "busybox"),
        member("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:77::/home/app:/bin/sh\n"),
        member("etc/group", b"root:x:0:\nstaff:x:77:\n"),
        member("root/"),
    )


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


class Layout:
    """An OCI layout in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: list[Any] = []
        (folder / "blobs/sha256").mkdir(parents=True)
        (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob(self, descriptor: Any) -> Path:
        return self.folder / "blobs" / str(descriptor["digest"]).replace(":", "/")

    def _store(self, kind: str, content: Any) -> Any:
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        descriptor = {"mediaType": f"{OCI}.{kind}", "digest": digest(content), "size": len(content)}
        self.blob(descriptor).write_bytes(content)
        return descriptor

    def image(self, *layers: bytes, architecture: str = "amd64", **config: Any) -> Any:
        platform = {"os": "linux", "architecture": architecture}
        root = {"type": "layers", "diff_ids": config.pop("diff_ids", list(map(digest, layers)))}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": self._store("config.v1+json", {**platform, "config": config, "rootfs": root}),
            "layers": [
                self._store("layer.v1.tar+gzip", gzip.compress(x, 1, mtime=0)) for x in layers
            ],
        }
        return {**self._store("manifest.v1+json", manifest), "platform": platform}

    def over(self, base: Any, more: bytes) -> Any:
        """The image with one more layer."""
        manifest = json.loads(self.blob(base).read_bytes())
        config = json.loads(self.blob(manifest["config"]).read_bytes())
        config["rootfs"]["diff_ids"].append(digest(more))
        manifest["config"] = self._store("config.v1+json", config)
        manifest["layers"].append(self._store("layer.v1.tar+gzip", gzip.compress(more, 1)))
        return {**base, **self._store("manifest.v1+json", manifest)}

    def index(self, *images: Any) -> Any:
        content = {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": images}
        return self._store("index.v1+json", content)

    def name(self, tag: str, descriptor: Any) -> str:
        """Gives the name by which skopeo and berth both know it."""
        self._names.append(
            {**descriptor, "annotations": {"org.opencontainers.image.ref.name": tag}}
        )
        index = {"schemaVersion": 2, "manifests": self._names}
        (self.folder / "index.json").write_text(json.dumps(index))
        return f"oci:{self.folder}:{tag}"


class Registry:
    """Docker's own, in plain HTTP on the namespace's loopback."""

    def __init__(self, namespace: Namespace, folder: Path, port: int = 5000) -> None:
        self.namespace = namespace
        self.host = f"127.0.0.1:{port}"
        self.store = folder / "store"
        settings = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(self.store)}},
            "http": {"addr": self.host},
        }
        (folder / "registry.yml").write_text(json.dumps(settings))
        namespace.spawn(REGISTRY, "serve", folder / "registry.yml", stderr=subprocess.DEVNULL)

        def listens() -> bool:
            with namespace.entered(), socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listens, "the registry")

    def copy(self, *arguments: str) -> None:
        quiet = ["--quiet", "--src-tls-verify=false", "--dest-tls-verify=false"]
        self.namespace.run("skopeo", "--insecure-policy", "copy", *quiet, *arguments, timeout=600)

    def push(self, source: str, name: str, *options: str) -> str:
        self.copy(*options, source, f"docker://{self.host}/{name}")
        return f"{self.host}/{name}"


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: Any) -> None:
        pass


def serve_mirror(namespace: Namespace) -> None:
    """What tools/fetch-mirror copied, on port 80. Resolve deb.debian.org to 127.0.0.1."""
    namespace.serve(Site, ("127.0.0.1", 80), functools.partial(QuietFiles, directory=MIRROR))
