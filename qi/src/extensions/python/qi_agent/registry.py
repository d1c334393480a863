"""Where extensions for the Python qi may import the tool types from. `qi_agent.extensions` has the same ones."""

from ._tools import Tool, ToolError, ToolExecutor, ToolOutcome

__all__ = ["Tool", "ToolError", "ToolExecutor", "ToolOutcome"]
