"""Components that qi-tui draws. Wherever one is expected, a string or a list of lines will do too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._bridge import refresh


class Component:
    """The base class. Override `render`, and `handle_key` if it takes keys."""

    def render(self, width: int) -> Any:
        """Lines to show: a string, a component, or a list of them. A tuple is one line of several parts."""
        return []

    def handle_key(self, key: str, text: str | None = None) -> bool:
        """`key` is a name such as `up` or `ctrl+a`, and `text` is what it types. Returns whether it was used."""
        return False

    def refresh(self) -> None:
        """Asks to be drawn again. That happens by itself after a key."""
        refresh()


class Text(Component):
    """Text in one of the theme's colours, such as `accent`, `muted`, `success`, `warning` or `error`."""

    def __init__(self, text: str = "", color: str | None = None) -> None:
        self.text, self.color = text, color

    def update(self, text: str) -> None:
        self.text = text
        self.refresh()


class Markdown(Text):
    """Drawn as the model's answers are."""


class List(Component):
    """Items to choose from with Up, Down and Enter."""

    def __init__(
        self, items: Iterable[object], on_select: Callable[[Any], object] | None = None, height: int = 10
    ) -> None:
        self.items: Sequence[object] = list(items)
        self.on_select, self.height, self.index = on_select, height, 0

    def render(self, width: int) -> list[Text]:
        first = max(0, self.index - self.height + 1)
        shown = list(enumerate(self.items))[first : first + self.height]
        return [Text(f"› {item}", "accent") if at == self.index else Text(f"  {item}") for at, item in shown]

    def handle_key(self, key: str, text: str | None = None) -> bool:
        if key in ("up", "down") and self.items:
            self.index = (self.index + (1 if key == "down" else -1)) % len(self.items)
        elif key == "enter" and self.items and self.on_select:
            self.on_select(self.items[self.index])
        else:
            return False
        return True


class Editor(Component):
    """The base of a replacement editor. qi sends `text` on an Enter that `handle_key` leaves unused."""

    text = ""

    def render(self, width: int) -> Any:
        return self.text + "▏"

    def handle_key(self, key: str, text: str | None = None) -> bool:
        if key == "backspace":
            self.text = self.text[:-1]
        elif text is not None or key in ("shift+enter", "ctrl+j"):
            self.text += "\n" if text is None else text
        else:
            return False
        return True
