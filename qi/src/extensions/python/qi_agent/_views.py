"""Turning whatever an extension gives for drawing into plain data, and answering qi-tui's requests about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _bridge, _textual
from ._bridge import Function, adapt, drawing, explain, settled, warn
from ._registries import RENDERERS
from ._tools import CATALOG, ToolOutcome
from .ui import Component, Editor, Markdown, Text

SUGGESTERS: list[Function] = []
INTERCEPTORS: list[Function] = []
#: The number of what is in each place.
_mounted: dict[tuple[str, str], int] = {}
_reported: set[str] = set()


def context() -> Any:
    from ._context import ExtensionContext

    return ExtensionContext(_bridge.request.get({}).get("signal", 0))


def report(what: str, error: Exception) -> None:
    """Says it once: drawing is tried again and again."""
    note = f"{what}: {error if isinstance(error, _textual.Unsupported) else explain(error)}. qi draws its own instead"
    if note not in _reported:
        _reported.add(note)
        warn(note)


def pieces(content: Any, width: int) -> list[Any]:
    if isinstance(content, Markdown):
        return [{"markdown": content.text}]
    if isinstance(content, Text):
        return [[[line, content.color]] for line in str(content.text).split("\n")]
    if isinstance(content, Component):
        return pieces(content.render(width), width)
    if isinstance(content, tuple):
        return [[[str(part.text), part.color] if isinstance(part, Text) else [str(part), None] for part in content]]
    if isinstance(content, list):
        return [piece for item in content for piece in pieces(item, width)]
    return [] if content is None else pieces(Text(_textual.text_of(content)), width)


def choices(items: Iterable[Any] | None) -> list[dict[str, str]]:
    described = [item if isinstance(item, Mapping) else {"value": item} for item in items or []]
    return [
        {
            "value": str(c["value"]),
            "label": str(c.get("label") or c["value"]),
            "description": str(c.get("description") or ""),
        }
        for c in described
    ]


def mount(place: str, key: str, content: Any, on_dismiss: Callable[[], None] | None = None) -> int | None:
    """Puts content, or what a factory makes, in a place. Returns its number, or None if the place is left empty."""
    _bridge.kept.pop(_mounted.pop((place, key), 0), None)
    try:
        content = adapt(content, context()) if callable(content) else content
        if content is None:
            return None
        pieces(content, 80)
        if place == "editor" and not isinstance(content, Editor):
            raise _textual.Unsupported("a replacement editor must be a qi_agent.ui.Editor")
    except Exception as error:
        report(f"the {place} component", error)
        return None
    _mounted[place, key] = _bridge.keep((content, on_dismiss))
    return _mounted[place, key]


def is_mounted(place: str, key: str) -> bool:
    return (place, key) in _mounted


def _view(request: dict[str, Any]) -> Any:
    return _bridge.kept.get(request["view"], (None, None))[0]


@drawing()
def draw(request: dict[str, Any]) -> Any:
    try:
        return pieces(_view(request), request["width"])
    except Exception as error:
        return report("a component", error)


async def press(request: dict[str, Any]) -> Any:
    view, handled = _view(request), False
    try:
        handled = isinstance(view, Component) and await settled(adapt(view.handle_key, request["key"], request["text"]))
    except Exception as error:
        warn(f"a component failed on a key: {explain(error)}")
    return {"handled": bool(handled), "text": view.text if isinstance(view, Editor) else None}


def set_text(request: dict[str, Any]) -> None:
    try:
        _view(request).text = request["text"]
    except Exception as error:
        warn(f"an editor failed to take its text: {explain(error)}")


def dismiss(request: dict[str, Any]) -> None:
    _bridge.kept[request["view"]][1]()


@drawing()
def render(request: dict[str, Any]) -> Any:
    kind, name, subject = request["kind"], request["name"], request["subject"]
    tool = CATALOG.get(name) if kind in ("call", "result") else None
    renderer = getattr(tool, f"render_{kind}") if tool else getattr(RENDERERS, f"{kind}_renderer")(name)
    try:
        content = adapt(renderer, _Result(subject) if kind == "result" else subject, context())
        if content is None:
            return None
        drawn = pieces(Markdown(content) if isinstance(content, str) else content, request["width"])
        return {"pieces": drawn, "framed": tool is not None and tool.render_shell != "self"}
    except Exception as error:
        return report(f"the renderer of {name}", error)


class _Result(str):
    """What `render_result` gets: the result's text, with the fields of a ToolOutcome as attributes."""

    def __new__(cls, outcome: dict[str, Any]) -> _Result:
        text = super().__new__(cls, outcome["result"])
        vars(text).update(vars(ToolOutcome(**outcome)), ok=outcome["status"] == "ok")
        return text


@drawing()
def transform(request: dict[str, Any]) -> str:
    return RENDERERS.apply_markdown(request["text"], context())


class _Key(str):
    """A key's name, with `key` and `character` as attributes."""

    key: str
    character: str | None


async def intercept(request: dict[str, Any]) -> bool:
    key = _Key(request["key"])
    key.key, key.character = request["key"], request["text"]
    for handler in list(INTERCEPTORS):
        try:
            verdict = await settled(handler(key))
            if isinstance(verdict, Mapping) and verdict.get("consume"):
                return True
        except Exception as error:
            warn(f"a terminal input handler failed: {explain(error)}")
    return False


async def suggest(request: dict[str, Any]) -> Any:
    found = []
    for provider in list(SUGGESTERS):
        try:
            found += choices(await settled(adapt(provider, request["text"], request["cursor"])))
        except Exception as error:
            report("an autocomplete provider", error)
    return found
