"""The public names. `qi docs extension-api` is the reference."""

from ._api import ExtensionApi
from ._bridge import AbortSignal
from ._context import ChatMessage, ExtensionContext, ModelRegistryView, ModelView, SessionView, ToolContext
from ._interface import ExtensionUi
from ._registries import CommandRegistry, EmitResult, ExtensionBus, FlagRegistry, RendererRegistry
from ._tools import ExecResult, Tool, ToolError, ToolExecutor, ToolOutcome, register_tool, tool_info

__all__ = [
    "AbortSignal",
    "ChatMessage",
    "CommandRegistry",
    "EmitResult",
    "ExecResult",
    "ExtensionApi",
    "ExtensionBus",
    "ExtensionContext",
    "ExtensionUi",
    "FlagRegistry",
    "ModelRegistryView",
    "ModelView",
    "RendererRegistry",
    "SessionView",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolExecutor",
    "ToolOutcome",
    "register_tool",
    "tool_info",
]
