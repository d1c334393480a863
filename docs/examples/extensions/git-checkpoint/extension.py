"""Saves the tracked files before each prompt. `/rollback` brings back the latest save."""

from typing import Any

from qi_agent.extensions import ExtensionApi, ExtensionContext


def register(api: ExtensionApi) -> None:
    async def save(event: dict[str, Any], ctx: ExtensionContext) -> None:
        # Otherwise the next command fails on a file whose time has changed and whose content has not.
        await api.exec("git", ["update-index", "-q", "--refresh"])
        # This makes a commit without touching the files or the stash list. It prints nothing if no file has changed.
        saved = await api.exec("git", ["stash", "create"])
        if saved.ok and not saved.stdout:
            saved = await api.exec("git", ["rev-parse", "HEAD"])
        if saved.ok:
            api.append_entry("checkpoint", {"commit": saved.stdout.strip()})

    async def rollback(args: str, ctx: ExtensionContext) -> None:
        checkpoints = ctx.session_manager.custom_entries("checkpoint")
        if not checkpoints:
            await ctx.ui.notify("This session has no checkpoint.", level="warning")
            return
        commit = checkpoints[-1]["data"]["commit"]
        restored = await api.exec("git", ["restore", "--source", commit, "--", ":/"])
        await ctx.ui.notify(f"Restored {commit[:8]}." if restored.ok else restored.stderr)

    api.on("agent_start", save)
    api.register_command("rollback", rollback, description="Restore the tracked files from before the last prompt")
