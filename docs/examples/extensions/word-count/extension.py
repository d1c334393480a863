"""Gives the model a tool that counts the words in a file."""

from typing import Any

from qi_agent.extensions import ExtensionApi, Tool, ToolContext, ToolError, ToolOutcome


async def word_count(args: dict[str, Any], ctx: ToolContext) -> ToolOutcome:
    path = ctx.guard(args["path"])
    if not path.is_file():
        raise ToolError(f"{args['path']} is not a file")
    words = len(path.read_bytes().split())
    return ToolOutcome(result=f"{words} words", details={"words": words})


def register(api: ExtensionApi) -> None:
    api.register_tool(
        Tool(
            name="word_count",
            description="Count the words in a file.",
            parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
            execute=word_count,
            execution_mode="parallel",
        )
    )
