"""`berth mcp`, through the official SDK's client."""

import asyncio
import base64
import contextlib
import json
import re

import httpx2
import pytest
import requests
from harness import BERTH
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

TOKEN = "a-token-for-the-mcp-client"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501


@contextlib.contextmanager
def listening(server, *flags):
    child = server.spawn("mcp", "--listen", "127.0.0.1:0", *flags, env={"BERTH_MCP_TOKEN": TOKEN})
    yield child.stdout.readline().decode().strip()
    child.terminate()
    assert child.wait(60) == 0, child.stderr.read()


@contextlib.asynccontextmanager
async def over_stdio(server, *flags):
    program = StdioServerParameters(
        command=str(BERTH), args=["mcp", *flags], env=server.environment()
    )
    async with stdio_client(program) as streams:
        yield streams


@contextlib.asynccontextmanager
async def over_http(server, *flags):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with listening(server, *flags) as url:
        async with (
            httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as client,
            streamable_http_client(url, http_client=client) as streams,
        ):
            yield streams


def drive(transport, scenario):
    async def main():
        async with transport as streams, ClientSession(*streams[:2]) as session:
            await session.initialize()

            async def call(tool, fails=False, **arguments):
                result = await session.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return getattr(result.content[0], "text", result.content[0])

            await scenario(session, call)

    asyncio.run(main())


@pytest.mark.parametrize("transport", [over_stdio, over_http])
def test_create_edit_test_fork_and_diff(tidy, transport):
    async def scenario(session, call):
        assert {"create", "run", "diff"} < {
            tool.name for tool in (await session.list_tools()).tools
        }
        first = await call("create")
        await call("write", sandbox=first, path="/app/add.sh", content="echo $(($1 - $2)) # é\n")
        check = {"command": '[[ $(sh add.sh 2 3) == "$WANTED" ]]', "cwd": "/app"}
        assert "exited with code 1" in await call("run", sandbox=first, **check)

        second = await call("fork", sandbox=first)
        saved = await call("snapshot", sandbox=second)
        await call("edit", sandbox=second, path="/app/add.sh", old="-", new="+")
        assert "exited with code 0" in await call("run", sandbox=second, **check)
        patch = await call("diff", sandbox=second, path="/app")
        assert "-echo $(($1 - $2)) # é\n+echo $(($1 + $2)) # é\n" in patch
        await call("rollback", sandbox=second, snapshot=saved)
        assert " - " in await call("read", sandbox=second, path="/app/add.sh")
        assert await call("list", sandbox=second, path="/app") == "/app/add.sh\tfile\t23\n"

    drive(transport(tidy, "-e", "WANTED=5"), scenario)
    assert not tidy.api.sandboxes() and not tidy.api.snapshots()


def test_a_sandbox_with_work_that_was_never_pulled_is_suspended_and_not_deleted(project):
    async def scenario(_, call):
        for word in ("deleted", "left", ""):
            box = await call("create")
            await call("run", sandbox=box, command=f"echo {word} >{word}" if word else "cat a")
            if word == "deleted":
                assert "+deleted" in (patch := await call("diff", sandbox=box))
                assert "/workspace/a" not in patch
                assert "suspended" in await call("delete", id=box)

    project.write({"a": "1\n"})
    drive(over_http(project.server, "--workspace", str(project.folder)), scenario)
    left = project.server.api.sandboxes()
    assert [box["state"] for box in left] == ["suspended"] * 2
    for box in left:
        project.berth("pull", box["id"])
    assert set(project.tree()) == {"a", "deleted", "left"}


def test_a_command_whose_vm_ended_first_is_an_error_with_no_exit_code(tidy):
    async def scenario(_, call):
        box = await call("create")
        text = await call("run", sandbox=box, command="echo so far; sleep 300", wait=2)
        tidy.api.act(box, "kill")
        text = await call("output", True, sandbox=box, process=text.split()[1])
        assert "its VM ended first" in text and "exited with" not in text

    drive(over_stdio(tidy), scenario)


def test_bounds_images_and_what_is_out_of_reach(tidy, tmp_path):
    stranger = tidy.api.create()
    (tmp_path / "private").write_text("the host's")

    async def scenario(_, call):
        sandbox = await call("create")
        text = await call("run", sandbox=sandbox, command="seq 20000 | tee /numbers")
        assert len(text) < 20000 and text.endswith("19999\n20000\n")
        process, offset = text.split()[1], int(re.search(r"offset (\d+)", text)[1])
        numbers = "".join(f"{n}\n" for n in range(1, 20001))
        rest = await call("output", sandbox=sandbox, process=process, offset=offset)
        assert rest.partition("\n")[2].startswith(numbers[offset : offset + 9000])
        assert "offset 16384" in await call("read", sandbox=sandbox, path="/numbers")
        assert (
            await call("read", sandbox=sandbox, path="/numbers", offset=100000) == numbers[100000:]
        )

        await call("run", sandbox=sandbox, command=f"echo {PNG} | base64 -d >/dot")
        image = await call("read", sandbox=sandbox, path="/dot")
        assert (image.mime_type, base64.b64decode(image.data)) == (
            "image/png",
            base64.b64decode(PNG),
        )
        assert "neither text" in await call("read", True, sandbox=sandbox, path="/bin/ls")
        assert "more than once" in await call(
            "edit", True, sandbox=sandbox, path="/numbers", old="1", new=""
        )

        assert "still running" in await call("run", sandbox=sandbox, command="sleep 99", wait=0)
        assert (await call("port_url", sandbox=sandbox, port=8000)).startswith("http://8000-")
        await call("run", sandbox=sandbox, command="getent hosts closed.test")
        assert "closed.test" in await call("network_log", sandbox=sandbox)

        await call("read", True, sandbox=sandbox, path=str(tmp_path / "private"))
        assert "takes no `allow`" in await call("create", True, allow="*")
        assert "these tools made" in await call("run", True, sandbox=stranger, command="true")
        await call("delete", True, id=stranger)
        await call("delete", id=sandbox)

    drive(over_stdio(tidy), scenario)
    assert [each["id"] for each in tidy.api.sandboxes()] == [stranger]


def test_bad_messages_and_tokens(server):
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    lines = server.berth("mcp", input=f"{{\n\r\n[]\n{'x' * (9 << 20)}\n{ping}\r\n").stdout
    replies = [json.loads(line) for line in lines.splitlines()]
    codes = sorted(reply.get("error", {}).get("code", 0) for reply in replies)
    assert codes == [-32700, -32600, -32600, 0]

    assert "BERTH_MCP_TOKEN" in server.berth("mcp", "--listen", "127.0.0.1:0", check=False).stderr
    with listening(server) as url, requests.Session() as client:
        client.trust_env = False
        for token, status in ("", 401), (TOKEN[:-1] + "x", 401), (TOKEN, 200):
            headers = {"Authorization": f"Bearer {token}".strip()}
            assert client.post(url, ping, headers=headers).status_code == status
