"""Uses every tool on a lake of two tasks. The arguments are a server's address, and the binary."""

import asyncio
import json
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def use(client):
    async def call(tool, /, fails=False, **arguments):
        result = await client.call_tool(tool, arguments)
        text = result.content[0].text
        assert result.is_error == fails, text
        assert len(text.encode()) < 20_000, (tool, len(text))
        return json.loads(text)

    async def rows(tool, /, **arguments):
        return (await call(tool, **arguments))["untrusted_rows"]

    tools = (await client.list_tools()).tools
    assert [tool.name for tool in tools] == ["schema", "sql", "job", "task", "span", "verdict", "explain"]
    assert all(tool.annotations.read_only_hint for tool in tools)

    assert "tasks" in [row["table"] for row in await rows("schema")]
    assert "cost_usd" in [row[0] for row in await rows("schema", table="tasks")]
    total = await call("sql", sql="SELECT sum(cost_usd) AS usd FROM tasks")
    assert (total["untrusted_rows"], total["cut"]) == ([{"usd": 4.0}], None)
    assert total["link"].startswith("https://lake.example/"), total
    assert "of 9000 rows" in (await call("sql", sql="SELECT * FROM range(9000)"))["cut"]
    assert "only reads" in json.dumps(await call("sql", fails=True, sql="CREATE TABLE t (n INT)"))

    assert "success_rate" in [row["name"] for row in await rows("job")]
    rates = await rows("job", name="success_rate", by="release", since="2020-01-01")
    assert {row["release"] for row in rates} == {"a", "b"}, rates

    head, _root, step = await rows("task", trace_id="t1")
    assert (head["task"]["cost_usd"], step["cost_usd"]) == (2, 2)
    span = await call("span", trace_id="t1", span_id=step["span_id"])
    assert span["untrusted_rows"][0]["output"] == "Done." and "were cut" in span["cut"]
    await call("task", fails=True, trace_id="none")

    assert {"verdict": "wait"} in await rows("verdict", baseline="a", candidate="b", since="2020-01-01")
    assert await rows("explain", metric="spend", baseline="a", candidate="b", since="2020-01-01")


async def main():
    flags = ["--lake", "lake", "--config", "tracelake.toml"]
    async with Client(StdioServerParameters(command=sys.argv[2], args=["mcp", *flags])) as client:
        await use(client)
    async with (
        httpx2.AsyncClient(headers={"Authorization": "Bearer secret"}, trust_env=False, timeout=120) as http,
        Client(streamable_http_client(f"http://{sys.argv[1]}/mcp", http_client=http)) as client,
    ):
        await use(client)


asyncio.run(main())
