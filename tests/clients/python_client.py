"""Lists and calls tools with the official Python client, in the stateful and the stateless protocol."""

import asyncio
import json
import os
import subprocess
import sys

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


def list_default_tool_names() -> list[str]:
    """Returns the names of the default toolsets' tools from the binary's registry."""
    catalog = json.loads(subprocess.check_output([sys.argv[1], "tools"]))["data"]
    toolsets = os.environ["DEFAULT_TOOLSETS"].split(",")
    return [tool["name"] for tool in catalog if tool["toolset"] in toolsets]


async def check_client(mode: str, revision: str) -> None:
    server = StdioServerParameters(command=sys.argv[1], env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        assert client.protocol_version == revision, client.protocol_version
        assert [tool.name for tool in (await client.list_tools()).tools] == list_default_tool_names()

        schedule = await client.call_tool("get_schedule", {"project_id": "atlas"})
        block = schedule.content[0]
        assert isinstance(block, TextContent) and not schedule.is_error, schedule
        assert json.loads(block.text)["critical_path"] == [3, 4, 5]
        assert (await client.call_tool("get_issue", {"id": 999})).is_error

        assert len((await client.list_prompts()).prompts) == 6
        assert (await client.get_prompt("triage", {"project": "atlas"})).messages
        assert (await client.list_resource_templates()).resource_templates
        assert (await client.read_resource("redmine://issues/3")).contents
    print(f"Python client, {mode}: {revision} ok")


async def main() -> None:
    await check_client("auto", "2026-07-28")
    await check_client("2026-07-28", "2026-07-28")
    await check_client("legacy", "2025-11-25")


asyncio.run(main())
