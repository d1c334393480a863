"""What extensions register. The rules by which qi's own events run through their handlers are on the Rust side."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._bridge import Function, adapt, call, call_and_wait, explain, in_background, keep, settled, warn, with_camel_case
from ._tools import Record


class EmitResult(Record):
    def __init__(self, payload: dict[str, Any]) -> None:
        self.payload = payload
        self.returns: list[Any] = []
        self.errors: list[tuple[str, Exception]] = []
        self.result: Any = None
        self.stopped_by: str | None = None

    @property
    def ok(self) -> bool:
        return not self.errors


class ExtensionBus:
    """Handlers for qi's events, and the channels on which extensions talk to each other."""

    def __init__(self) -> None:
        self._handlers: dict[str, list[Function]] = {}
        self._channels: dict[str, list[Function]] = {}

    def on(self, event: str, handler: Function, *, source: str = "", rank: int = 0) -> None:
        if not callable(handler):
            raise TypeError(f"the handler for {event} is not callable")
        call("register", kind="hook", name=event, token=keep(handler), source=source, rank=rank)
        self._handlers.setdefault(event, []).append(handler)

    def handler_count(self, event: str) -> int:
        return len(self._handlers.get(event, []))

    def has(self, event: str) -> bool:
        return event in self._handlers

    async def emit(self, event: str, payload: dict[str, Any] | None = None, *, ctx: object = None) -> EmitResult:
        """Raises one of qi's events from an extension, through every handler."""
        return EmitResult(await call_and_wait("emit", name=event, payload=payload or {}))

    def on_message(self, name: str, handler: Function, *, source: str = "") -> None:
        self._channels.setdefault(name, []).append(handler)

    def remove_message(self, name: str, handler: Function) -> bool:
        was_there = handler in self._channels.get(name, [])
        if was_there:
            self._channels[name].remove(handler)
        return was_there

    def send_message(self, name: str, data: Any = None, *, source: str = "") -> None:
        for handler in list(self._channels.get(name, [])):
            try:
                in_background(handler(data), f"a listener on {name}")
            except Exception as error:
                warn(f"a listener on {name} failed: {explain(error)}")


class Channels:
    """`api.events`."""

    def on(self, channel: str, handler: Function) -> Callable[[], bool]:
        BUS.on_message(channel, handler)
        return lambda: BUS.remove_message(channel, handler)

    def emit(self, channel: str, data: Any = None) -> None:
        BUS.send_message(channel, data)


class CommandRegistry:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.subcommands: dict[str, Function] = {}

    def add_command(
        self,
        name: str,
        handler: Function,
        *,
        description: str = "",
        source: str = "",
        get_argument_completions: Function | None = None,
    ) -> None:
        if not callable(handler):
            raise TypeError(f"the command {name} needs a handler")
        token, completes = keep((handler, get_argument_completions)), get_argument_completions is not None
        call(
            "register",
            kind="command",
            name=name,
            token=token,
            description=description,
            source=source,
            has_helper=completes,
        )
        self.names.append(name)

    def add_shortcut(self, key: str, handler: Function, *, description: str = "", source: str = "") -> None:
        call("register", kind="shortcut", name=key, token=keep(handler), description=description, source=source)


class FlagRegistry:
    def __init__(self) -> None:
        #: What `--ext` said, with None for a bare name.
        self.given: dict[str, str | None] = {}
        self._values: dict[str, Any] = {}

    def add(
        self, name: str, *, type: str = "boolean", default: Any = False, description: str = "", source: str = ""
    ) -> None:
        name = name.lstrip("-")
        word = self.given.get(name)
        truths = {
            "true": True,
            "yes": True,
            "on": True,
            "1": True,
            "false": False,
            "no": False,
            "off": False,
            "0": False,
        }
        if name not in self.given:
            self._values[name] = default
        elif type != "boolean" and word is not None:
            self._values[name] = word
        elif type == "boolean" and (word or "true").lower() in truths:
            self._values[name] = truths[(word or "true").lower()]
        else:
            raise ValueError(
                f"--ext {name} needs {'true or false' if type == 'boolean' else 'a value'}: --ext {name}=VALUE"
            )
        call("register", kind="flag", name=name)

    def value(self, name: str) -> Any:
        return self._values.get(name.lstrip("-"))

    @property
    def names(self) -> list[str]:
        return list(self._values)


@with_camel_case
class RendererRegistry:
    def __init__(self) -> None:
        self._renderers: dict[str, Function] = {}
        self._transformers: list[Function] = []

    def _add(self, name: str, renderer: Function) -> None:
        self._renderers[name] = renderer
        call("register", kind="renderer", name=name)

    def add_message(self, custom_type: str, renderer: Function, *, source: str = "") -> None:
        self._add(f"message:{custom_type}", renderer)

    def add_entry(self, custom_type: str, renderer: Function, *, source: str = "") -> None:
        self._add(f"entry:{custom_type}", renderer)

    def add_markdown(self, transformer: Function, *, source: str = "") -> None:
        self._transformers.append(transformer)
        call("register", kind="renderer", name="markdown")

    def message_renderer(self, custom_type: str) -> Function | None:
        return self._renderers.get(f"message:{custom_type}")

    def entry_renderer(self, custom_type: str) -> Function | None:
        return self._renderers.get(f"entry:{custom_type}")

    def apply_markdown(self, markdown: str, ctx: object = None) -> str:
        for transformer in self._transformers:
            try:
                changed = adapt(transformer, markdown, ctx)
                markdown = changed if isinstance(changed, str) else markdown
            except Exception as error:
                warn(f"a Markdown transformer failed: {explain(error)}")
        return markdown


BUS, COMMANDS, FLAGS, RENDERERS = ExtensionBus(), CommandRegistry(), FlagRegistry(), RendererRegistry()
RESOLVERS: dict[str, list[Function]] = {}


async def resolve(kind: str, scope: object) -> list[Any]:
    tools: list[Any] = []
    for resolver in RESOLVERS.get(kind, []):
        tools += await settled(resolver(scope=scope)) or []
    return tools
