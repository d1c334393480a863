"""The event loop that serves qi's requests."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import gc
import importlib
import importlib.util
import io
import json
import os
import signal
import site
import socket
import sys
from typing import Any

from . import _bridge, _textual, _views
from ._api import ExtensionApi
from ._bridge import Function, adapt, call, encode, explain, kept, positional, settled
from ._context import ChatMessage, ExtensionContext, ToolContext
from ._registries import COMMANDS, FLAGS
from ._tools import Tool, ToolError, ToolOutcome, as_outcome

Request = dict[str, Any]

_tasks: dict[int, asyncio.Task[None]] = {}
_packages = ""


class _Notices(io.TextIOBase):
    """Shows what an extension prints as notices, which a front end can place."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._partial = ""

    def write(self, text: str) -> int:
        lines, newline, self._partial = (self._partial + text).rpartition("\n")
        if newline:
            call("notify", level="info", text=lines)
        return len(text)


def prepare(native: _bridge.Native, packages: str, python: str) -> None:
    global _packages
    _bridge.native, _bridge.loop, _packages = native, asyncio.SelectorEventLoop(), packages
    asyncio.set_event_loop(_bridge.loop)
    sys.path += site.getsitepackages()
    site.setquit()
    sys.meta_path.append(_textual.Finder())
    sys.executable = python if os.path.exists(python) else sys.executable
    sys.argv, sys.stdin = ["qi"], io.StringIO()
    sys.stdout = sys.stderr = _Notices() if call("state")["has_ui"] else sys.stderr
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    native.listen(theirs.detach())
    _bridge.loop.add_reader(ours, _on_bell, ours)
    if sys.platform != "win32":
        signal.signal(signal.SIGURG, _on_interrupt)
    gc.freeze()
    gc.enable()


def _on_interrupt(*_: object) -> None:
    """Runs inside whatever the signal broke into, and stops that only if qi has given up on it."""
    if _bridge.native.abandoned(_bridge.request.get({}).get("id", 0)):
        raise asyncio.CancelledError


def serve() -> None:
    # A background task of an extension may raise SystemExit or stop the loop, and the guards must outlive that.
    while True:
        try:
            _bridge.loop.run_forever()
        except BaseException as error:
            _bridge.warn(f"an extension's task failed: {explain(error)}")


def serve_one(line: str) -> None:
    asyncio.run(_serve(json.loads(line)))


def _on_bell(bell: socket.socket) -> None:
    bell.recv(4096)
    for line in _bridge.native.take():
        request = json.loads(line)
        if request["op"] == "abort":
            _bridge.fire(request["signal"])
        elif request["op"] != "cancel":
            _tasks[request["id"]] = _bridge.loop.create_task(_serve(request))
        else:
            # After the task's first step, so that it is sure to answer.
            _bridge.loop.call_soon(_cancel, request["request"])


def _cancel(request: int) -> None:
    if request in _tasks:
        _tasks[request].cancel()
    _bridge.native.finish(request, False, b'"interrupted"')


async def _serve(request: Request) -> None:
    _bridge.request.set(request)
    try:
        _bridge.native.finish(request["id"], True, encode(await settled(_OPERATIONS[request["op"]](request))))
    except BaseException as error:
        _bridge.native.finish(request["id"], False, encode(explain(error)))
    finally:
        _tasks.pop(request["id"], None)


def _import(request: Request) -> Any:
    """The extension's module, or whatever its entry point names."""
    if request["target"]:
        name, _, attribute = request["target"].partition(":")
        module = importlib.import_module(name.strip())
        return getattr(module, attribute.split("[")[0].strip()) if attribute else module
    folder, name = request["folder"], f"qi_extension_{next(_bridge.numbers)}"
    spec = importlib.util.spec_from_file_location(
        name, os.path.join(folder, "extension.py"), submodule_search_locations=[folder]
    )
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(folder)
    # Bytecode beside the source would litter a project, and go stale on a quick edit.
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    return module


