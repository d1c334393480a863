"""Compacts without a model: the summary is what the user asked, and the tools that were called."""

from typing import Any

from qi_agent.extensions import ExtensionApi, ExtensionContext

MOST_LINES = 100


def summarize(event: dict[str, Any], ctx: ExtensionContext) -> dict[str, str]:
    lines = (event["previous_summary"] or "").splitlines()
    for message in event["messages"]:
        if message["role"] == "user":
            lines.append(f"The user asked: {message['content'][:500]}")
        lines += [f"You called {call['name']}: {str(call['args'])[:200]}" for call in message["tool_calls"]]
    return {"summary": "\n".join(lines[-MOST_LINES:])}


def register(api: ExtensionApi) -> None:
    api.on("session_before_compact", summarize)
