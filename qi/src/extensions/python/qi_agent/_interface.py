"""`ctx.ui`. With nobody there, each question returns its default at once, and drawing does nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from typing import Any

from . import _bridge, _views
from ._bridge import DONE, Function, adapt, call, call_and_wait, explain, option, settled, warn, with_camel_case


class _Awaitable:
    """Lets a getter's result be awaited too."""

    def __await__(self) -> Generator[None, None, Any]:
        yield from ()
        return type(self).__bases__[0](self)


class _Text(str, _Awaitable):
    pass


class _List(list[Any], _Awaitable):
    pass


class _Dict(dict[str, Any], _Awaitable):
    pass


class _Truth(int):
    def __await__(self) -> Generator[None, None, bool]:
        yield from ()
        return bool(self)


class _Nothing:
    """Stands for None, which cannot be awaited."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is None or isinstance(other, _Nothing)

    def to_dict(self) -> None:
        return None


def _change(kind: str, value: object) -> Awaitable[None]:
    call("ui", kind=kind, value=value)
    return DONE


def _is_tui() -> bool:
    return bool(call("state")["mode"] == "tui")


def _subscribe(listeners: list[Function], listener: Function, offer: str) -> Callable[[], None]:
    listeners.append(listener)
    call("register", kind="renderer", name=offer)
    return lambda: listeners.remove(listener) if listener in listeners else None


@with_camel_case
class ExtensionUi:
    def __init__(self) -> None:
        self._editor: Function | None = None
        # There is one place for a dialog, so a second waits for the first.
        self._modal = asyncio.Lock()

    @property
    def has_frontend(self) -> bool:
        return bool(call("state")["has_ui"])

    async def _ask(self, form: str, message: str, title: str | None, **details: Any) -> Any:
        return await call_and_wait("ask", form=form, title=title or message, detail=message if title else "", **details)

    async def confirm(self, message: str, *, title: str | None = None, default: bool = False) -> bool:
        if not self.has_frontend:
            return default
        return bool(await self._ask("confirm", message, title, default=default) == "yes")

    async def select(
        self, message: str, options: Iterable[Any], *, title: str | None = None, default: str | None = None
    ) -> str | None:
        if not self.has_frontend:
            return default
        is_expected = _bridge.request.get({}).get("op") in ("command", "shortcut")
        chosen: str | None = await self._ask(
            "select", message, title, options=_views.choices(options), default=default, is_expected=is_expected
        )
        return chosen

    async def input(
        self, message: str, *, title: str | None = None, default: str | None = None, secret: bool = False
    ) -> str | None:
        if not self.has_frontend:
            return default
        typed: str | None = await self._ask("input", message, title, default=default, secret=secret)
        return typed

    async def editor(self, prefill: str = "", *, title: str | None = None) -> str | None:
        typed: str | None = await self._ask("editor", title or "Edit the text", None, default=prefill)
        return typed

    def notify(self, message: str, level: str = "info") -> Awaitable[None]:
        call("notify", text=str(message), level=level)
        return DONE

    def set_status(self, key: str, text: str | None) -> Awaitable[None]:
        return _change("status", {"key": key, "text": None if text is None else str(text)})

    def set_title(self, title: str) -> Awaitable[None]:
        return _change("title", title)

    def set_working_message(self, message: str | None = None) -> Awaitable[None]:
        return _change("working_message", message)

    def set_working_visible(self, visible: bool) -> Awaitable[None]:
        return _change("working_visible", bool(visible))

    def set_working_indicator(self, options: Mapping[str, Any] | None = None) -> Awaitable[None]:
        return _change("working_indicator", {name: option(options, name) for name in ("frames", "interval_ms")})

    def set_hidden_thinking_label(self, label: str | None = None) -> Awaitable[None]:
        return _change("thinking_label", label)

    def get_tools_expanded(self) -> _Truth:
        return _Truth(call("mirror")["tools_expanded"])

    def set_tools_expanded(self, expanded: bool) -> Awaitable[None]:
        return _change("tools_expanded", bool(expanded))

    @property
    def theme(self) -> dict[str, Any] | None:
        theme = self.get_theme(call("mirror")["theme"])
        return theme if isinstance(theme, _Dict) else None

    def get_all_themes(self) -> _List:
        return _List({"name": name} for name in call("mirror")["themes"])

    def get_theme(self, name: str) -> _Dict | _Nothing:
        return _Dict(name=name) if name in call("mirror")["themes"] else _Nothing()

    def set_theme(self, theme: str | Mapping[str, Any]) -> _Dict:
        name = theme if isinstance(theme, str) else theme["name"]
        if not self.get_theme(name):
            return _Dict(success=False, error=f"there is no theme {name} here")
        _change("theme", name)
        return _Dict(success=True)

    def paste_to_editor(self, text: str) -> Awaitable[None]:
        return _change("paste", text)

    def set_editor_text(self, text: str) -> Awaitable[None]:
        return _change("editor_text", text)

    def get_editor_text(self) -> _Text:
        return _Text(call("mirror")["editor_text"])

    def _place(self, place: str, key: str, content: Any) -> Awaitable[None]:
        if not _is_tui():
            return DONE
        return _change("view", {"place": place, "key": key, "view": _views.mount(place, key, content)})

    def set_widget(
        self, key: Any, content: Any = ..., options: Mapping[str, Any] | None = None, *, placement: str = ""
    ) -> Awaitable[None]:
        """`set_widget(key, content)`, or just `set_widget(content)`. None takes it away."""
        key, content = ("", key) if content is ... else (str(key), content)
        placement = option(options, "placement", placement) or ""
        place, other = ("below", "above") if placement.startswith("below") else ("above", "below")
        # A key names one widget, wherever it is. Without a key, each place holds one.
        if _views.is_mounted(other, key) and (key or (content is None and not placement)):
            self._place(other, key, None)
        return self._place(place, key, content)

    def set_header(self, factory: Any) -> Awaitable[None]:
        return self._place("header", "", factory)

    def set_footer(self, factory: Any) -> Awaitable[None]:
        return self._place("footer", "", factory)

    def set_editor_component(self, factory: Function | None) -> Awaitable[None]:
        self._editor = factory
        return self._place("editor", "", factory)

    def get_editor_component(self) -> Function | None:
        return self._editor

    async def custom(self, factory: Function, options: Mapping[str, Any] | None = None) -> Any:
        """Shows `factory(ctx, done)` until it calls `done(value)`. Esc gives None, as does any other front end."""
        if not _is_tui():
            return None
        async with self._modal:
            return await self._show_modal(factory, options)

    async def _show_modal(self, factory: Function, options: Mapping[str, Any] | None) -> Any:
        result: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        about = {"reason": "ui_prompt", "kind": "custom", "title": option(options, "title")}

        def done(value: object = None) -> None:
            if not result.done():
                result.set_result(value)

        await call_and_wait("emit", name="ui_prompt_start", payload=about)
        try:
            view = _views.mount("modal", "", await settled(adapt(factory, _views.context(), done)), done)
            _change("view", {"place": "modal", "key": "", "view": view})
            return await result if view else None
        except Exception as error:
            warn(f"a custom component failed: {explain(error)}")
            return None
        finally:
            self._place("modal", "", None)
            await call_and_wait("emit", name="ui_prompt_end", payload=about)

    def add_autocomplete_provider(self, factory: Function) -> Callable[[], None]:
        return _subscribe(_views.SUGGESTERS, factory, "autocomplete")

    def on_terminal_input(self, handler: Function) -> Callable[[], None]:
        return _subscribe(_views.INTERCEPTORS, handler, "input")


UI = ExtensionUi()
