"""Fixtures of the end-to-end tests. harness/settings.py lists the variables that steer them."""

import contextlib
import functools
import os
from pathlib import Path

import pytest
from harness import Namespace, Server, cgroup, scaled, why_not
from harness.bucket import WEED
from harness.cluster import Cluster, Services
from harness.record import Record
from harness.settings import ON_CLUSTER, RECORD
from harness.sites import Authority
from harness.workspace import Project

LOGS_SHOWN = 8
LOG_TAIL = 6000


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed:
        for server in Server.open_servers:
            logs = [(name, text) for name, text in server.logs().items() if text]
            for index, (name, text) in enumerate(logs):
                if "serve" in name or index >= len(logs) - LOGS_SHOWN:
                    report.sections.append((f"{server.url} {name}", text[-LOG_TAIL:]))


def pytest_configure(config):
    # Before there is a child to share this process's cgroup.
    cgroup.parent()
    if RECORD:
        config.pluginmanager.register(Record(Path(RECORD)))


def pytest_collection_modifyitems(config, items):
    for item in items:
        limit = item.get_closest_marker("timeout")
        seconds = limit.args[0] if limit else float(config.getini("timeout"))
        item.add_marker(pytest.mark.timeout(scaled(seconds)), append=False)
        if ON_CLUSTER and (mark := item.get_closest_marker("direct")):
            item.add_marker(pytest.mark.skip(f"only in direct mode: {mark.args[0]}"))


@functools.cache
def services():
    if os.geteuid() or not WEED.exists():
        pytest.skip("a cluster needs root, and the SeaweedFS that tools/test gets with micromamba")
    return Services()


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish():
    if services.cache_info().currsize:
        services().close()


def new_server(*flags, **options):
    if not ON_CLUSTER:
        return Server(*flags, **options)
    if {"disk", "home"} & set(options):
        pytest.skip("only in direct mode: it chooses the place of the one home")
    return Cluster(services(), *flags, **options)


@pytest.fixture(autouse=True)
def no_sanitizer_report():
    """Blames the test in which a report appears, not the last one to use the server."""
    yield
    reports = [text for server in Server.open_servers for text in server.new_sanitizer_reports()]
    assert not reports, "\n".join(reports)


@pytest.fixture(scope="session")
def server():
    """Shared by all tests. One that kills or configures a server uses make_server."""
    with contextlib.closing(new_server()) as shared:
        yield shared.start()


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture
def make_sandbox(server):
    """Takes the fields of the API's Create, and gives the id of a sandbox on the shared server."""
    with contextlib.ExitStack() as cleanup:

        def make(**fields):
            sandbox = server.api.create(**fields)
            cleanup.callback(server.api.delete, sandbox)
            return sandbox

        yield make


@pytest.fixture
def tidy(server):
    """The shared server, which is emptied after the test."""
    yield server
    server.api.clear()


@pytest.fixture
def sandbox(make_sandbox):
    return make_sandbox()


def servers_and_namespaces(new=new_server):
    with contextlib.ExitStack() as cleanup:

        def make(*flags, isolated=False, start=True, **options):
            if "disk" in options and (reason := why_not(options["disk"][0])):
                pytest.skip(reason)
            if isolated:
                options["namespace"] = cleanup.enter_context(contextlib.closing(new_namespace()))
            made = cleanup.enter_context(contextlib.closing(new(*flags, **options)))
            return made.start() if start else made

        yield make


def new_namespace():
    try:
        return Namespace()
    except PermissionError:
        pytest.skip("making a network namespace needs root")


@pytest.fixture
def make_server():
    """Takes what Server takes. `isolated=True` puts it in a new namespace, `server.namespace`."""
    yield from servers_and_namespaces()


@pytest.fixture
def make_cluster():
    """As make_server. `size` is the number of replicas and of nodes."""
    yield from servers_and_namespaces(lambda *flags, **more: Cluster(services(), *flags, **more))


@pytest.fixture(scope="module")
def make_module_server():
    """As make_server, for a fixture that a whole file shares."""
    yield from servers_and_namespaces()


@pytest.fixture(scope="session")
def e2b_server(tmp_path_factory):
    """E2B's sandboxes have an open network, so it has no uplink. It is shared, since the SDKs' own
    threads stay in the first namespace that they were used in."""
    authority = Authority(tmp_path_factory.mktemp("authority"))
    flags = ["--resolve=api.test=127.0.0.1", "--upstream-ca", authority.certificate]
    for make in servers_and_namespaces():
        made = make(*flags, isolated=True)
        made.authority = authority
        yield made


@pytest.fixture
def project(tidy, tmp_path):
    """An empty folder, for sandboxes on the shared server."""
    return Project(tidy, tmp_path / "project")


@pytest.fixture
def repository(project):
    return project.init()
