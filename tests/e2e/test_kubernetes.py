"""The Helm chart and the image, on a real control plane and kubelet."""

import base64
import contextlib
import functools
import json
import os
import subprocess

import pytest
import yaml
from harness import Namespace, wait_until
from harness.api import Api
from harness.bucket import WEED, Bucket
from harness.bucket_cipher import MAGIC
from harness.images import MIRROR, QuietFiles
from harness.kubernetes import ADDRESS, IMAGE, PATH, PROGRAMS, Kubernetes, machine_state, missing
from harness.postgres import Postgres
from harness.settings import BERTH, REPOSITORY, scaled
from harness.sites import Site

pytestmark = [pytest.mark.slow, pytest.mark.alone, pytest.mark.timeout(1200)]
CHART = REPOSITORY / "deploy/helm/berth"
COUNTER = "echo $$ >/dev/shm/pid; i=0; while :; do i=$((i + 1)); echo $i; sleep 0.1; done"
VALUES = {
    "image": {"repository": "localhost/berth", "tag": "dev"},
    "database": {"url": "postgresql://berth@postgres/berth", "existingSecret": "database"},
    "bucket": {"url": "http://s3/berth", "existingSecret": "bucket"},
    "node": {"kvm": "none", "minReadySeconds": 0},
    "settings": {"pool": 0, "mirror": f"http://{ADDRESS}/debian"},
}


def render(*flags):
    if reason := missing("helm"):
        pytest.skip(reason)
    argv = ["helm", "template", "berth", CHART, "--values=-", *flags]
    options = {"capture_output": True, "text": True, "env": {"PATH": PATH}}
    return subprocess.run(argv, input=json.dumps(VALUES), **options)


def test_a_node_with_kvm_is_left_to_find_the_images_firecracker():
    rendered = render("--set=node.kvm=privileged", "--show-only=templates/configmap.yaml").stdout
    settings = yaml.safe_load(rendered)["data"]["node.conf"].splitlines()
    assert "accel = kvm" in settings
    assert not [line for line in settings if line.startswith("vmm")]


class Release:
    def __init__(self, kubernetes, postgres, bucket):
        self.kubernetes, self.bucket = kubernetes, bucket
        database = postgres.new_database().replace(f":{postgres.password}", "")
        self._flags = [f"--set=database.url={database},bucket.url={bucket.settings()['bucket']}"]

    def apply(self, verb, *flags):
        argv = ["helm", verb, "berth", CHART, "--values=-", f"--timeout={scaled(600)}s"]
        self.kubernetes.run(*argv, *self._flags, *flags, input=json.dumps(VALUES), timeout=900)

    def helm(self, verb, *flags):
        self.apply(verb, "--wait", *flags)
        # Helm takes a DaemonSet for ready while one of its pods is still the old one.
        self.kubernetes.kubectl("rollout", "status", "deployment,daemonset", timeout=300)
        wait_until(lambda: len(self.pods()) == 3, "the old pods to end", 120)
        wait_until(self._answers, "the Service to answer")

    def _answers(self):
        with contextlib.suppress(OSError):
            return self.api.request("GET", "/readyz", timeout=5).ok

    def keys(self):
        data = self.kubernetes.get("secret/berth-keys")["data"]
        return {name: base64.b64decode(value).decode() for name, value in data.items()}

    @functools.cached_property
    def api(self):
        address = self.kubernetes.get("service/berth")["spec"]["clusterIP"]
        return Api(f"http://{address}:7420", self.keys()["token"], self.kubernetes.namespace)

    def berth(self, *arguments):
        client = {"BERTH_URL": self.api.url, "BERTH_TOKEN": self.api.token}
        client["BERTH_HOME"] = str(self.kubernetes.folder / "client")
        return self.kubernetes.namespace.run(BERTH, *arguments, env=client, timeout=300).stdout

    def pods(self):
        return {pod["metadata"]["name"] for pod in self.kubernetes.get("pods")["items"]}

    def shell(self, target, script):
        return self.kubernetes.kubectl("exec", target, "--", "sh", "-ec", script)


