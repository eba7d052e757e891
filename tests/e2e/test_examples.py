"""The examples, run as a user would, against a signed apt repository in place of Debian's."""

import base64
import contextlib
import email.utils
import functools
import hashlib
import http.server
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import ACCEL, BERTH, REPOSITORY, VMM, Namespace
from harness.internet import PUBLIC, join, with_own_files
from harness.sites import Authority, Site
from harness.workspace import GIT_ENV

EXAMPLE = REPOSITORY / "examples" / "run-tests"
HOST_PACKAGES = Path("/usr/lib/python3/dist-packages")
CONTROL = """Package: python3-semver
Version: 2.0-1
Architecture: all
Maintainer: berth's tests
Depends: python3
Description: the host's python3-semver, packed again
"""


def tool(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def build_package(tree, package):
    (tree / "DEBIAN").mkdir(parents=True)
    (tree / "DEBIAN").chmod(0o755)
    (tree / "DEBIAN" / "control").write_text(CONTROL)
    library = tree / HOST_PACKAGES.relative_to("/")
    library.mkdir(parents=True)
    if (HOST_PACKAGES / "semver").is_dir():
        shutil.copytree(HOST_PACKAGES / "semver", library / "semver")
    else:
        shutil.copy(HOST_PACKAGES / "semver.py", library)
    tool("dpkg-deb", "--root-owner-group", "--build", tree, package)


def sign(release):
    """Writes InRelease beside it with a new key, and returns that key's public half."""
    with tempfile.TemporaryDirectory() as keys:
        gpg = ("gpg", "--homedir", keys, "--batch", "--passphrase", "")
        try:
            tool(*gpg, "--quick-generate-key", "Test repository", "ed25519", "sign")
            tool(*gpg, "--output", release.with_name("InRelease"), "--clearsign", release)
            return tool(*gpg, "--armor", "--export")
        finally:
            tool("gpgconf", "--homedir", keys, "--kill", "gpg-agent")


def size_and_hash(path):
    return path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest()


def build_repository(folder, site="http://deb.debian.org"):
    """Returns the deb822 sources that trust it."""
    suite = folder / "debian" / "dists" / "trixie"
    index = suite / "main" / "binary-amd64" / "Packages"
    index.parent.mkdir(parents=True)
    build_package(folder / "tree", folder / "debian" / "semver.deb")
    size, digest = size_and_hash(folder / "debian" / "semver.deb")
    index.write_text(f"{CONTROL}Filename: semver.deb\nSize: {size}\nSHA256: {digest}\n")
    size, digest = size_and_hash(index)
    (suite / "Release").write_text(
        "Codename: trixie\nComponents: main\nArchitectures: amd64\n"
        f"Date: {email.utils.formatdate(usegmt=True)}\n"
        f"SHA256:\n {digest} {size} {index.relative_to(suite)}\n"
    )
    key = "".join(f" {line or '.'}\n" for line in sign(suite / "Release").splitlines())
    return f"Types: deb\nURIs: {site}/debian\nSuites: trixie\nComponents: main\nSigned-By:\n{key}"


@pytest.fixture(scope="module")
def stage(make_module_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    sources = folder / "test.sources"
    sources.write_text(build_repository(folder))
    requests = []

    class Mirror(http.server.SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def log_message(self, *_):
            requests.append(self.path)

    server = make_module_server("--resolve", "deb.debian.org=127.0.0.1", isolated=True)
    handler = functools.partial(Mirror, directory=folder)
    server.namespace.serve(http.server.ThreadingHTTPServer, ("127.0.0.1", 80), handler)

    def run(*options):
        requests.clear()
        env = {**server.environment(), "BERTH": str(BERTH)}
        argv = (EXAMPLE / "run", *options)
        result = server.namespace.run(*argv, env=env, check=False, timeout=400, input="")
        assert server.api.sandboxes() == []
        return result

    return SimpleNamespace(run=run, sources=sources, requests=requests)


def test_the_project_passes_with_a_package_from_the_allowed_repository(stage):
    result = stage.run("--sources", stage.sources)
    assert result.returncode == 0, result
    assert "Setting up python3-semver" in result.stdout
    assert "Ran 5 tests" in result.stderr
    assert "/debian/semver.deb" in stage.requests


@pytest.mark.direct("the CLI starts the one server")
def test_the_main_job_needs_no_setting(make_server, tmp_path):
    """The repository wants a password, and has a public address and a certificate that the host
    trusts. Only a host without KVM is told which VMM to use."""
    password, seen = "correct-horse-battery", []
    server = make_server(isolated=True, start=False)
    if (VMM, ACCEL) == ("firecracker", "kvm"):
        (server.home / "berth.conf").unlink()
        server.api.url = "http://127.0.0.1:7420"
    authority = Authority(tmp_path)
    (tmp_path / "sources").write_text(build_repository(tmp_path, "https://packages.example.com"))

    class Private(http.server.SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            given = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
            seen.append((self.path, given))
            return super().do_GET() if given == f"me:{password}" else self.send_error(401)

    script = """echo "machine packages.example.com login me password $REPOSITORY_TOKEN" |
            tee /etc/apt/auth.conf.d/private.conf
        apt-get update -o Acquire::Retries=0 --error-on=any
        apt-get install --yes --no-install-recommends python3-semver
        python3 -m unittest
        sed -i s/bump_patch/bump_major/ next_release.py
        exec python3 -B -m unittest"""
    host_files = {
        "/etc/hosts": f"{PUBLIC} packages.example.com\n",
        "/etc/ssl/certs/ca-certificates.crt": authority.certificate.read_text(),
    }
    with contextlib.closing(Namespace()) as internet:
        join(server.namespace, internet)
        site = functools.partial(Site, certificate=authority.issue("packages.example.com"))
        internet.serve(site, (PUBLIC, 443), functools.partial(Private, directory=tmp_path))
        secret = ("secret", "set", "REPOSITORY_TOKEN", "--host", "packages.example.com")
        with_own_files(host_files, lambda: server.berth(*secret, input=password, local=True))
        done = server.berth(
            *("run", "--workspace", EXAMPLE / "project", "--workdir", "/workspace"),
            *("--allow", "packages.example.com", "--secret", "REPOSITORY_TOKEN"),
            *("--copy", f"{tmp_path}/sources:/etc/apt/sources.list.d/debian.sources"),
            *("--", "sh", "-ec", script),
            local=True,
            check=False,
            timeout=400,
        )
    assert done.returncode == 1, done
    assert "Setting up python3-semver" in done.stdout and password not in done.stdout
    assert re.search(r"Ran 5 tests.*\nOK\n.*FAIL: test_a_fix_raises_the", done.stderr, re.S), done
    assert ("/debian/semver.deb", f"me:{password}") in seen
    assert server.api.get("/v1/server")["vmm"] == VMM


def test_without_allow_the_install_is_refused_by_name(stage):
    result = stage.run("--closed", "--sources", stage.sources)
    assert result.returncode == 100, result
    assert "403  Forbidden (berth net log says why)" in result.stdout + result.stderr
    assert result.stderr.count("the network refused deb.debian.org (no rule allows it)") == 1
    assert stage.requests == []


@pytest.mark.slow
def test_a_failing_test_gives_its_exit_code(stage, tmp_path):
    project = shutil.copytree(EXAMPLE / "project", tmp_path / "project")
    source = project / "next_release.py"
    source.write_text(source.read_text().replace("bump_patch", "bump_major"))
    result = stage.run("--sources", stage.sources, "--project", project)
    assert result.returncode == 1, result
    assert "FAIL: test_a_fix_raises_the_patch" in result.stderr


@pytest.mark.slow
def test_debians_own_keys_do_not_trust_the_stand_in(stage):
    result = stage.run()
    assert result.returncode == 100, result
    assert "is not signed" in result.stderr
    assert "/debian/semver.deb" not in stage.requests


def failing_project(project):
    shutil.copytree(REPOSITORY / "examples/three-fixes/project", project.folder, dirs_exist_ok=True)
    assert project.sh("python3 -B -m unittest 2>/dev/null || echo fails") == "fails\n"


def verdicts_of(example, project):
    env = {**project.server.environment(), **GIT_ENV, "BERTH": str(BERTH)}
    script = REPOSITORY / "examples" / example / "run"
    result = subprocess.run([script, project.folder], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result
    project.sh("python3 -B -m unittest")
    assert project.server.api.sandboxes() == []
    return [line for line in result.stdout.splitlines() if line.startswith("fix ")]


def test_the_one_fix_of_three_that_passes_is_pulled(project):
    failing_project(project)
    assert verdicts_of("three-fixes", project) == ["fix 1: fails", "fix 2: passes", "fix 3: fails"]


def test_a_day_with_an_agent_ends_in_a_merge_of_its_commits(project):
    failing_project(project)
    project.init()
    assert verdicts_of("agent-day", project) == ["fix 1: fails", "fix 2: passes", "fix 3: fails"]
    assert project.sh("git log --format=%s; git status --short").splitlines() == [
        "Fix the median, attempt 2",
        "Describe the project",
        "first",
    ]
    assert "yours" in project.read("README.md") and "agent's" in project.read("README.md")
