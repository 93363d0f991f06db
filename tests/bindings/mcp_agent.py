"""A command target on the official MCP client, in whichever major version its Python has."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

MAJOR = version("mcp")[0]


@asynccontextmanager
async def connected():
    async with create_mcp_http_client(headers={"Authorization": f"Bearer {os.environ['FIREDRILL_MCP_TOKEN']}"}) as http:
        if config := os.environ.get("FIREDRILL_MCP_CONFIG"):
            (server,) = json.loads(Path(config).read_text())["mcpServers"].values()
            transport = mcp.stdio_client(mcp.StdioServerParameters(**server))
        else:
            transport = streamable_http_client(os.environ["FIREDRILL_MCP_URL"], http_client=http)
        if sys.argv[1] == "stateless":
            async with mcp.Client(transport) as client:
                yield client
        else:
            async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
                await session.initialize()
                yield session


async def main():
    async with connected() as client:

        async def call(name, arguments, **options):
            return (await client.call_tool(name, arguments, **options)).model_dump(by_alias=True)

        seen = {"major": MAJOR, "names": [tool.name for tool in (await client.list_tools()).tools][:2]}
        for _ in range(2):
            keyed = {"dev.firedrill/idempotency-key": "once"}
            refund = await call("shop_orders_refund", {"order_id": "o1", "amount": 10}, meta=keyed)
        bad = await call("shop.orders.refund", {"amount": "ten"})
        seen |= {
            "refund": refund["structuredContent"],
            "bad": [bad["isError"], bad["structuredContent"], json.loads(bad["content"][0]["text"])["error"]["code"]],
        }
        seen["list"] = (await call("shop_orders_list", {}))["structuredContent"]
        try:
            await call("shop_nothing", {})
        except Exception as error:
            seen["unknown"] = error.error.code
    print(json.dumps(seen))


asyncio.run(main())