@pytest.fixture(scope="module")
def installed():
    if reason := missing(*PROGRAMS):
        pytest.skip(reason)
    if os.geteuid() or not all(path.exists() for path in (WEED, IMAGE, MIRROR)):
        pytest.skip("it needs root, and what tools/fetch-clients and tools/fetch-kubernetes get")
    before = machine_state()
    with contextlib.ExitStack() as cleanup:

        def keep(thing):
            return cleanup.enter_context(contextlib.closing(thing))

        namespace = keep(Namespace())
        kubernetes = keep(Kubernetes(namespace))
        try:
            kubernetes.start()
            postgres = keep(Postgres(namespace, ADDRESS)).start()
            bucket = keep(Bucket(kubernetes.folder / "bucket", namespace, ADDRESS)).start()
            files = functools.partial(QuietFiles, directory=MIRROR)
            mirror = namespace.serve(Site, (ADDRESS, 80), files)
            kubernetes.add_secret("database", {"password": postgres.password})
            kubernetes.add_secret("bucket", bucket.environment())
            assert not bucket.keys()
            release = Release(kubernetes, postgres, bucket)
            release.helm("install")
            # Only the first install may need it.
            mirror.shutdown()
            mirror.server_close()
        except AssertionError:
            print(kubernetes.report())
            raise
        yield release
        assert machine_state() == before
    assert machine_state() == before


@pytest.fixture
def release(installed):
    yield installed
    print(installed.kubernetes.report())


def start_counting(release):
    box = release.api.create()
    release.api.command(box, COUNTER, detach=True)
    release.api.output(box, "until [ -s /dev/shm/pid ]; do sleep 0.1; done")
    return box, json.loads(release.berth("ps", "--json", box))[0]["process_id"]


def assert_counts_on(release, box, process):
    wait_until(lambda: release.api.sandbox(box)["state"] == "running", "it to wake", 180)

    def lines():
        return release.berth("logs", box, process).split()

    before = len(lines())
    seen = wait_until(lambda: (now := lines())[before + 2 :] and now, "more lines")
    assert seen == [str(number + 1) for number in range(len(seen))]
    # The file is in the guest's memory alone.
    assert "sleep 0.1" in release.api.output(box, "cat /proc/$(cat /dev/shm/pid)/cmdline")


def test_helm_install_on_kubernetes_runs_a_task_in_a_vm(release):
    kernel = release.berth("run", "--", "uname", "-r")
    assert "cloud-amd64" in kernel
    assert release.shell("deployment/berth", "berth run -- uname -r") == kernel
    assert [node["name"] for node in release.api.get("/v1/nodes")["data"]] == ["host0"]


def test_kubernetes_pods_have_only_what_they_need(release):
    box = release.api.create()
    server, node = "deployment/berth", "daemonset/berth-node"
    for target in (server, node):
        release.shell(target, "test ! -e /dev/kvm -a ! -e /run/secrets -a ! -w /usr")
    status = release.shell(server, "cat /proc/1/status")
    assert "Uid:\t65530\t" in status and f"CapBnd:\t{0:016}" in status
    assert not release.shell(server, "find /etc/berth -name secret.key -o -name 'AWS*'")
    for target in (server, node):
        assert not release.shell(target, "env | grep -o ^AWS || true")
    # What a node can sign, no node trusts.
    trust = "cd /etc/berth/keys; openssl verify -CAfile ca.pem issuer.pem 2>&1 || true"
    assert "verification failed" in release.shell(node, trust)
    assert not release.shell(node, "find /etc/berth -name token; env | grep -o ^PGPASSWORD || true")

    vmm = release.shell(node, "cd $(dirname $(grep -l ^qemu /proc/*/comm)); cat status cgroup")
    assert f"CapBnd:\t{0:016}" in vmm and "Seccomp:\t2" in vmm and "Uid:\t18790" in vmm
    assert "/berth-vm-" in vmm
    release.api.delete(box)


