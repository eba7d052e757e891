"""schemathesis, on the server's own OpenAPI document."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import scaled

pytestmark = pytest.mark.skipif(
    not os.environ.get("BERTH_TEST_SCHEMATHESIS"),
    reason="a host went down during this test, cause unknown; on a spare machine, set "
    "BERTH_TEST_SCHEMATHESIS=1",
)

SETTINGS = """
headers = { Authorization = "Bearer ${BERTH_TOKEN}" }
seed = 1
request-timeout = 120
suppress-health-check = ["all"]

[generation]
database = "none"

[checks]
# The server has room for few sandboxes, and says so with a 503.
not_a_server_error.expected-statuses = ["2xx", "4xx", "503"]
# No schema can say which templates, users and paths exist.
positive_data_acceptance.enabled = false
"""
# The first would end the server, and the others stream for as long as the sandbox lives.
LEFT_OUT = ":shutdown$|metrics-stream$|lifecycle-events$|/network-log$"
# These would take the sandbox away from the routes that need it running.
LIFECYCLE = r"\}(:\w+)?$"


def check(server, folder, settings, *flags):
    (folder / "schemathesis.toml").write_text(SETTINGS + settings)
    with server.namespace.entered():
        run = subprocess.run(
            [Path(sys.executable).with_name("st"), "run", f"{server.url}/openapi.json", *flags],
            cwd=folder,
            env={"BERTH_TOKEN": server.token, "NO_COLOR": "1", "COLUMNS": "200"},
            capture_output=True,
            text=True,
            timeout=scaled(800),
        )
    assert run.returncode == 0, run.stdout[-20_000:] + run.stderr
    assert server.ready() and "restart" not in server.log()
    print(run.stdout[-2000:])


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
    check(small_server, tmp_path, "", f"--exclude-path-regex={LEFT_OUT}", *flags)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_routes_of_a_running_sandbox_keep_to_the_document(small_server, tmp_path):
    settings = f'[parameters]\nsandbox_id = "{small_server.api.create()}"\n'

    check(
        small_server,
        tmp_path,
        settings,
        "--include-path-regex=sandbox_id",
        f"--exclude-path-regex={LEFT_OUT}|{LIFECYCLE}",
        "--phases=coverage,fuzzing",
        "--max-examples=40",
    )
