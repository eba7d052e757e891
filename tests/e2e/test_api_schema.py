"""schemathesis, on the server's own OpenAPI document."""

import json
import subprocess
import sys

import pytest
from harness import scaled

SETTINGS = """
headers = { Authorization = "Bearer ${BERTH_TOKEN}" }
hooks = "hooks.py"
seed = 1
request-timeout = 120
# Some streams last for as long as their sandbox.
max-stream-events = 1
suppress-health-check = ["all"]

[generation]
database = "none"

[checks]
# The server has room for few sandboxes, and says so with a 503.
not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]
# No schema can say which templates, users and paths exist.
positive_data_acceptance.enabled = false
"""
# Some bodies are ignored unless they are JSON objects, as SPACE's clients expect. The document can
# say that only in words, and schemathesis takes it that bytes which are not JSON must be refused.
HOOKS = """
import schemathesis
from schemathesis.core.failures import AcceptedNegativeData

@schemathesis.hook
def filter_failure(context, failure, case, response):
    ignores = case.path.endswith((":wake", ":checkpoint", ":enable_snapshots"))
    is_raw = isinstance(case.body, bytes)
    return not (ignores and is_raw and isinstance(failure, AcceptedNegativeData))
"""
SHUTDOWN = "/v1/server:shutdown"
# These would take the sandbox away from the routes that need it running.
LIFECYCLE = r"/sbx_[0-9a-f-]+(:\w+)?$"


def check(server, folder, document, *flags):
    (folder / "schemathesis.toml").write_text(SETTINGS)
    (folder / "hooks.py").write_text(HOOKS)
    (folder / "openapi.json").write_text(json.dumps(document))
    command = [sys.executable, "-m", "schemathesis.cli", "run", "openapi.json", "--url", server.url]
    env = {"BERTH_TOKEN": server.token, "NO_COLOR": "1", "COLUMNS": "200"}
    with server.namespace.entered():
        run = subprocess.run(
            [*command, *flags],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=scaled(800),
        )
    assert run.returncode == 0, run.stdout[-20_000:] + run.stderr
    assert server.ready() and "restart" not in server.log()
    print(run.stdout[-2000:])


def document_of(server):
    return server.api.get("/openapi.json")


def with_sandbox(document, sandbox):
    """Only the paths that name a sandbox, with this one's id written into each."""
    named = {"$ref": "#/components/parameters/sandbox_id"}
    paths = {path: item for path, item in document["paths"].items() if "{sandbox_id}" in path}
    for operation in (operation for item in paths.values() for operation in item.values()):
        operation["parameters"].remove(named)
    paths = {path.replace("{sandbox_id}", sandbox): item for path, item in paths.items()}
    return {**document, "paths": paths}


@pytest.fixture
def small_server(make_server):
    return make_server(isolated=True, config={"max-sandboxes": 2, "max-memory": 1024})


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(["--phases=examples,fuzzing", "--max-examples=8"], id="quick"),
        pytest.param(["--max-examples=25"], id="every phase", marks=pytest.mark.slow),
    ],
)
def test_every_route_keeps_to_the_document(small_server, tmp_path, flags):
    check(small_server, tmp_path, document_of(small_server), f"--exclude-path={SHUTDOWN}", *flags)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_routes_of_a_running_sandbox_keep_to_the_document(small_server, tmp_path):
    document = with_sandbox(document_of(small_server), small_server.api.create())
    flags = [f"--exclude-path-regex={LIFECYCLE}", "--phases=coverage,fuzzing", "--max-examples=40"]
    check(small_server, tmp_path, document, *flags)


@pytest.mark.slow
def test_a_shutdown_keeps_to_the_document(small_server):
    """Each valid request ends the server, so it is started again between them."""
    import hypothesis
    import schemathesis
    from schemathesis.specs.openapi import checks

    server, statuses = small_server, set()
    operation = schemathesis.openapi.from_dict(document_of(server))[SHUTDOWN]["POST"]
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @hypothesis.given(hypothesis.strategies.one_of(modes))
    @hypothesis.settings(
        max_examples=40,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    def try_case(case):
        with server.namespace.entered():
            response = case.call_and_validate(
                base_url=server.url,
                headers={"Authorization": f"Bearer {server.token}"},
                # That one would send more requests, to a server that has ended.
                excluded_checks=[checks.ignored_auth],
            )
        statuses.add(response.status_code)
        if response.status_code == 200:
            assert server.process.wait(scaled(60)) == 0
            server.start()

    try_case()
    assert 200 in statuses and len(statuses) > 1