@pytest.mark.parametrize("kvm", ["none", "device-plugin", "privileged"])
def test_kubernetes_takes_each_form_of_the_chart(release, kvm):
    """Nothing is run. The replicas must also meet the strictest Pod Security Standard."""
    kubectl = release.kubernetes.kubectl
    apply = ("apply", "--dry-run=server", "--warnings-as-errors", f"--namespace={kvm}", "-f-")
    flags = [f"--set=node.kvm={kvm},filesSecret=files,server.tlsSecret=tls"]
    kubectl("create", "namespace", kvm)
    chart = render(*flags).stdout
    kubectl(*apply, input=chart)
    assert ("privileged: true" in chart) == (kvm == "privileged")
    assert ('"devices.kubevirt.io/kvm":1' in chart) == (kvm == "device-plugin")
    kubectl("label", "namespace", kvm, "pod-security.kubernetes.io/warn=restricted")
    kubectl(*apply, input=render(*flags, "--show-only=templates/server.yaml").stdout)


def test_helm_upgrade_on_kubernetes_loses_no_sandbox(release):
    release.api.clear()
    counters = [start_counting(release) for _ in range(2)]
    pods, keys = release.pods(), release.keys()
    release.helm("upgrade")
    assert release.pods() == pods

    vmms = ("daemonset/berth-node", "grep -sl ^qemu /proc/*/comm || true")
    running = release.shell(*vmms)
    release.helm("upgrade", "--set=server.podAnnotations.roll=replicas")
    assert len(release.pods() & pods) == 1
    assert running and release.shell(*vmms) == running

    pods = release.pods()
    release.helm("upgrade", "--set=settings.max-sandboxes=7")
    assert not release.pods() & pods
    assert release.keys() == keys
    for counter in counters:
        assert_counts_on(release, *counter)
    for target in ("deployment/berth", "daemonset/berth-node"):
        assert "max-sandboxes = 7" in release.shell(target, "cat $BERTH_HOME/berth.conf")
    events = release.kubernetes.get("events")["items"]
    assert not [event["message"] for event in events if event["reason"] == "FailedPreStopHook"]
    release.api.clear()


def test_kubernetes_keeps_the_key_from_a_chart_that_is_rendered_anew(release):
    keys, rendered = release.keys(), render("--show-only=templates/keys.yaml").stdout
    done = release.kubernetes.run("kubectl", "apply", "-f-", input=rendered, check=False)
    assert release.keys() == keys
    assert "immutable" in done.stderr


def test_a_kubernetes_node_has_a_priority_that_no_kubelet_evicts(release):
    (pod,) = release.kubernetes.get("pods", "--selector=app.kubernetes.io/component=node")["items"]
    assert pod["spec"]["priority"] >= 2_000_000_000


def test_the_audit_log_reaches_the_logs_of_kubernetes(release):
    release.api.request("DELETE", "/v1/projects/audited")
    logs = ("logs", "--selector=app.kubernetes.io/component=server", "--tail=-1")
    wait_until(lambda: '"/v1/projects/audited"' in release.kubernetes.kubectl(*logs), "the line")


def test_kubernetes_nodes_take_up_rotated_credentials(release):
    def rotate(key_id, secret):
        values = {"stringData": {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret}}
        patch = ("patch", "secret/bucket", "--patch-file=/dev/stdin")
        release.kubernetes.kubectl(*patch, input=json.dumps(values))
        # A change to a pod has the kubelet renew its files now, and not within a minute.
        release.kubernetes.kubectl("annotate", "pods", "--all", "--overwrite", f"key={key_id}")

    def reaches_the_bucket():
        return release.api.request("GET", "/v1/orphans").ok

    pods = release.pods()
    try:
        rotate("AKIAUNKNOWN", "wrong")
        wait_until(lambda: not reaches_the_bucket(), "the wrong ones to be used", 150)
    finally:
        rotate(*release.bucket.spare_pair.values())
    wait_until(reaches_the_bucket, "the new ones to be used", 150)
    assert release.pods() == pods


