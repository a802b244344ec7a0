"""Usage: mcp_client.py work COMMAND... for standard input and output, or mcp_client.py plot for HTTP."""

import asyncio
import base64
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client


async def call(client, tool, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    text = "\n".join(part.text for part in result.content if part.type == "text")
    print(tool, text[:500])
    assert bool(result.is_error) == fails, text
    return text, [base64.b64decode(part.data) for part in result.content if part.type == "image"]


async def work(client):
    tools = [tool.name for tool in (await client.list_tools()).tools]
    assert sorted(tools) == ["read_file", "run_code", "run_command", "show_changes", "write_file"]
    assert "no file" in (await call(client, "show_changes"))[0]
    await call(client, "write_file", path="new/file.txt", content="é\n")
    assert (await call(client, "run_command", command="cat - file.txt", cwd="new", stdin="in "))[0] == "in é\n"
    assert "exit status 3" in (await call(client, "run_command", True, command="echo changed > a.txt; rm b.txt; cat .env; exit 3"))[0]
    assert (await call(client, "read_file", path=os.getcwd() + "/a.txt"))[0] == "changed\n"
    assert "src/" in (await call(client, "read_file", path="."))[0]
    await call(client, "read_file", True, path="nothing")
    await call(client, "run_code", language="bash", code="x=42")
    assert (await call(client, "run_code", language="bash", code="echo $x"))[0] == "42\n"
    assert "time was up" in (await call(client, "run_command", True, command="sleep 170", timeout_seconds=1))[0]
    changes = (await call(client, "show_changes"))[0]
    assert changes.startswith("modified\ta.txt\ndeleted\tb.txt\nadded\tnew/file.txt\n\n") and "+changed" in changes
    await call(client, "run_command", command="mkdir 0; cd 0; seq 600 | xargs touch")
    changes = (await call(client, "show_changes"))[0]
    assert "+changed" in changes and "only 500 of the 603" in changes
    await call(client, "run_command", command="rm -r 0")

    assert "approval" in (await call(client, "run_command", True, command="id"))[0]
    assert "for the person outside" in (await call(client, "run_command", True, command="paddock approve x"))[0]
    await call(client, "run_command", command="paddock apply $PADDOCK_SANDBOX || true")


async def plot(client):
    await call(client, "run_code", code="import matplotlib.pyplot as plt\nx = [1, 2]")
    _, (shown,) = await call(client, "run_code", code="plt.plot(x)\nplt.savefig('chart.png')\nplt.show()")
    _, (read,) = await call(client, "read_file", path="chart.png")
    assert shown[:4] == read[:4] == b"\x89PNG"
    assert "NameError" in (await call(client, "run_code", True, code="x", restart=True))[0]
    await call(client, "write_file", path="~/own", content="")
    await call(client, "run_command", command="test -e ~/own")
    text, _ = await call(client, "run_command", command="seq 1000000")
    assert len(text) < 70_000 and "left out" in text and text.endswith("1000000\n")
    assert "withheld" in (await call(client, "read_file", True, path="leak.txt", offset=12))[0]
    assert "withheld" in (await call(client, "run_command", True, command="cat leak.txt"))[0]


async def main(scenario, *command):
    if command:
        transport = stdio_client(StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ), cwd=os.getcwd()))
    else:
        web = create_mcp_http_client(headers={"Authorization": "Bearer " + os.environ["PADDOCK_MCP_TOKEN"]})
        transport = streamable_http_client(os.environ["PADDOCK_MCP_URL"], http_client=web)
    async with Client(transport) as client:
        await {"work": work, "plot": plot}[scenario](client)


asyncio.run(main(*sys.argv[1:]))
