"""A real S3 server: SeaweedFS, with one bucket."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import os
import random
import subprocess
import time
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import requests
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import bucket_cipher
from .namespace import Namespace
from .settings import REPOSITORY, scaled, wait_until

WEED = REPOSITORY / "build" / "clients" / "seaweedfs" / "bin" / "weed"
PORT = 8333
TLS_PORT = 8443
GRPC_OFFSET = 10000
NAME = "berth"


class Bucket:
    """SeaweedFS takes several ports, so it always runs in a namespace: the given one, or else
    a new `bucket.namespace`. Only S3 listens on `address`. With a certificate from
    sites.Authority, it also speaks TLS on TLS_PORT. Its data stays in `folder` between starts."""

    def __init__(
        self,
        folder: Path,
        namespace: Namespace | None = None,
        address: str = "127.0.0.1",
        certificate: Path | None = None,
    ) -> None:
        self.folder = folder
        self.address = address
        self.namespace = namespace or Namespace()
        self.process: subprocess.Popen[bytes] | None = None
        self.key_id, self.secret = "AKIABERTHTESTS000001", uuid.uuid4().hex
        self.credentials, self.secret_key = folder / "credentials", folder / "secret.key"
        self._owns_namespace = namespace is None
        self._certificate = certificate
        # Each gRPC port also names a socket in /tmp, which no namespace keeps from other servers.
        self._port = random.SystemRandom().randrange(10000, 22000, 4)

        (folder / "data").mkdir(parents=True)
        pair = {"accessKey": self.key_id, "secretKey": self.secret}
        self.spare_pair = {"accessKey": "AKIABERTHTESTS000002", "secretKey": uuid.uuid4().hex}
        identity = {"name": "berth", "credentials": [pair, self.spare_pair], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.credentials.write_text("".join(f"{k}={v}\n" for k, v in self.environment().items()))
        self.secret_key.write_bytes(base64.b64encode(os.urandom(32)) + b"\n")

    def environment(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def settings(self, prefix: str = "") -> dict[str, Any]:
        """For a node's berth.conf."""
        return {
            "bucket": f"http://{self.address}:{PORT}/{NAME}/{prefix}",
            "bucket-credentials": self.credentials,
            "secret-key": self.secret_key,
        }

    def start(self) -> Bucket:
        """Returns once an object can be written and read."""
        flags = {
            "ip": "127.0.0.1",
            "dir": "data",
            "master.port": self._port,
            "volume.port": self._port + 1,
            "filer.port": self._port + 2,
            "s3.port.grpc": self._port + 3 + GRPC_OFFSET,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.ip.bind": self.address,
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        if self._certificate:
            flags["s3.port.https"] = TLS_PORT
            flags["s3.cert.file"] = self._certificate
            flags["s3.key.file"] = self._certificate.with_suffix(".key")
        with (self.folder / "weed.log").open("ab") as log:
            words = [f"-{name}={value}" for name, value in flags.items()]
            process = self.process = self.namespace.spawn(
                WEED, "server", *words, cwd=self.folder, stdout=log, stderr=log
            )
        wait_until(lambda: process.poll() is not None or self._works(), "SeaweedFS", 120)
        assert process.poll() is None, (self.folder / "weed.log").read_text()[-4000:]
        return self

    def _works(self) -> bool:
        probe = os.urandom(1 << 16)
        try:
            self.request("PUT", "")
            return (
                self.request("PUT", "probe", probe).ok
                and self.request("GET", "probe").content == probe
                and self.request("DELETE", "probe").ok
            )
        except requests.RequestException:
            return False

    def stop(self) -> None:
        """kill -9."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        self.stop()
        for step, part in enumerate(["master", "volume", "filer", "s3"]):
            name = f"seaweedfs-{part}-grpc-{self._port + step + GRPC_OFFSET}.sock"
            Path("/tmp", name).unlink(missing_ok=True)
        if self._owns_namespace:
            self.namespace.close()

    def request(self, method: str, key: str, body: bytes = b"", **query: str) -> requests.Response:
        date = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        scope = f"{date[:8]}/us-east-1/s3/aws4_request"
        path = quote(f"/{NAME}/{key}".rstrip("/"))
        pairs = "&".join(f"{k}={quote(v, safe='')}" for k, v in sorted(query.items()))
        payload = hashlib.sha256(body).hexdigest()
        host = f"{self.address}:{PORT}"
        headers = {"host": host, "x-amz-content-sha256": payload, "x-amz-date": date}
        lines, names = [f"{k}:{v}" for k, v in headers.items()], ";".join(headers)
        canonical = "\n".join([method, path, pairs, *lines, "", names, payload])
        text = (
            f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        )
        code = f"AWS4{self.secret}".encode()
        for step in [*scope.split("/"), text]:
            code = hmac.digest(code, step.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key_id}/{scope}, SignedHeaders={names}, "
            f"Signature={code.hex()}"
        )
        with self.namespace.entered(), requests.Session() as session:
            session.trust_env = False
            url = f"http://{host}{path}?{pairs}"
            return session.request(method, url, data=body, headers=headers, timeout=scaled(30))

    def cluster_key(self) -> bytes:
        return base64.b64decode(self.secret_key.read_bytes())

    def read(self, prefix: str, name: str) -> bytes:
        """An object's content, as one who has the cluster's key sees it."""
        response = self.request("GET", prefix + name)
        response.raise_for_status()
        return bucket_cipher.decrypt(self.cluster_key(), name, response.content)

    def write(self, prefix: str, name: str, content: bytes) -> None:
        body = bucket_cipher.encrypt(self.cluster_key(), name, content)
        self.request("PUT", prefix + name, body).raise_for_status()

    def turn_into_format_1(self, prefix: str, home: Path) -> None:
        """Takes the encryption off the objects, and gives them and a node's home the old mark."""
        for key in self.keys(prefix):
            if key == f"{prefix}heartbeat.json":
                # No release that wrote format 1 had it.
                assert self.request("DELETE", key).ok
            elif key != f"{prefix}bucket.json":
                assert self.request("PUT", key, self.read(prefix, key.removeprefix(prefix))).ok
        nonce = os.urandom(12)
        proof = b"\1" + nonce + AESGCM(self.cluster_key()).encrypt(nonce, b"{}", b"/bucket")
        mark = {"format": 1, "proof": base64.b64encode(proof).decode()}
        assert self.request("PUT", f"{prefix}bucket.json", json.dumps(mark).encode()).ok
        origin = home / "node/mirror/origin.json"
        origin.write_text(json.dumps(json.loads(origin.read_text()) | mark))

    def _listed(self, **query: str) -> list[str]:
        response = self.request("GET", "", **query)
        response.raise_for_status()
        return [
            key.text or "" for key in ElementTree.fromstring(response.content).iterfind(".//{*}Key")
        ]

    def keys(self, prefix: str = "") -> list[str]:
        """The first thousand."""
        return self._listed(prefix=prefix, **{"list-type": "2"})

    def uploads(self) -> list[str]:
        """The keys of unfinished multipart uploads."""
        return self._listed(uploads="")
