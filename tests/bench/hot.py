#!/usr/bin/env python3
"""Rewrites qi/hot-functions.txt, the functions that a usual run executes. Needs `valgrind`, and a qi with its symbols:

cargo rustc --release -p qi --bin qi -- -C strip=none
"""

import re
import subprocess
import tempfile
from pathlib import Path

from provider import calls, say, secure_provider
from world import World

ROOT = Path(__file__).resolve().parents[2]
HEADING = "# Written by tests/bench/hot.py, for build.rs. A name that no longer exists costs nothing.\n"


def without_hashes(symbol: str) -> str:
    """A pattern that still fits after the next build."""
    return re.sub(r"Cs[0-9a-zA-Z]{9,12}_", "Cs*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h*", symbol))


def main() -> None:
    folder = tempfile.TemporaryDirectory()
    provider, certificate = secure_provider(Path(folder.name))
    world = World(ROOT / "target/release", provider)
    world.settings(caFile=str(certificate))
    (world.work / "AGENTS.md").write_text("Be brief.\n")
    (world.work / "text").write_text('a "line"\n' * 100)
    turns = [
        calls("bash", {"command": "cat text"})[0],
        calls("read", {"path": "text"})[0],
        calls("write", {"path": "new", "content": "one\n"})[0],
        calls("edit", {"path": "new", "old_text": "one", "new_text": "two"})[0],
    ]
    ran: set[str] = set()
    for args, replies in [(["-p"], turns), (["-p", "-c"], []), (["--mode=json"], turns[:1])]:
        world.provider.replies.extend([*replies, say(100)])
        with tempfile.NamedTemporaryFile("r") as trace:
            tool = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
            command = [*tool, f"--callgrind-out-file={trace.name}", str(world.binaries / "qi"), *args, "go"]
            quiet = subprocess.DEVNULL
            subprocess.run(command, cwd=world.work, env=world.env, stdin=quiet, stdout=quiet, check=True)
            ran |= set(re.findall(r"^fn=([\w$.]+)", Path(trace.name).read_text(), re.MULTILINE))
    # The linker folds identical functions into one, which may be placed by any of their names.
    listing = subprocess.check_output(["nm", "--defined-only", world.binaries / "qi"], text=True)
    symbols = re.findall(r"^(\w+) [tT] (\S+)$", listing, re.MULTILINE)
    places = {place for place, name in symbols if name in ran}
    assert len(places) > 500, "qi has no symbols"
    names = sorted({without_hashes(name) for place, name in symbols if place in places})
    (ROOT / "qi/hot-functions.txt").write_text(HEADING + "".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main()
