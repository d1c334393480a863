"""What is timed. A workload prepares a world for one size, and returns a function that times one run."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from provider import APIS, LAST_WORD, calls, say, trickle
from world import INTERFACES, READY, World

Run = Callable[[], float]
LINE = '    let name = "value"; // a line of code\n'


@dataclass
class Workload:
    name: str
    prepare: Callable[[World, int], Run]
    sizes: tuple[int, ...] = (1,)
    api: str = APIS[0]
    # What a run's result is multiplied by: seconds are shown as milliseconds.
    scale: int = 1000


def reply(interface: str, api: str, world: World, deltas: int) -> Run:
    return partial(world.task, [say(deltas, api)], interface)


def tool_loop(interface: str, world: World, count: int) -> Run:
    (world.work / "text").write_text(LINE * 95)
    return partial(world.task, calls("bash", {"command": "cat text"}, count), interface)


def file_tool(tool: str, world: World, lines: int) -> Run:
    text = LINE * lines + "the end\n"
    args: dict[str, dict[str, object]] = {
        "read": {"path": "text", "start_line": lines},
        "write": {"path": "text", "content": text.upper()},
        "edit": {"path": "text", "old_text": "the end", "new_text": "no end"},
        "bash": {"command": "cat text"},
    }
    replies = calls(tool, args[tool])

    def run() -> float:
        (world.work / "text").write_text(text)
        return world.task(replies)

    return run


def listing(world: World, count: int) -> Run:
    for n in range(count):
        (world.work / f"file{n}").touch()
    return partial(world.task, calls("ls", {}))


def extension(world: World, count: int) -> Run:
    world.write(
        "extensions/gate/extension.py", "def register(api):\n    api.on('tool_call', lambda event, ctx: None)\n"
    )
    return partial(world.task, calls("ls", {}, count))


def mcp(servers: int, world: World, count: int) -> Run:
    stand_in = str(Path(__file__).resolve().parents[1] / "mcp/server.py")
    env = {"LOG": os.devnull, "EXTRA": " ".join(f"tool{n}" for n in range(38))}
    entry = {"command": sys.executable, "args": ["-S", stand_in], "env": env}
    world.write("mcp.json", json.dumps({"mcpServers": {f"s{n}": entry for n in range(servers)}}))
    return partial(world.task, calls("mcp", {"tool": "mcp__s0__echo", "args": {"text": "a"}}, count))


def with_session(args: list[str], world: World, turns: int) -> Run:
    tool_loop("-p", world, turns)()
    return partial(world.task, [say()], "-p", "-c") if args == ["-c"] else partial(world.command, *args)


def large_session(is_compacted: bool, world: World, turns: int) -> Run:
    result = LINE * max(1, (10**8 // turns - 400) // (len(LINE) + 3))
    origin = {"provider": "mock", "api": APIS[0], "model": "m"}
    entries: list[dict[str, object]] = [{"type": "message", "role": "user", "content": "go"}]
    for n in range(turns):
        call = {"type": "tool_call", "id": f"c{n}", "name": "read", "args": {"path": "text"}}
        entries.append({"type": "message", "role": "assistant", "blocks": [call], "origin": origin})
        entries.append({"type": "tool", "tool_call_id": f"c{n}", "tool": "read", "status": "ok", "result": result})
    if is_compacted:
        entries.append({"type": "compaction", "summary": "So far.", "firstKeptEntryId": str(len(entries) - 20)})
    world.session(entries)
    return partial(world.task, [say()], "-p", "-c")


def peak_memory(interface: str, world: World, count: int) -> Run:
    (world.work / "text").write_text(LINE * 95)
    look = calls("bash", {"command": "grep VmHWM /proc/$PPID/status >peak"})

    def run() -> float:
        world.task(calls("bash", {"command": "cat text"}, count)[:-1] + look, interface)
        return int((world.work / "peak").read_text().split()[1]) / 1024

    return run


def typing_after(world: World, messages: int) -> Run:
    roles = ["user", "assistant"] * (messages // 2)
    entries = [{"type": "message", "role": role, "content": f"A **word**:\n\n```rust\n{LINE}```"} for role in roles]
    world.session([*entries, {"type": "message", "role": "assistant", "content": LAST_WORD}])

    def run() -> float:
        with world.terminal("tui", "-c") as terminal:
            terminal.until(LAST_WORD.encode())
            return terminal.key_to_paint()

    return run


def typing_during(world: World, lines: int) -> Run:
    def run() -> float:
        world.provider.replies.append(trickle(f"```rust\n{LINE * lines}// {LAST_WORD}\n", LINE))
        with world.terminal("tui", "go") as terminal:
            terminal.until(LAST_WORD.encode())
            return terminal.key_to_paint()

    return run


def many_sessions(world: World, count: int) -> Run:
    world.task([say()])
    (first,) = (world.agent / "sessions").rglob("*.jsonl")
    text = first.read_text()
    own = json.loads(text.splitlines()[0])["id"]
    for n in range(1, count):
        first.with_name(first.name.replace(own, f"{n:012x}")).write_text(text.replace(own, f"{n:012x}"))
    return partial(world.command, "sessions", "list")


def subcommand(args: list[str], world: World, _: int) -> Run:
    return partial(world.command, *args)


def ready(interface: str, world: World, _: int) -> Run:
    def run() -> float:
        began = time.perf_counter()
        with world.terminal(interface) as terminal:
            terminal.until(READY[interface])
            return time.perf_counter() - began

    return run


def interrupt(world: World, _: int) -> Run:
    def run() -> float:
        world.provider.replies.append(b"")
        world.provider.asked.clear()
        with world.terminal("repl") as terminal:
            terminal.until(READY["repl"])
            os.write(terminal.master, b"go\r")
            world.provider.asked.wait()
            began = time.perf_counter()
            os.write(terminal.master, b"\x03")
            terminal.until(b"Stopped")
            return time.perf_counter() - began

    return run


def at_once(world: World, count: int) -> Run:
    def run() -> float:
        world.provider.replies.extend([say()] * count)
        began = time.perf_counter()
        processes = [world.start("-p", "go", stdout=subprocess.DEVNULL) for _ in range(count)]
        assert not any([process.wait() for process in processes])
        return time.perf_counter() - began

    return run


def search(tree: Path, tool: str, pattern: str, world: World, _: int) -> Run:
    world.work = tree
    return partial(world.task, calls(tool, {"pattern": pattern}))


def ripgrep(tree: Path, args: list[str], _world: World, _: int) -> Run:
    def run() -> float:
        began = time.perf_counter()
        subprocess.run(["rg", "--hidden", "--glob=!.git", *args, "."], cwd=tree, capture_output=True, check=False)
        return time.perf_counter() - began

    return run


def one_command(tree: Path, flags: list[str], world: World, _: int) -> Run:
    world.work = tree

    def run() -> float:
        shutil.rmtree(world.agent / "checkpoints", ignore_errors=True)
        return world.task(calls("bash", {"command": "true"}), "-p", *flags)

    return run


def git_status(tree: Path, _world: World, _: int) -> Run:
    def run() -> float:
        began = time.perf_counter()
        subprocess.run(["git", "status"], cwd=tree, capture_output=True, check=True)
        return time.perf_counter() - began

    return run


def on_tree(tree: Path) -> list[Workload]:
    pattern, glob = r"fn \w+_no_such_name", "*.no-such-suffix"
    return [
        Workload("tree: grep", partial(search, tree, "grep", pattern)),
        Workload("tree: rg", partial(ripgrep, tree, ["-n", pattern])),
        Workload("tree: find", partial(search, tree, "find", glob)),
        Workload("tree: rg --files", partial(ripgrep, tree, ["--files", "--glob", glob])),
        Workload("tree: one command, with a first checkpoint", partial(one_command, tree, [])),
        Workload("tree: one command, with no checkpoint", partial(one_command, tree, ["--no-checkpoints"])),
        Workload("tree: git status", partial(git_status, tree)),
    ]


DELTAS, TURNS, LINES = (1, 20_000, 200_000), (1, 100, 1000), (100, 20_000, 200_000)
SUBCOMMANDS = [["--version"], ["doctor"], ["config"], ["list"], ["--list-models"], ["auth", "list"], ["docs"]]

WORKLOADS = [
    *(Workload(f"reply, {way}", partial(reply, way, APIS[0]), DELTAS) for way in INTERFACES),
    *(Workload(f"reply, {api}", partial(reply, "-p", api), DELTAS, api) for api in APIS[1:]),
    Workload("reply, https", partial(reply, "-p", APIS[0]), DELTAS),
    *(Workload(f"shell calls, {way}", partial(tool_loop, way), TURNS) for way in INTERFACES),
    *(Workload(f"{tool}, lines", partial(file_tool, tool), LINES) for tool in ["read", "write", "edit", "bash"]),
    Workload("ls, entries", listing, (10, 2000, 20_000)),
    Workload("calls past a Python hook", extension, (0, 100, 1000)),
    Workload("MCP calls", partial(mcp, 1), TURNS),
    Workload("reply, ten MCP servers unused", partial(mcp, 10), (0,)),
    Workload("resume, turns", partial(with_session, ["-c"]), TURNS),
    Workload("resume 100 MB compacted, turns", partial(large_session, True), (5000, 75_000)),
    Workload("resume 100 MB and send it all, turns", partial(large_session, False), (5000, 75_000)),
    *(
        Workload(f"export .{kind}, turns", partial(with_session, ["--export", f"out.{kind}"]), TURNS)
        for kind in ["html", "md"]
    ),
    Workload("sessions list, sessions", many_sessions, (10, 1000, 10_000)),
    *(Workload(f"qi {' '.join(args)}", partial(subcommand, args)) for args in SUBCOMMANDS),
    *(Workload(f"ready for input, {way}", partial(ready, way)) for way in READY),
    Workload("key to paint, messages", typing_after, (10, 1000, 10_000)),
    Workload("key to paint, lines of code streaming", typing_during, (10, 1000, 10_000)),
    Workload("Ctrl-C, repl", interrupt),
    Workload("runs at once", at_once, (2, 20, 200)),
    *(Workload(f"peak MiB, shell calls, {way}", partial(peak_memory, way), TURNS, scale=1) for way in INTERFACES),
]
