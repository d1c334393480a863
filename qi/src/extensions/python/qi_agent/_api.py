"""The object that `register(api)` receives."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from . import _bridge
from ._bridge import DONE, AbortSignal, Function, call, call_and_wait, keep, option, with_camel_case
from ._context import model_name
from ._registries import BUS, COMMANDS, FLAGS, RENDERERS, RESOLVERS, Channels, resolve
from ._tools import CATALOG, ExecResult, Tool, as_text, register_tool, tool_info

Options = Mapping[str, Any]


def _split(handler: Function | Options | None, options: Options | None) -> tuple[Any, Options]:
    """A handler may come alone, or inside an options dict."""
    return (handler.get("handler"), handler) if isinstance(handler, Mapping) else (handler, options or {})


@with_camel_case
class ExtensionApi:
    def __init__(
        self, name: str, path: str = "", scope: str = "temporary", rank: int = 0, origin: str = "top-level"
    ) -> None:
        self._name, self._rank = name, rank
        self._source_info = {"source": name, "path": path, "scope": scope, "origin": origin}
        self.catalog, self.bus, self.events = CATALOG, BUS, Channels()
        self.config_kinds: set[str] = set()
        # Each alias is the very same bound method.
        for member, value in vars(ExtensionApi).items():
            if callable(value) and not member.startswith("_"):
                setattr(self, member, getattr(self, value.__name__))

    def on(self, event: str, handler: Function) -> None:
        BUS.on(event, handler, source=self._name, rank=self._rank)

    def register_tool(self, tool: Tool | Options) -> None:
        register_tool(CATALOG, tool, **self._source_info)

    add_tool = register_tool

    def get_all_tools(self) -> list[dict[str, Any]]:
        return [tool_info(CATALOG.get(spec["name"]) or Tool(**spec, execute=str)) for spec in call("tools")]

    def get_active_tools(self) -> list[str]:
        return list(call("active_tools"))

    def set_active_tools(self, names: Iterable[str]) -> None:
        call("set_active_tools", names=list(names))

    async def exec(
        self,
        command: str,
        args: Iterable[object] | None = None,
        options: Options | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        signal: AbortSignal | None = None,
    ) -> ExecResult:
        """Runs a program with no shell. `timeout` is in seconds."""
        words = [str(word) for word in args or []]
        cwd, timeout = option(options, "cwd", cwd), option(options, "timeout", timeout)
        ran = await call_and_wait(
            "exec", option(options, "signal", signal), command=command, args=words, cwd=cwd, timeout=timeout
        )
        if "errno" in ran:
            raise OSError(ran["errno"], os.strerror(ran["errno"]), command)
        return ExecResult(command, words, **ran)

    def register_command(
        self,
        name: str,
        handler: Function | Options | None = None,
        options: Options | None = None,
        *,
        description: str = "",
        get_argument_completions: Function | None = None,
    ) -> None:
        run, options = _split(handler, options)
        COMMANDS.add_command(
            name,
            run,
            description=option(options, "description", description),
            source=self._name,
            get_argument_completions=option(options, "get_argument_completions", get_argument_completions),
        )

    def register_shortcut(
        self,
        key: str,
        handler: Function | Options | None = None,
        options: Options | None = None,
        *,
        description: str = "",
    ) -> None:
        run, options = _split(handler, options)
        COMMANDS.add_shortcut(key, run, description=option(options, "description", description), source=self._name)

    def get_commands(self) -> list[dict[str, Any]]:
        return [c | dict.fromkeys(["source_info", "sourceInfo"], {"source": c["source"]}) for c in call("commands")]

    def register_flag(
        self,
        name: str,
        options: Options | None = None,
        *,
        type: str = "boolean",
        default: Any = False,
        description: str = "",
    ) -> None:
        FLAGS.add(name, type=option(options, "type", type), default=option(options, "default", default))

    def get_flag(self, name: str) -> Any:
        return FLAGS.value(name)

    def register_cli_command(self, name: str, handler: Function, *, description: str = "") -> None:
        COMMANDS.subcommands.setdefault(name, handler)

    def send_message(
        self,
        message: str | Options,
        options: Options | None = None,
        *,
        deliver_as: str | None = None,
        trigger_turn: bool = False,
    ) -> Awaitable[None]:
        fields = message if isinstance(message, Mapping) else {"content": message}
        call(
            "send",
            source=self._name,
            text=as_text(fields.get("content")),
            custom_type=option(fields, "custom_type"),
            display=fields.get("display"),
            details=fields.get("details"),
            deliver_as=option(options, "deliver_as", deliver_as),
            trigger=bool(option(options, "trigger_turn", trigger_turn)),
        )
        return DONE

    def send_user_message(
        self,
        content: Any,
        options: Options | None = None,
        *,
        deliver_as: str | None = None,
        trigger_turn: bool = True,
        expand_prompt_templates: bool = False,
    ) -> Awaitable[None]:
        call(
            "send",
            source=self._name,
            text=as_text(content),
            expand=bool(option(options, "expand_prompt_templates", expand_prompt_templates)),
            deliver_as=option(options, "deliver_as", deliver_as),
            trigger=bool(option(options, "trigger_turn", trigger_turn)),
        )
        return DONE

    def append_entry(self, custom_type: str, data: Any = None) -> None:
        call("append_entry", name=custom_type, data=data, source=self._name)

    def set_session_name(self, name: str) -> None:
        call("set_name", name=name)

    def get_session_name(self) -> str | None:
        name: str | None = call("session")["name"]
        return name

    def set_label(self, entry_id: str, label: str | None) -> None:
        call("set_label", id=entry_id, name=label)

    def set_model(self, model: str | Options) -> bool:
        """False if there is no such model, or it has no key."""
        return bool(call("set_model", name=model_name(model)))

    def get_thinking_level(self) -> str:
        return str(call("state")["thinking"])

    def set_thinking_level(self, level: str) -> None:
        call("set_thinking", name=level)

    def register_provider(self, name: str, config: Options | None = None) -> None:
        call("register", kind="provider", name=name, config=config or {}, source=self._name)

    def unregister_provider(self, name: str) -> None:
        call("register", kind="provider", name=name)

    def register_message_renderer(self, custom_type: str, renderer: Function) -> None:
        RENDERERS.add_message(custom_type, renderer)

    def register_entry_renderer(self, custom_type: str, renderer: Function) -> None:
        RENDERERS.add_entry(custom_type, renderer)

    def register_markdown_transformer(self, transformer: Function) -> None:
        RENDERERS.add_markdown(transformer)

    async def run_agent(
        self,
        spec: Options,
        task: str,
        options: Options | None = None,
        *,
        abort: AbortSignal | None = None,
        on_event: Function | None = None,
    ) -> str:
        """Runs a child agent with a fresh context, and returns its answer."""
        if not option(spec, "system_prompt"):
            raise ValueError("run_agent needs a system_prompt in its spec")
        listener = option(options, "on_event", on_event)
        observer = keep(lambda event: listener(SimpleNamespace(**event))) if listener else None
        tools = spec.get("tools")
        try:
            answer = await call_and_wait(
                "run_agent",
                option(options, "abort", option(options, "signal", abort)),
                task=task,
                name=spec.get("name"),
                system_prompt=option(spec, "system_prompt"),
                tools=None if tools is None else [getattr(tool, "name", tool) for tool in tools],
                model=model_name(spec["model"]) if spec.get("model") else None,
                observer=observer,
                call_id=_bridge.request.get({}).get("call_id"),
            )
        finally:
            _bridge.kept.pop(observer or 0, None)
        return str(answer)

    def provides_config(self, kind: str, types: Iterable[str] | None = None) -> None:
        self.config_kinds.add(kind)

    def register_resolver(self, kind: str, resolver: Function) -> None:
        RESOLVERS.setdefault(kind, []).append(resolver)

    async def resolve_tools(self, kind: str, *, scope: object = None) -> list[Any]:
        return await resolve(kind, scope)
