#!/usr/bin/env python3
"""Rewrites qi/hot-functions.txt, the functions that a usual run executes. Needs `valgrind`, and a qi with its symbols:

cargo rustc --release -p qi --bin qi -- -C strip=none
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from provider import Provider, calls, secure_provider, stream
from world import World

ROOT = Path(__file__).resolve().parents[2]
QI = ROOT / "target/release/qi"
HEADING = "# Written by tests/bench/hot.py, for build.rs. A name that no longer exists costs nothing.\n"


def without_hashes(symbol: str) -> str:
    """A pattern that still fits after the next build."""
    return re.sub(r"Cs[0-9a-zA-Z]{9,12}_", "Cs*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol))


def executed(world: World, turns: list[bytes], *args: str) -> set[str]:
    choice = {"delta": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
    world.provider.replies.extend(
        [*turns, stream([{"created": 1, "choices": [choice], "usage": {"prompt_tokens": 9}}])]
    )
    with tempfile.NamedTemporaryFile() as trace:
        tool = ["valgrind", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
        command = [*tool, f"--callgrind-out-file={trace.name}", str(QI), *args, "go"]
        subprocess.run(
            command, cwd=world.work, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        return set(re.findall(r"^fn=([\w$.]+)", Path(trace.name).read_text(), re.MULTILINE))


def groups() -> Iterator[set[str]]:
    """From what every run needs to what only some do."""
    world = World(QI.parent, Provider())
    (world.work / "AGENTS.md").write_text("Be brief.\n")
    yield executed(world, [], "-p")
    (world.work / "text").write_text('a "line"\n' * 100)
    commands = [calls("bash", {"command": command})[0] for command in ["cat text", "cat tex?"] * 3]
    yield executed(world, commands, "-p") | executed(world, [], "-p", "-c")
    with tempfile.TemporaryDirectory() as folder:
        provider, certificate = secure_provider(Path(folder))
        secure = World(QI.parent, provider)
        secure.settings(caFile=str(certificate))
        yield executed(secure, [], "-p")
    changes = [
        calls("read", {"path": "text"})[0],
        calls("write", {"path": "new", "content": "one\n"})[0],
        calls("edit", {"path": "new", "old_text": "one", "new_text": "two"})[0],
    ]
    yield executed(world, changes, "--mode=json")


def main() -> None:
    listing = subprocess.check_output(["nm", "--defined-only", QI], text=True)
    symbols = re.findall(r"^(\w+) [tT] (\S+)$", listing, re.MULTILINE)
    assert symbols, "qi has no symbols"
    listed: set[str] = set()
    paragraphs = []
    for ran in groups():
        # The linker folds identical functions into one, which may be placed by any of their names.
        places = {place for place, name in symbols if name in ran}
        names = {without_hashes(name) for place, name in symbols if place in places} - listed
        paragraphs.append("".join(f"{name}\n" for name in sorted(names)))
        listed |= names
    (ROOT / "qi/hot-functions.txt").write_text(HEADING + "\n".join(paragraphs))


if __name__ == "__main__":
    main()
