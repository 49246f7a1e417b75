"""Drives the emulator with Anthropic's Python SDK. Usage: python_sdk.py URL MODE."""

import sys
from datetime import UTC, datetime
from typing import Literal

import anthropic
from anthropic import beta_tool
from anthropic.types.beta import BetaMessage, BetaMessageParam, BetaToolUnionParam

MODEL = "claude-opus-5-5"
QUESTION: list[BetaMessageParam] = [{"role": "user", "content": "Double some numbers."}]
CODE_EXECUTION: BetaToolUnionParam = {
    "type": "code_execution_20260120",
    "name": "code_execution",
}


@beta_tool(allowed_callers=["code_execution_20260120"])
def double(n: int) -> str:
    """Doubles a number."""
    return str(2 * n)


def run(client: anthropic.Anthropic, *, stream: bool, threaded: bool) -> BetaMessage:
    thread: Literal[False] | anthropic.Omit = anthropic.omit if threaded else False
    runner = client.beta.messages.tool_runner(
        model=MODEL,
        max_tokens=1024,
        messages=QUESTION,
        tools=[CODE_EXECUTION, double],
        thread=thread,
        stream=stream,
    )
    return runner.until_done()


def omit_container(client: anthropic.Anthropic) -> BetaMessage:
    tools = [CODE_EXECUTION, double.to_dict()]
    paused = client.beta.messages.create(
        model=MODEL, max_tokens=1024, messages=QUESTION, tools=tools
    )
    assert paused.container is not None and paused.container.expires_at > datetime.now(UTC)
    calls = [block.id for block in paused.content if block.type == "tool_use"]
    messages: list[BetaMessageParam] = [
        *QUESTION,
        {"role": "assistant", "content": paused.content},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": call, "content": "2"} for call in calls
            ],
        },
    ]
    return client.beta.messages.create(model=MODEL, max_tokens=1024, messages=messages, tools=tools)


def main(url: str, mode: str) -> None:
    client = anthropic.Anthropic(base_url=url, api_key="key")
    try:
        if mode == "omit-container":
            message = omit_container(client)
        else:
            message = run(client, stream="stream" in mode, threaded="thread" in mode)
    except anthropic.BadRequestError as error:
        print(error.status_code, error.message)
    else:
        print(
            "".join(block.text for block in message.content if block.type == "text"),
            end="",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
