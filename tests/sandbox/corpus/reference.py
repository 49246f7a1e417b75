"""Runs the script on stdin in plain CPython, with the test's tools as ordinary async functions."""

import ast
import asyncio
import inspect
import json
import sys
import types
from typing import Any


class ToolError(Exception):
    pass


async def add(arguments: Any = None, **keywords: Any) -> str:
    await asyncio.sleep(0)
    return str(sum((arguments or keywords).values()))


async def echo(arguments: Any = None, **keywords: Any) -> str:
    await asyncio.sleep(0)
    return str((arguments or keywords)["text"])


async def orders(arguments: Any = None, **keywords: Any) -> str:
    await asyncio.sleep(0)
    ids = range((arguments or keywords)["count"])
    rows = [
        {"id": i, "region": ["north", "south", "east"][i % 3], "cents": i * 137 % 1000} for i in ids
    ]
    return json.dumps(rows)


async def fail(arguments: Any = None) -> str:
    await asyncio.sleep(0)
    raise ToolError("out of stock")


driver = sys.modules["__main__"]
script = sys.modules["__main__"] = types.ModuleType("__main__")
vars(script).update(add=add, echo=echo, orders=orders, fail=fail, ToolError=ToolError)
started = eval(
    compile(sys.stdin.read(), "script", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(script)
)
if inspect.iscoroutine(started):
    asyncio.run(started)
