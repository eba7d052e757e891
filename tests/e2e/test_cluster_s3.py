"""What some S3 servers ask that SeaweedFS does not. A proxy in front of it plays their part."""

import contextlib
import http.client
import http.server
import re
import time

import pytest
from harness.bucket import PORT
from harness.members import MIB, PREFIX, import_template, open_members, refused

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Well over the 20 s that a request may go without progress, which curl counts with some delay.
SLOW_S = 35


class Proxy(http.server.BaseHTTPRequestHandler):
    """The server's `intercept` sees each request first, and says whether it has dealt with it."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def forward(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT)) as bucket:
            bucket.request(self.command, self.path, self.body, dict(self.headers))
            response = bucket.getresponse()
            return response.status, response.read(), response.getheader("ETag", "")

    def answer(self, status, body, etag=""):
        self.send_response(status)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code></Error>".encode())
        return True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.suppress(ConnectionError):
            if not self.server.intercept(self):
                self.answer(*self.forward())

    do_GET = do_PUT = do_POST = do_DELETE = serve


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with open_members(tmp_path_factory.mktemp("cluster")) as members:
        members.member(set_up=True)
        yield members


@pytest.fixture
def proxy(cluster):
    """`proxy.member` takes settings, and starts a node behind it."""
    made = cluster.bucket.namespace.serve(http.server.ThreadingHTTPServer, ("127.0.0.1", 0), Proxy)
    url = f"http://127.0.0.1:{made.server_address[1]}/berth/{PREFIX}"
    made.intercept = lambda request: False
    made.member = lambda **settings: cluster.member(bucket=url, **settings)
    yield made
    made.intercept = lambda request: False
    for extra in cluster.members[1:]:
        cluster.remove(extra)


def test_the_content_type_is_signed(proxy, tmp_path):
    methods = set()

    def as_ceph(request):
        methods.add(request.command)
        signed = re.search("SignedHeaders=([^,]*)", request.headers["Authorization"])[1]
        needed = {
            name.lower() for name in request.headers if re.match("(?i)x-amz-|content-type", name)
        }
        return not needed <= set(signed.split(";")) and request.refuse(403, "AccessDenied")

    proxy.intercept = as_ceph
    node = proxy.member()
    import_template(node, tmp_path, "signed", "signed", 9 * MIB)
    node.call("template.delete", name="signed")
    assert methods == {"GET", "PUT", "POST", "DELETE"}


@pytest.mark.parametrize("form", ["file", "folder"])
def test_rotated_credentials_are_taken_up(cluster, proxy, tmp_path, form):
    bucket, path = cluster.bucket, tmp_path / "credentials"

    def write(key_id, secret):
        values = {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret}
        if form == "file":
            path.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
            return
        path.mkdir(exist_ok=True)
        for name, value in values.items():
            (path / name).write_text(f"{value}\n")

    def expire_in_mid_request(request):
        if bucket.key_id not in request.headers["Authorization"]:
            return False
        write(*bucket.spare_pair.values())
        return request.refuse(400, "ExpiredToken")

    def assert_reaches_the_bucket():
        with refused("template_not_found"):
            node.call("template.find", reference="unheard-of")

    write(bucket.key_id, bucket.secret)
    node = proxy.member(**{"bucket-credentials": path})
    proxy.intercept = expire_in_mid_request
    assert_reaches_the_bucket()
    # As a reader sees it while it is being written.
    write(bucket.spare_pair["accessKey"], "")
    assert_reaches_the_bucket()
    assert bucket.spare_pair["secretKey"] not in node.server.log()


@pytest.mark.parametrize("answer", ["late", "lost"])
def test_an_upload_outlasts_a_slow_completion(cluster, proxy, tmp_path, answer):
    completed = set()

    def complete_slowly(request):
        if request.command != "POST" or "uploadId" not in request.path:
            return False
        if request.path in completed:
            return request.refuse(404, "NoSuchUpload")
        if answer == "late":
            time.sleep(SLOW_S)
            completed.add(request.path)
            return False
        completed.add(request.path)
        request.forward()
        return request.refuse(504, "GatewayTimeout")

    node = proxy.member()
    proxy.intercept = complete_slowly
    template = import_template(node, tmp_path, answer, answer, 9 * MIB)
    assert len(completed) == 1
    assert len(cluster.keys(f"assets/{template['image']}/")) == 2


def test_a_collection_goes_on_without_the_right_to_list_uploads(cluster, proxy, tmp_path):
    node = proxy.member()
    proxy.intercept = lambda request: (
        request.command == "GET"
        and "uploads=" in request.path
        and request.refuse(403, "AccessDenied")
    )
    template = import_template(node, tmp_path, "garbage", "garbage")
    node.call("template.delete", name="garbage")
    assert cluster.keys(f"assets/{template['image']}/")
    assert node.call("bucket.collect", keys=[], snapshots=[], older_than_ms=0)["freed_bytes"]
    assert not cluster.keys(f"assets/{template['image']}/")
    assert "unfinished uploads stay in the bucket" in node.server.log()