async def _load(request: Request) -> None:
    if _packages not in sys.path and os.path.isdir(_packages):
        sys.path.insert(1, _packages)
        site.addsitedir(_packages)
    # qi may just have installed something. `importlib.invalidate_caches` would do, but imports much on the way.
    sys.path_importer_cache.pop(_packages, None)
    FLAGS.given = dict(request["flags"])
    loaded = _import(request)
    register = getattr(loaded, "register", loaded)
    path = str(getattr(loaded, "__file__", request["target"]))
    if not callable(register):
        raise TypeError(f"{path} has no function register(api)")
    origin = "package" if request["target"] else "top-level"
    await settled(register(ExtensionApi(request["name"], path, request["scope"], request["rank"], origin)))
    # Later the descriptor may lead to the real stdout again, for a subcommand.
    if sys.__stdout__:
        sys.__stdout__.flush()


async def _hook(request: Request) -> Any:
    payload = request["payload"]
    if request["event"] == "context":
        payload["messages"] = [ChatMessage(**message) for message in payload["messages"]]
    # The two spellings are one object, so a change through either shows in both.
    for key in [key for key in payload if "_" in key]:
        payload[_bridge.camel_case(key)] = payload[key]
    returned = await settled(kept[request["token"]](payload, ExtensionContext(request["signal"])))
    return {"payload": payload, "returned": returned if isinstance(returned, dict) else None}


def _takes_call_id(execute: Function) -> bool:
    """Whether it has the long form. A third parameter with a default may just bind a value to the short one."""
    third = (positional(execute) or [])[2:3]
    return any(p.default is p.empty or p.name.strip("_") in ("signal", "abort") for p in third)


async def _tool(request: Request) -> ToolOutcome:
    tool: Tool = kept[request["token"]]
    ctx, args = ToolContext(request), request["args"]
    arguments = (ctx.tool_call_id, args, ctx.abort, ctx.on_update, ctx) if _takes_call_id(tool.execute) else (args, ctx)
    try:
        return as_outcome(await settled(adapt(tool.execute, *arguments)))
    except ToolError as error:
        return ToolOutcome("error", f"Error: {error}", error="tool_error")


async def _act(handler: Function, request: Request, *arguments: object) -> None:
    await settled(adapt(handler, *arguments, ExtensionContext(request["signal"])))


async def _complete(request: Request) -> Any:
    return _views.choices(await settled(adapt(kept[request["token"]][1], request["prefix"])))


async def _subcommand(request: Request) -> int | None:
    handler = COMMANDS.subcommands.get(request["name"])
    if handler is None:
        return None
    sys.stdin, sys.stdout = sys.__stdin__, sys.__stdout__

    def run() -> Any:
        try:
            return handler(request["arguments"])
        except SystemExit as exit:
            return (
                exit.code if exit.code is None or isinstance(exit.code, int) else print(exit.code, file=sys.stderr) or 1
            )

    # On a thread, a handler is free to start an event loop of its own.
    code = await settled(await asyncio.to_thread(run))
    return code if isinstance(code, int) else 0


def _exit(_: Request) -> None:
    atexit._run_exitfuncs()
    # The interpreter is never finalized, which is what would flush the files that extensions have left open.
    files = [
        thing for thing in gc.get_objects() if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    ]
    for stream in filter(None, [*files, sys.stdout, sys.stderr, sys.__stdout__]):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


_OPERATIONS: dict[str, Function] = {
    "load": _load,
    "hook": _hook,
    "tool": _tool,
    "prepare": lambda request: kept[request["token"]].prepare_arguments(request["args"]),
    "command": lambda request: _act(kept[request["token"]][0], request, request["arguments"]),
    "complete": _complete,
    "shortcut": lambda request: _act(kept[request["token"]], request),
    "observe": lambda request: kept[request["token"]](request["observed"]),
    "subcommand": _subcommand,
    "exit": _exit,
    "draw": _views.draw,
    "press": _views.press,
    "set_text": _views.set_text,
    "dismiss": _views.dismiss,
    "render": _views.render,
    "transform": _views.transform,
    "intercept": _views.intercept,
    "suggest": _views.suggest,
}