def test_the_kubernetes_chart_encrypts_an_earlier_bucket(release):
    bucket, counter = release.bucket, start_counting(release)
    home = release.kubernetes.folder / "var/lib/berth-nodes/default/berth/home"
    bucket.secret_key.write_text(release.keys()["secret.key"])
    bucket.turn_into_format_1("", home)

    release.apply("upgrade", "--set=bucket.encryptOnHost=host0")
    assert not [pod for pod in release.pods() if pod.startswith("berth-node")]
    objects = {key: bucket.request("GET", key).content for key in bucket.keys("")}
    assert [key for key, data in objects.items() if not data.startswith(MAGIC)] == ["bucket.json"]
    release.helm("upgrade")
    assert_counts_on(release, *counter)
    release.api.clear()


def test_a_kubernetes_release_comes_back_with_secrets_of_ones_own(release, tmp_path):
    counter, keys = start_counting(release), release.keys()
    release.kubernetes.run("helm", "uninstall", "berth")
    wait_until(lambda: not release.pods(), "the pods to end", 120)
    assert release.keys() == keys

    subprocess.run([BERTH, "cluster", "certs", tmp_path], check=True, capture_output=True)
    own = {path.name: path.read_text() for path in tmp_path.iterdir()}
    own |= {"token": f"e2b_{os.urandom(20).hex()}", "secret.key": keys["secret.key"]}
    release.kubernetes.add_secret("own", own)
    release.kubernetes.add_secret("files", {"berth.conf": "memory = 256\n"})
    del release.api
    names = [f"--set={name}.existingSecret=own" for name in ("token", "secretKey", "certificates")]
    release.helm("install", *names, "--set=filesSecret=files")

    assert release.api.request("GET", "/v1/nodes").status_code == 401
    release.api.token = own["token"]
    assert_counts_on(release, *counter)
    assert release.shell("daemonset/berth-node", "cat /run/berth/own.pem") == own["node.pem"]
    assert int(release.berth("run", "--", "free", "-m").split()[7]) < 256
    release.api.clear()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("node.kvm=", "set node.kvm to"),
        ("node.kvm=yes", "device-plugin"),
        ("image.repository=", "deploy/Dockerfile"),
        ("database.url=postgres:5432", "must be a URL"),
        ("database.url=postgresql://berth:hunter2@postgres/berth", "has a password"),
        ("settings.upstream-proxy=http://me:hunter2@proxy:3128", "has a password"),
        ("settings.mirror=http://me:hunter2@mirror/debian", "has a password"),
        ("bucket.url=s3://berth", "/bucket/url"),
        ("bucket.existingSecret=", "AWS_ACCESS_KEY_ID"),
        ("settings.listen=0.0.0.0:80", "use service.port"),
        ("settings.pool=1\nlisten = 0.0.0.0:80", "/settings/pool"),
        ("server.replicas=0", "/server/replicas"),
        ("replicas=3", "'replicas' not allowed"),
    ],
)
def test_the_kubernetes_chart_refuses_a_mistake(value, words):
    done = render(f"--set={value}")
    assert done.returncode and words in done.stderr
    assert "hunter2" not in done.stderr


def test_the_kubernetes_chart_writes_settings_as_berth_reads_them():
    settings = {"max-memory": 4194304, "log-requests": False, "ceiling-deny": ["a.test", "b.test"]}
    chart = render(f"--set-json=settings={json.dumps(settings)}").stdout
    lines = {line.strip() for line in chart.splitlines()}
    assert lines >= {"max-memory = 4194304", "log-requests = no"}
    assert lines >= {"ceiling-deny = a.test", "ceiling-deny = b.test"}
