"""Asks before a risky shell command. With nobody to ask it refuses, unless `--ext allow-risky` is given.

A pattern catches accidents. It does not hold back a model that is trying to get round it.
"""

import re
from typing import Any

from qi_agent.extensions import ExtensionApi, ExtensionContext

RISKY = re.compile(r"\brm\s+-\w*[rR]|\bsudo\b|\bgit\s+(push\b.*--force|reset\s+--hard)")


def register(api: ExtensionApi) -> None:
    api.register_flag("allow-risky", description="Run risky commands without asking")

    async def guard(event: dict[str, Any], ctx: ExtensionContext) -> dict[str, Any] | None:
        if event["tool_name"] != "bash" or not RISKY.search(event["input"]["command"]):
            return None
        if api.get_flag("allow-risky") or await ctx.ui.confirm(event["input"]["command"], title="Run this?"):
            return None
        return {"block": True, "reason": "the user has not allowed this command"}

    api.on("tool_call", guard)
