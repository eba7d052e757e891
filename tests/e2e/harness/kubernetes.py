"""Kubernetes of one host, from its real programs, in a network namespace with no uplink.
kubernetes_node.sh keeps the kubelet from changing this machine."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from .images import Layout, busybox_layer
from .namespace import Namespace
from .settings import BUILD, REPOSITORY, wait_until

PREFIX = REPOSITORY / "build/kubernetes"
IMAGE = REPOSITORY / "build/image/berth.tar"
FOLDERS = [PREFIX / "bin", REPOSITORY / "build/packages/containerd/usr/bin"]
PATH = ":".join([*map(str, FOLDERS), "/usr/sbin:/usr/bin:/sbin:/bin"])
PROGRAMS = (
    *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "coredns"),
    *("kubelet", "kube-proxy", "containerd", "runc", "iptables", "kubectl", "helm"),
)
ADDRESS = "10.90.0.1"
PAUSE = "localhost/pause:dev"
KVM_DEVICE = "c 10:232"


def missing(*programs: str) -> str | None:
    """A reason to skip."""
    absent = [name for name in programs if not shutil.which(name, path=PATH)]
    return f"there is no {', '.join(absent)}; see tools/fetch-kubernetes" if absent else None


def machine_state() -> dict[str, str]:
    """What a kubelet, kube-proxy or containerd changes on a host that lets it."""
    patterns = (
        *("proc/sys/vm/overcommit_*", "proc/sys/vm/panic_on_oom", "proc/sys/kernel/panic*"),
        *("proc/sys/kernel/keys/*", "proc/sys/kernel/hostname", "proc/sys/fs/may_detach_mounts"),
        *("proc/sys/net/ipv4/ip_forward", "proc/sys/net/ipv4/conf/all/route_localnet"),
        *("proc/sys/net/netfilter/nf_conntrack_max", "proc/sys/net/bridge/*"),
        "sys/module/nf_conntrack/parameters/hashsize",
    )
    state = {str(p): p.read_text() for pattern in patterns for p in Path("/").glob(pattern)}
    places = (
        *("sys/fs/cgroup/kubepods*", "sys/fs/cgroup/*/kubepods*", "sys/class/net/cni*"),
        *("run/containerd", "run/netns/cni-*", "opt/containerd", "usr/libexec/kubernetes"),
        *("var/lib/kubelet", "var/lib/cni", "var/lib/berth-nodes", "var/log/pods"),
    )
    state |= {str(p): "exists" for pattern in places for p in Path("/").glob(pattern)}
    rules = subprocess.check_output(["iptables-save"], env={"PATH": PATH}, text=True)
    state["rules"] = str(rules.count("KUBE-"))
    state["mounts"] = str(Path("/proc/mounts").read_text().count("kubelet"))
    return state


def _cgroup_parents() -> list[Path]:
    """One in each hierarchy. On v2 alone, a group that has processes cannot hand controllers down,
    so it is the top."""
    own = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    parents = []
    for _, target, kind, options, *_ in map(
        str.split, Path("/proc/mounts").read_text().splitlines()
    ):
        if kind == "cgroup2":
            parents.append(Path(target))
        elif kind == "cgroup":
            path = next(p for _, names, p in own if names.split(",")[0] in options.split(","))
            parents.append(Path(target + path))
    return parents


def _remove_cgroup(top: Path) -> bool:
    with contextlib.suppress(OSError):
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    return not top.exists()


class Kubernetes:
    """Pods reach what listens on ADDRESS in `namespace`, and from there Services can be reached."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.folder = Path(tempfile.mkdtemp(prefix="kubernetes-", dir=BUILD))
        self.logs = self.folder / "logs"
        self.logs.mkdir()
        self._environment = {"PATH": PATH, "HOME": str(self.folder), "ADDRESS": ADDRESS}
        self._environment["KUBECONFIG"] = str(self.folder / "kubeconfig")
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(shutil.rmtree, self.folder)
        # A link, since a Service's address needs a route before kube-proxy's rules see it.
        namespace.ip("link", "add", "host", "type", "bridge")
        namespace.ip("address", "add", f"{ADDRESS}/24", "dev", "host")
        namespace.ip("link", "set", "host", "up")
        namespace.ip("route", "add", "10.92.0.0/24", "dev", "host")

    def run(self, *argv: Any, check: bool = True, **options: Any) -> Any:
        done = self.namespace.run(
            *argv, env=self._environment, cwd=self.folder, check=False, **options
        )
        assert not (check and done.returncode), f"{argv}\n{done.stdout}{done.stderr}"
        return done

    def kubectl(self, *arguments: Any, **options: Any) -> str:
        return str(self.run("kubectl", *arguments, **options).stdout)

    def get(self, *arguments: str) -> Any:
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def add_secret(self, name: str, data: dict[str, str]) -> None:
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        self.kubectl("create", "--filename=-", input=json.dumps(secret | {"stringData": data}))

    def report(self) -> str:
        """For a failed test."""
        parts = [self.kubectl("get", what, check=False) for what in ("pods", "events")]
        for log in [*self.logs.iterdir(), *self.folder.glob("var/log/pods/*/*/*.log")]:
            tail = 1000 if log.parent == self.logs else 4000
            parts.append(f"--- {log}\n{log.read_text(errors='replace')[-tail:]}")
        return "\n".join(parts)

    def _write(self, name: str, content: Any) -> None:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def _spawn(self, program: Any, *arguments: Any) -> None:
        name = Path(program).name
        with (self.logs / f"{name}.log").open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = self._processes[name] = self.namespace.spawn(
                program, *arguments, env=self._environment, cwd=self.folder, **options
            )
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _await(self, *arguments: str) -> None:
        def succeeds() -> bool:
            ended = [name for name, p in self._processes.items() if p.poll() is not None]
            assert not ended, f"{ended} ended"
            return bool(self.run("kubectl", *arguments, check=False).returncode == 0)

        wait_until(succeeds, " ".join(arguments), 180)

    def start(self) -> None:
        self._write_credentials()
        self._start_control_plane()
        self._write_node_settings()
        self._add_images()
        self._spawn(Path(__file__).with_name("kubernetes_node.sh"), self.folder, *self._cgroups())
        self._await("wait", "--for=condition=Ready", "node/host0", "--timeout=2s")
        self._await("get", "serviceaccount/default")

    def _write_credentials(self) -> None:
        self.run(
            *(
                "openssl",
                "req",
                "-x509",
                "-newkey",
                "rsa:2048",
                "-nodes",
                "-subj",
                "/CN=kubernetes",
            ),
            *("-addext", f"subjectAltName=IP:{ADDRESS}", "-keyout", "key.pem", "-out", "cert.pem"),
        )
        token = secrets.token_hex(16)
        self._write("tokens.csv", f"{token},admin,admin,system:masters\n")
        cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": "cert.pem"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._write("kubeconfig", config)
        (self.folder / "kubeconfig").chmod(0o600)

    def _start_control_plane(self) -> None:
        self._spawn("etcd", "--data-dir=etcd")
        self._spawn(
            "kube-apiserver",
            *("--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={ADDRESS}"),
            *("--tls-cert-file=cert.pem", "--tls-private-key-file=key.pem"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--allow-privileged"),
            *("--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"),
            *("--service-account-issuer=https://test", "--service-cluster-ip-range=10.92.0.0/24"),
            "--kubelet-preferred-address-types=InternalIP",
        )
        self._await("get", "--raw=/readyz")
        common = ("--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
        self._spawn("kube-controller-manager", *common, "--flex-volume-plugin-dir=plugins")
        self._spawn("kube-scheduler", *common)
        zone = "kubernetes cluster.local {\nkubeconfig kubeconfig test\n}"
        self._write("Corefile", f".:53 {{\nbind {ADDRESS}\nerrors\n{zone}\n}}\n")
        self._spawn("coredns")

    def _write_node_settings(self) -> None:
        routes = [{"dst": "0.0.0.0/0"}]
        addresses = {"type": "host-local", "subnet": "10.91.0.0/24", "routes": routes}
        bridge = {"type": "bridge", "isGateway": True, "ipam": addresses}
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
        self._write("cni/pods.conflist", network)
        self._write(
            "containerd.toml",
            f"""version = 2
            disabled_plugins = [
                "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{PAUSE}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{bin_dir = "{PREFIX}/lib/cni", conf_dir = "{self.folder}/cni"}}
            """,
        )
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "protectKernelDefaults": True,
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "evictionHard": {"memory.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,
        }
        self._write("kubelet.json", kubelet)

    def _add_images(self) -> None:
        layout = Layout(self.folder / "pause")
        layout.name(PAUSE, layout.image(busybox_layer(), Entrypoint=["/bin/sleep", "1000000"]))
        (self.folder / "images").mkdir()
        with tarfile.open(self.folder / "images/pause.tar", "w") as archive:
            archive.add(layout.folder, ".")
        (self.folder / "images/berth.tar").symlink_to(IMAGE)

    def _cgroups(self) -> list[Path]:
        groups = [parent / f"berth-{self.folder.name}" for parent in _cgroup_parents()]
        for group in groups:
            group.mkdir()
            self._cleanup.callback(wait_until, lambda g=group: _remove_cgroup(g), "pods to end")
            if (group / "tasks").exists() and (group / "cpuset.cpus").exists():
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (group / name).write_text((group.parent / name).read_text())
            if (group / "devices.deny").exists():
                (group / "devices.deny").write_text(f"{KVM_DEVICE} rw")
        return groups

    def close(self) -> None:
        self._cleanup.close()
