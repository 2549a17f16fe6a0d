"""Calls every tool with the official MCP client, which holds each answer against its schema.

Usage: mcp_client.py MODE SEKISHO
"""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client

MODE, SEKISHO = sys.argv[1:]
CALLS: dict[str, dict[str, Any]] = {
    "workflows": {},
    "check": {"workflow": "news"},
    "start": {"workflow": "news"},
    "show": {"run": "last", "wait_seconds": 50},
    "runs": {},
    "why": {"run": "last"},
    "trace": {"run": "last"},
    "inbox": {},
    "logs": {"run": "last", "job": "draft"},
    "files": {"run": "last"},
    "read": {"run": "last", "job": "draft"},
    "cancel": {"run": "last"},
}


async def main() -> None:
    server = StdioServerParameters(command=SEKISHO, args=["mcp", "flow"], env=dict(os.environ))
    answers = {}
    async with Client(stdio_client(server), mode=MODE) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.output_schema} == CALLS.keys()
        for name, arguments in CALLS.items():
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            answers[name] = result.structured_content
        print(json.dumps({**answers, "protocol": client.protocol_version}))


asyncio.run(main())
