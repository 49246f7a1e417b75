"""Lists and calls a server's tools with the official client, and prints what it saw as JSON.

Usage: official_client.py MODE CALLS (URL | COMMAND...), where CALLS is JSON: [[name, arguments], ...].
"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(mode: str, calls: str, target: str, *args: str) -> None:
    # The test's own package variables would make a nested cargo rebuild its dependencies.
    own = ("CARGO_PKG_", "CARGO_MANIFEST_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    program = StdioServerParameters(command=target, args=list(args), env=env)
    async with Client(target if target.startswith("http://") else program, mode=mode) as client:
        tools = (await client.list_tools()).tools
        # The client checks each structured result against its tool's output schema.
        results = [await client.call_tool(name, arguments) for name, arguments in json.loads(calls)]
        seen = {
            "version": client.protocol_version,
            "tools": [tool.model_dump(mode="json", by_alias=True) for tool in tools],
            "results": [result.model_dump(mode="json", by_alias=True) for result in results],
        }
    print(json.dumps(seen))


asyncio.run(main(*sys.argv[1:]))
