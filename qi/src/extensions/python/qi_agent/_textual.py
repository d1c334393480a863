"""Extensions written for the Python qi draw with Textual, which ratatui cannot show.

Where Textual is not installed its names are stood in for, so that such an extension still loads and its guards work.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._bridge import refresh


class Unsupported(Exception):
    pass


class _Lenient(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _stand_in(name)

    def __getitem__(cls, _: object) -> type:
        return cls


class Widget(metaclass=_Lenient):
    def __init__(self, content: object = "", *_: object, **__: object) -> None:
        self.content = content

    def __init_subclass__(cls, **_: object) -> None:
        pass


class Static(Widget):
    def update(self, content: object = "") -> None:
        self.content = content
        refresh()


class Label(Static):
    pass


def _stand_in(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name in ("on", "work"):
        return lambda *_, **__: lambda function: function
    return {"Static": Static, "Label": Label, "Widget": Widget}.get(name) or _Lenient(name, (Widget,), {})


class Finder:
    """Comes last among the finders, so a real Textual wins."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_ours = name == "textual" or (
            name.startswith("textual.") and vars(sys.modules["textual"]).get("__loader__") is self
        )
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _stand_in


def text_of(content: Any) -> str:
    """The text of a string, a Static, or anything else that is no widget."""
    ancestry = {cls.__name__ for cls in type(content).__mro__}
    if "Static" in ancestry:
        content = next(
            getattr(content, name) for name in ("content", "_content", "renderable") if hasattr(content, name)
        )
    elif "Widget" in ancestry:
        raise Unsupported(f"qi cannot draw the Textual widget {type(content).__name__}; use qi_agent.ui")
    return str(getattr(content, "plain", content))
