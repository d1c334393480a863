#!/usr/bin/env python3
"""Runs qi against MCP's reference server on both transports, and through the conformance suite's client scenarios.

usage: tests/live/mcp.py FOLDER [QI]

FOLDER is where `npm install @modelcontextprotocol/server-everything @modelcontextprotocol/conformance` was run, and QI
is target/debug/qi by default. The reference server listens on every interface, so all of this runs in a network
namespace that has only loopback. That needs Linux and `unshare`, and the suite needs Node 22 or later.
"""

import fcntl
import json
import os
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/bench"))

from provider import Provider, calls, say  # noqa: E402
from world import World  # noqa: E402

# What the model asks of the reference server, and a part of what it must get.
CALLS = [
    ({"search": "sum"}, "get-sum"),
    ({"tool": "echo", "args": {"message": "hello"}}, "Echo: hello"),
    ({"tool": "mcp__s__get-sum", "args": {"a": 2, "b": 3}}, "is 5"),
    ({"tool": "get-tiny-image"}, "[image image/png]"),
    ({"tool": "get-structured-content", "args": {"location": "Chicago"}}, "temperature"),
    ({"tool": "trigger-long-running-operation", "args": {"duration": 1, "steps": 2}}, "completed"),
    ({"resource": "*"}, "architecture.md"),
    ({"resource": "demo://resource/static/document/architecture.md"}, "Architecture"),
]
# The call that each scenario expects. qi has no OAuth, so those scenarios are left out.
SCENARIOS = {
    "initialize": {},
    "tools_call": {"tool": "add_numbers", "args": {"a": 2, "b": 3}},
    "elicitation-sep1034-client-defaults": {"tool": "test_client_elicitation_defaults"},
    "sse-retry": {"tool": "test_reconnection"},
}


def play(entry, requests, prompt="go"):
    world = World(Path(os.environ["QI_BINARIES"]), Provider())
    world.env["PATH"] = os.environ["PATH"]
    world.write("mcp.json", json.dumps({"mcpServers": {"s": entry}}))
    world.provider.replies.extend([*(calls("mcp", args)[0] for args in requests), say()])
    events = [json.loads(line) for line in world.start("--mode=json", prompt).communicate()[0].splitlines()]
    assert events[-1]["data"]["stop_reason"] == "done", events[-2:]
    return events, json.loads(world.provider.last_request)["messages"]


def check_reference(name, entry):
    events, messages = play(entry, [args for args, _ in CALLS], "/mcp:s args-prompt Oslo")
    results = [message["content"] for message in messages if message["role"] == "tool"]
    for (args, wanted), result in zip(CALLS, results, strict=True):
        assert wanted in result, (args, result)
    assert "weather in Oslo" in messages[1]["content"], messages[1]
    assert any(event["kind"] == "tool_update" and "1/2" in event["text"] for event in events)
    print(f"server-everything over {name}: {len(CALLS)} calls, progress and a prompt pass", flush=True)


def main():
    if scenario := os.environ.get("MCP_CONFORMANCE_SCENARIO"):
        play({"url": sys.argv[-1], "acceptDefaults": True}, [SCENARIOS[scenario]])
        return
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if "QI_BINARIES" not in os.environ:
        binaries = Path([*sys.argv[2:], ROOT / "target/debug/qi"][0]).resolve().parent
        os.execvpe(
            "unshare", ["unshare", "-rn", sys.executable, *sys.argv], {**os.environ, "QI_BINARIES": str(binaries)}
        )
    # SIOCSIFFLAGS with IFF_UP: a new namespace's loopback starts out down.
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
    programs = Path(sys.argv[1]).resolve() / "node_modules/.bin"
    everything = str(programs / "mcp-server-everything")
    check_reference("stdio", {"command": everything, "args": ["stdio"]})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([everything, "streamableHttp"], env={**os.environ, "PORT": "3001"}, **quiet) as server:
        try:
            next(line for line in server.stderr if b"listening" in line)
            check_reference("HTTP", {"url": "http://127.0.0.1:3001/mcp"})
        finally:
            server.kill()
    client = shlex.join([sys.executable, str(Path(__file__).resolve())])
    for scenario in SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            command = [programs / "conformance", "client", "--command", client, "--scenario", scenario]
            result = subprocess.run(
                command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
            )
        assert result.returncode == 0, result.stdout
        print(
            f"conformance {scenario}:", *(line for line in result.stdout.splitlines() if "Passed" in line), flush=True
        )


if __name__ == "__main__":
    main()
