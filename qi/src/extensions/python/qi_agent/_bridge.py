"""Calls into qi, and the small habits that the whole API shares."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import itertools
import json
import threading
import traceback
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping
from typing import Any, Protocol, TypeVar, cast

Function = Callable[..., Any]
T = TypeVar("T")


class Native(Protocol):
    def listen(self, socket: int) -> None: ...
    def take(self) -> list[str]: ...
    def finish(self, request: int, succeeded: bool, json: bytes) -> None: ...
    def update(self, request: int, text: bytes) -> None: ...
    def aborted(self, signal: int) -> bool: ...
    def abandoned(self, request: int) -> bool: ...
    def call(self, method: str, json: bytes, request: int) -> str: ...


# Both are set once, before any extension is loaded.
native = cast(Native, None)
loop = cast(asyncio.AbstractEventLoop, None)
#: The request from qi that the running code serves.
request: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("request")
#: What has been registered, by the number that qi knows it by.
kept: dict[int, Any] = {}
numbers = itertools.count(1)
_background: set[asyncio.Future[Any]] = set()
_thread = threading.local()


def keep(thing: object) -> int:
    number = next(numbers)
    kept[number] = thing
    return number


def _plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)


_encoder = json.JSONEncoder(ensure_ascii=False, default=_plain)


def encode(value: object) -> bytes:
    return _encoder.encode(value).encode("utf-8", "replace")


def call(method: str, /, **arguments: Any) -> Any:
    return json.loads(native.call(method, encode(arguments), request.get({}).get("id", 0)))


async def call_and_wait(method: str, signal: AbortSignal | None = None, /, **arguments: Any) -> Any:
    """Makes a call that takes time, on a thread, so that the event loop goes on serving hooks."""
    here = asyncio.get_running_loop()
    answer: asyncio.Future[Any] = here.create_future()
    ticket = next(numbers)

    def settle(method: Function, value: object) -> None:
        if not answer.done():
            method(value)

    def work() -> None:
        try:
            here.call_soon_threadsafe(settle, answer.set_result, call(method, ticket=ticket, **arguments))
        except Exception as error:
            here.call_soon_threadsafe(settle, answer.set_exception, error)

    async def cancel_on(signal: AbortSignal) -> None:
        await signal.wait()
        call("cancel", ticket=ticket)

    watcher = here.create_task(cancel_on(signal)) if signal else None
    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    try:
        return await answer
    except asyncio.CancelledError:
        call("cancel", ticket=ticket)
        raise
    finally:
        if watcher:
            watcher.cancel()


def warn(text: str) -> None:
    call("notify", level="warning", text=text)


def explain(error: BaseException) -> str:
    """The error with the file and line of the extension's own code."""
    ours = (__file__.removesuffix("_bridge.py"), "<frozen ", inspect.__file__.removesuffix("inspect.py") + "importlib")
    places = [
        (f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})"
    shown = [f"{file}, line {line}" for file, line in dict.fromkeys(places[:1] + places[-1:])]
    return f"{type(error).__name__}: {error}" + (f" ({'; then '.join(shown)})" if shown else "")


async def settled(value: Any) -> Any:
    """The value, awaited for as long as it is something to wait for."""
    while inspect.isawaitable(value):
        value = await value
    return value


def in_background(value: object, what: str) -> None:
    """Lets a handler that turned out to be async run to its end."""

    async def run() -> None:
        try:
            await settled(value)
        except Exception as error:
            warn(f"{what} failed: {explain(error)}")

    def start() -> None:
        task = loop.create_task(run())
        _background.add(task)
        task.add_done_callback(_background.discard)

    if inspect.isawaitable(value):
        loop.call_soon_threadsafe(start)


def positional(function: Function) -> list[inspect.Parameter] | None:
    """Its positional parameters; None if there is no end to them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return None
    return [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def adapt(function: Function, *arguments: object) -> Any:
    """Calls with as many of the arguments as the function takes. A further parameter gets its default, or None."""
    parameters = positional(function)
    if parameters is None:
        return function(*arguments)
    padding = [None for p in parameters[len(arguments) :] if p.default is p.empty]
    return function(*arguments[: len(parameters)], *padding)


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """What changes meanwhile is about to be drawn. If it asked for another drawing, there would be no end to them."""
    _thread.is_drawing = True
    try:
        yield
    finally:
        _thread.is_drawing = False


def refresh() -> None:
    if not getattr(_thread, "is_drawing", False):
        call("ui", kind="refresh")


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def option(options: Mapping[str, Any] | None, name: str, default: Any = None) -> Any:
    """An entry of an options dict, in either spelling."""
    return (options or {}).get(name, (options or {}).get(camel_case(name), default))


def with_camel_case(cls: type[T]) -> type[T]:
    """Gives each public member its camelCase alias."""
    for name, member in list(vars(cls).items()):
        if "_" in name and not name.startswith("_"):
            setattr(cls, camel_case(name), member)
    return cls


class Done:
    """The result of a call that is over already. It may be awaited, and need not be."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()

    def __bool__(self) -> bool:
        return False


DONE: Awaitable[None] = Done()


class AbortSignal:
    """Says that the work should stop. One made by an extension fires only through its own `abort`."""

    def __init__(self, number: int | None = None) -> None:
        self._number = number
        self._fired = asyncio.Event()

    @property
    def aborted(self) -> bool:
        return self._fired.is_set() or (self._number is not None and native.aborted(self._number))

    def abort(self) -> None:
        if self._number:
            call("abort")
        self._fired.set()

    async def wait(self) -> None:
        if not self.aborted:
            await self._fired.wait()


_signals: dict[int, AbortSignal] = {}


def signal_of(number: int) -> AbortSignal:
    if number not in _signals:
        _signals[number] = AbortSignal(number)
    return _signals[number]


def fire(number: int) -> None:
    if number in _signals:
        _signals.pop(number)._fired.set()
