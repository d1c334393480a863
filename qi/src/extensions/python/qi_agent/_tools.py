"""Tools and their results."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from ._bridge import Function, call, camel_case, keep, option, warn


class Record:
    """Compares and prints by its fields. A dataclass would do, at a millisecond of start-up for each."""

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"


class ToolError(Exception):
    """Raised by a tool to give the model an error that it can act on."""


class ToolOutcome(Record):
    """`result` is for the model, and `details` for screens and scripts."""

    def __init__(
        self,
        status: str = "ok",
        result: str = "",
        duration_ms: int = 0,
        exit_code: int | None = None,
        error: str | None = None,
        details: Any = None,
    ) -> None:
        self.status, self.result, self.duration_ms = status, result, duration_ms
        self.exit_code, self.error, self.details = exit_code, error, details

    @property
    def ok(self) -> bool:
        return self.status == "ok"


class ExecResult(Record):
    """`code` is None for a command that was killed."""

    def __init__(
        self,
        command: str,
        args: list[str],
        code: int | None,
        stdout: str = "",
        stderr: str = "",
        killed: bool = False,
        duration_ms: int = 0,
    ) -> None:
        self.command, self.args, self.code, self.stdout, self.stderr = command, args, code, stdout, stderr
        self.killed, self.duration_ms = killed, duration_ms

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.killed


ToolExecutor = Callable[..., Awaitable[str | ToolOutcome] | str | ToolOutcome]


class Tool(Record):
    def __init__(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        execute: ToolExecutor,
        keywords: list[str] | None = None,
        prompt_snippet: str | None = None,
        prompt_guidelines: list[str] | None = None,
        source_info: dict[str, str] | None = None,
        label: str | None = None,
        prepare_arguments: Function | None = None,
        render_call: Function | None = None,
        render_result: Function | None = None,
        render_shell: str | None = None,
        constrained_sampling: Any = None,
        execution_mode: str | None = None,
        effect: str | None = None,
    ) -> None:
        self.name, self.description, self.parameters, self.execute = name, description, parameters, execute
        self.keywords, self.prompt_snippet, self.prompt_guidelines = (
            keywords or [],
            prompt_snippet,
            prompt_guidelines or [],
        )
        self.source_info, self.label, self.prepare_arguments = source_info, label, prepare_arguments
        self.render_call, self.render_result, self.render_shell = render_call, render_result, render_shell
        self.constrained_sampling, self.execution_mode = constrained_sampling, execution_mode
        self.effect = effect

    @property
    def prompt_line(self) -> str:
        return self.prompt_snippet or self.description

    @property
    def display_label(self) -> str:
        return self.label or self.name

    def to_llm_schema(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


#: The tools that extensions have registered, by name.
CATALOG: dict[str, Tool] = {}


def _from_dict(fields: Mapping[str, Any]) -> Tool:
    code = Tool.__init__.__code__
    given = {name: option(fields, name) for name in code.co_varnames[1 : code.co_argcount]}
    given.update(description=given["description"] or "", parameters=given["parameters"] or {})
    return Tool(**given)


def register_tool(
    catalog: dict[str, Tool],
    tool: Tool | Mapping[str, Any],
    *,
    source: str = "",
    path: str = "",
    scope: str = "temporary",
    origin: str = "top-level",
) -> None:
    """What `api.register_tool` does, given `api.catalog`."""
    tool = _from_dict(tool) if isinstance(tool, Mapping) else tool
    if not callable(tool.execute):
        raise TypeError(f"the tool {tool.name} needs an `execute` function")
    tool.source_info = tool.source_info or {"source": source, "path": path, "scope": scope, "origin": origin}
    snippet = [f"{tool.name}: {tool.prompt_snippet}"] if tool.prompt_snippet else []
    call(
        "register",
        kind="tool",
        token=keep(tool),
        source=source,
        name=tool.name,
        label=str(tool.display_label),
        description=tool.description,
        parameters=tool.parameters,
        guidelines=snippet + list(tool.prompt_guidelines),
        parallel=tool.execution_mode == "parallel",
        effect=tool.effect,
        has_helper=tool.prepare_arguments is not None,
    )
    catalog[tool.name] = tool
    for kind, renderer in [("call", tool.render_call), ("result", tool.render_result)]:
        if renderer:
            call("register", kind="renderer", name=f"{kind}:{tool.name}")
    if tool.constrained_sampling:
        warn(f"tool {tool.name}: constrained_sampling is accepted but has no effect")


def tool_info(tool: Tool) -> dict[str, Any]:
    """A tool's metadata, as `api.get_all_tools` gives it."""
    built_in = {"source": "builtin", "path": f"<builtin:{tool.name}>", "scope": "temporary", "origin": "top-level"}
    info = {
        "name": tool.name,
        "label": tool.display_label,
        "description": tool.description,
        "parameters": tool.parameters,
        "prompt_snippet": tool.prompt_line,
        "prompt_guidelines": list(tool.prompt_guidelines),
        "source_info": tool.source_info or built_in,
    }
    return info | {camel_case(key): value for key, value in info.items()}


def as_outcome(returned: Any) -> ToolOutcome:
    """Reads any of the shapes in which a tool may answer."""
    if isinstance(returned, ToolOutcome):
        fields: dict[str, Any] = vars(returned) | {"result": str(returned.result)}
        return ToolOutcome(**fields)
    if isinstance(returned, Mapping) and ("content" in returned or "result" in returned):
        failed = option(returned, "is_error") or returned.get("status") == "error"
        text = as_text(returned.get("content", returned.get("result")))
        return ToolOutcome("error" if failed else "ok", text, details=returned.get("details"))
    return ToolOutcome(result="" if returned is None else str(returned))


def as_text(content: Any) -> str:
    """A string, or a list of `{"type": "text", "text": …}` parts."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) if isinstance(part, Mapping) else str(part) for part in content)
    return "" if content is None else str(content)
