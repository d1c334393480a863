#!/usr/bin/env python3
"""Rewrites qi/hot-functions.txt, the functions that a usual run executes. Needs `valgrind`, and a qi with its symbols:

cargo rustc --release -p qi --bin qi -- -C strip=none
"""

import re
import subprocess
import tempfile
from pathlib import Path

from provider import Provider, calls, secure_provider, stream
from world import World

ROOT = Path(__file__).resolve().parents[2]
QI = ROOT / "target/release/qi"
HEADING = "# Written by tests/bench/hot.py, for build.rs. A name that no longer exists costs nothing.\n"


def without_hashes(symbol: str) -> str:
    """A pattern that still fits after the next build."""
    return re.sub(r"Cs[0-9a-zA-Z]{9,12}_", "Cs*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol))


def executed(world: World) -> set[str]:
    (world.work / "AGENTS.md").write_text("Be brief.\n")
    (world.work / "text").write_text('a "line"\n' * 100)
    turns = [
        calls("bash", {"command": "cat text"})[0],
        calls("bash", {"command": "cat tex?"})[0],
        calls("read", {"path": "text"})[0],
        calls("write", {"path": "new", "content": "one\n"})[0],
        calls("edit", {"path": "new", "old_text": "one", "new_text": "two"})[0],
    ]
    choice = {"delta": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
    answer = stream([{"id": "1", "created": 1, "choices": [choice], "usage": {"prompt_tokens": 9}}])
    ran: set[str] = set()
    for args, replies in [(["-p"], turns), (["-p", "-c"], []), (["--mode=json"], turns[:1])]:
        world.provider.replies.extend([*replies, answer])
        with tempfile.NamedTemporaryFile("r") as trace:
            tool = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
            command = [*tool, f"--callgrind-out-file={trace.name}", str(QI), *args, "go"]
            subprocess.run(command, cwd=world.work, env=world.env, input=b"", capture_output=True, check=True)
            ran |= set(re.findall(r"^fn=([\w$.]+)", Path(trace.name).read_text(), re.MULTILINE))
    return ran


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        provider, certificate = secure_provider(Path(folder))
        secure = World(QI.parent, provider)
        secure.settings(caFile=str(certificate))
        ran = executed(secure) | executed(World(QI.parent, Provider()))
    # The linker folds identical functions into one, which may be placed by any of their names.
    listing = subprocess.check_output(["nm", "--defined-only", QI], text=True)
    symbols = re.findall(r"^(\w+) [tT] (\S+)$", listing, re.MULTILINE)
    places = {place for place, name in symbols if name in ran}
    assert len(places) > 500, "qi has no symbols"
    names = sorted({without_hashes(name) for place, name in symbols if place in places})
    (ROOT / "qi/hot-functions.txt").write_text(HEADING + "".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main()
