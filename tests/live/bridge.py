#!/usr/bin/env python3
"""Drives real agents through the bridge, with a scripted model behind them and no account.

usage: tests/live/bridge.py [QI] [AGENT...]

QI is target/debug/qi by default. PATH must hold node and the agents' programs: opencode, mcode, qodercli, qoderclicn
and codebuddy. Everything runs in a network namespace that has only loopback, so this needs Linux and `unshare`.
With SLOW=1 the command outlasts each agent's own limit on a tool call, which takes minutes.
"""

import fcntl
import json
import os
import pty
import select
import socket
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
ROOT = Path(__file__).resolve().parents[2]
SIGNED_OUT = ["qoder", "qoder-cn", "codebuddy", "codebuddy-cn", "minimax-code-cn"]
# How many seconds each agent waits for a tool.
ROUND_TRIP = {"opencode": 60, "minimax-code": 120}
PATIENCE = 300
LIMITS = {"context": 100_000, "output": 4096}


class Model(BaseHTTPRequestHandler):
    """Runs `line` for the first question, then quotes its output; and answers the second question."""

    line = ""
    requests: list[Json] = []

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.path.endswith("/chat/completions"):
            self.send_error(404)
            return
        names = [tool["function"]["name"] for tool in request.get("tools", [])]
        bash = next((name for name in names if "qi-host" in name and name.endswith("_bash")), None)
        said = json.dumps(request["messages"])
        delta: Json = {"content": "A title"}
        if bash:
            self.requests.append(request)
            if "second question" in said:
                delta = {"content": "Still warm."}
            elif "output-42" in said:
                delta = {"content": "It printed output-42."}
            else:
                call = {"name": bash, "arguments": json.dumps({"command": self.line, "timeout": PATIENCE})}
                delta = {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": call}]}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool_calls" in delta else "stop"}
        usage = {"prompt_tokens": 1200, "completion_tokens": 34, "total_tokens": 1234}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for chunk in {"choices": [{"index": 0, "delta": delta}]}, {"choices": [end], "usage": usage}:
            self.wfile.write(f"data: {json.dumps({'id': 'c', **chunk})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def write(path: Path, content: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def set_up(home: Path, url: str) -> None:
    """Points opencode and mcode at the scripted model."""
    mock = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"m1": {"limit": LIMITS}}}
    opencode = {
        "model": "mock/m1",
        "enabled_providers": ["mock"],
        "autoupdate": False,
        "provider": {"mock": mock},
        "permission": {"*": "deny", "qi-host_*": "allow"},
    }
    env = {f"OPENCODE_DISABLE_{what}": "1" for what in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps(opencode)
    providers = {
        "opencode": {"api": "acp", "command": "opencode", "args": ["acp", "--pure"], "env": env},
        "minimax-code": {"env": {"MINIMAX_DATA_DIR": str(home / "mcode")}},
    }
    write(home / ".qi/agent/models.json", {"providers": providers})
    write(home / ".qi/agent/settings.json", {"autoTitle": False})
    custom = {
        "name": "mock",
        "kind": "custom",
        "enabled": True,
        "api": "openai-completions",
        "options": {"apiKey": "test", "baseURL": url, "authMode": "api-key"},
        "models": {"m1": {"limit": LIMITS}},
    }
    mcode = {"defaultModel": "custom_provider:mock/m1", "custom_provider": {"mock": custom}}
    write(home / "mcode/config.yaml", {**mcode, "dataContribution": {"enabled": False}})


def expect(terminal: int, text: str) -> None:
    seen, deadline = b"", time.monotonic() + PATIENCE
    while text.encode() not in seen:
        ready, _, _ = select.select([terminal], [], [], max(0, deadline - time.monotonic()))
        assert ready, f"{text!r} never came:\n{seen[-2000:].decode(errors='replace')}"
        seen += os.read(terminal, 65536)


def round_trip(qi: str, name: str, home: Path, env: dict[str, str]) -> str:
    pause = ROUND_TRIP[name] + 5 if os.environ.get("SLOW") else 0
    Model.line, Model.requests = f"echo x >> runs; sleep {pause}; echo output-$((6*7))", []
    terminal, side = pty.openpty()
    fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    command = [qi, "--provider", name, "first question"]
    process = subprocess.Popen(command, cwd=home / "work", env=env, stdin=side, stdout=side, stderr=side)
    try:
        expect(terminal, "It printed output-42.")
        os.write(terminal, b"second question\r")
        expect(terminal, "Still warm.")
    finally:
        process.terminate()
        process.wait()
    assert (home / "work/runs").read_text() == "x\n", "the command did not run exactly once"
    # A rebuilt session would hold the call as text.
    assert any(message.get("tool_calls") for message in Model.requests[-1]["messages"]), "the session was not warm"
    listing = subprocess.run([qi, "--list-models", name], cwd=home / "work", env=env, capture_output=True, text=True)
    return f"{len(Model.requests)} model requests\n{listing.stdout}"


def signed_out(qi: str, name: str, home: Path, env: dict[str, str]) -> str:
    command = [qi, "--provider", name, "-p", "hello"]
    run = subprocess.run(command, cwd=home / "work", env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert run.returncode == 1 and f"is signed out; run `qi bridge login {name}`" in run.stderr, run
    return run.stderr


def survivors(home: Path) -> list[str]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(home):
                found.append((process / "cmdline").read_text())
        except OSError:
            continue
    return found


def main() -> int:
    if not os.environ.get("QI_LIVE_ISOLATED"):
        os.environ["QI_LIVE_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv])
    set_interface_flags, up_and_running = 0x8914, 0x41
    fcntl.ioctl(socket.socket(), set_interface_flags, struct.pack("16sH22x", b"lo", up_and_running))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    qi = str(Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/debug/qi").resolve())
    failures = 0
    for name in sys.argv[2:] or [*ROUND_TRIP, *SIGNED_OUT]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            home = Path(folder).resolve()
            (home / "work").mkdir()
            set_up(home, f"http://127.0.0.1:{server.server_port}/v1")
            env = {"HOME": str(home), "PATH": os.environ["PATH"], "TERM": "xterm"}
            try:
                seen = (round_trip if name in ROUND_TRIP else signed_out)(qi, name, home, env)
                deadline = time.monotonic() + 5
                while left := survivors(home):
                    assert time.monotonic() < deadline, f"processes are left: {left}"
                    time.sleep(0.1)
                print(f"ok    {name}: {seen.strip()}", flush=True)
            except AssertionError as error:
                failures += 1
                print(f"FAIL  {name}: {error}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
