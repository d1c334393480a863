#!/usr/bin/env python3
"""Runs the same extensions under the Python qi and under qi, and compares what they see and what they cause.

usage: tests/live/original.py ORIGINAL [QI] [CASE...]

ORIGINAL is the `qi` script of qi-coding-agent 0.1.0, and QI is target/debug/qi by default. Both run in a network
namespace that has only loopback, so this needs Linux and `unshare`. A difference that INTENDED does not explain is
printed, and makes the exit code 1.
"""

import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import zip_longest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/extensions/fixtures"


def bash(command):
    return ("bash", {"command": command})


# Each fixture, with the model's replies: a text, or a list of tool calls.
CASES = {
    "recorder": [[bash("true"), bash("exit 3")], "Done."],
    "patches": [[bash("echo one"), bash("echo forbidden")], "Done."],
    "chain": [[bash("echo allow"), bash("echo deny"), bash("echo crash")], "Done."],
    "tools": [
        [(name, {"text": "x"}) for name in ("short", "long", "rich", "refusing", "crashing", "grow")],
        [("prepared", {"old": "y"}), ("meet", {"text": "first"}), ("meet", {"text": "second"})],
        "Done.",
    ],
    "contexts": [[("look", {})], "Done."],
    "state": ["Done."],
    "messages": [[bash("echo one")], "One.", "Two."],
    "child": [[("delegate", {})], [bash("echo one")], "The child's answer.", "Done."],
    "services": ["Done."],
    "quick_start": [[("welcome", {"name": "you"}), bash("rm -rf nothing")], "Done."],
}

WORDING = "the wording of prompts, results and errors"

# Where the two may differ, by the path of the difference. docs/extensions.md lists these for users.
INTENDED = {
    r"recorder/notes/before_provider_request/.*": "the real body, with no key",
    r"recorder/notes/(before_provider_headers|after_provider_response)/.*": "the real headers and status",
    r"recorder/notes/project_trust/0/hasUi": "every key has its twin",
    r"recorder/notes/session_start/0/reason": "the first session's reason is startup",
    r"recorder/(notes/session_shutdown|order/38)": "session_shutdown always fires",
    r"recorder/notes/(tool_execution_end/1/result|tool_result/1/result|message_end/2/message/content)": WORDING,
    r"recorder/(notes/context/1/messages/4/content|requests/1/messages/[34]/1)": WORDING,
    r"(chain/requests/1/messages/[45]|quick_start/requests/1/messages/4|tools/requests/\d/messages/7)/1": WORDING,
    r"contexts/notes/(guard/0/1|prompt options/0/(tools.*|base_prompt_source))": WORDING,
    r"contexts/notes/prompt options/0/(append_system_prompt|context_files)": "an empty value in place of None",
    r"contexts/notes/usage/0/(tokens|percent)": "the context's size counts the prompt and tools",
    r"contexts/notes/(run/0/2|tool place/0/2)": "there is always a signal",
    r"patches/answer": "message_end changes the answer too",
    r"patches/requests/1/messages/.*": "a context patch lasts one request, and message_end changes results too",
    r"tools/requests/[12]/tools/.*": "a new tool is offered in the next request",
    r"state/notes/(branch|said)/0/.*": "the answer is in the session by agent_end",
    r"messages/(requests/2/messages/[67].*|notes/settled|order/1)": "next_turn goes with a follow-up too",
    r"child/(notes/agent_end|order)/.*": "a child run fires only tool and provider events",
    r"services/(notes/(set_model/0/0|model_select/(0/model|1))|order/1[34])": "set_model refuses an unknown provider",
    r"services/notes/(now/0/0|\w+_select/0/session)": "the model and session are current during session_start",
    r"services/notes/tools/0/powershell": "powershell is only on Windows",
}


class Provider(BaseHTTPRequestHandler):
    replies, requests = [], []

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.requests.append(
            {
                "messages": [[message["role"], message.get("content") or ""] for message in body["messages"]],
                "tools": sorted({tool["function"]["name"] for tool in body.get("tools", [])} - {"powershell"}),
                "patched": [body["model"], body.get("seed"), self.headers.get("x-added")],
            }
        )
        reply = self.replies.pop(0) if self.replies else "Unscripted."
        delta, finish = {"role": "assistant", "content": reply}, "stop"
        if isinstance(reply, list):
            calls = [{"name": name, "arguments": json.dumps(args)} for name, args in reply]
            calls = [
                {"index": at, "id": f"call_{len(self.requests)}_{at}", "type": "function", "function": call}
                for at, call in enumerate(calls)
            ]
            delta, finish = {"role": "assistant", "tool_calls": calls}, "tool_calls"
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for choice in ({"delta": delta}, {"delta": {}, "finish_reason": finish}):
            chunk = {"id": "1", "object": "chat.completion.chunk", "model": "m", "choices": [{"index": 0, **choice}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def observe(program, case, port):
    """One run in a fresh home: what the extension noted, what the model was sent, and how it ended."""
    Provider.replies[:], Provider.requests[:] = CASES[case], []
    with tempfile.TemporaryDirectory() as root:
        agent, work = Path(root, "home/.qi/agent"), Path(root, "work")
        folder = agent / "extensions" / case
        folder.mkdir(parents=True)
        work.mkdir()
        shutil.copy(FIXTURES / f"{case}.py", folder / "extension.py")
        shutil.copy(FIXTURES / "probe.py", folder)
        models = [{"id": name, "contextWindow": 50000, "reasoning": name == "other"} for name in ("m", "other")]
        mock = {"baseUrl": f"http://127.0.0.1:{port}/v1", "api": "openai-completions", "apiKey": "none"}
        (agent / "models.json").write_text(json.dumps({"providers": {"mock": {**mock, "models": models}}}))
        (agent / "settings.json").write_text(json.dumps({"defaultProvider": "mock", "defaultModel": "m"}))
        (agent / "SYSTEM.md").write_text("The system prompt.")
        env = {"HOME": f"{root}/home", "PATH": "/usr/bin:/bin", "PYTHONPATH": str(folder)}
        env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
        command = [program, "--name", "Trial", "-p", "go"]
        ran = subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
        notes = work / "notes.jsonl"
        notes = [json.loads(line) for line in notes.read_text().splitlines()] if notes.exists() else []
        # Only qi fires message_end for the user's message, which would shift every note after it.
        notes = [note for note in notes if note[0] != "message_end" or note[1]["message"]["role"] != "user"]
        by_label = {}
        for label, value in notes:
            by_label.setdefault(label, []).append(value)
        seen = {"exit": ran.returncode, "answer": ran.stdout.decode().strip(), "requests": Provider.requests}
        seen.update(notes=by_label, order=[label for label, _ in notes])
        # Each program adds lines of its own to the system prompt.
        text = re.sub(r'The system prompt\.[^"]*', "", json.dumps(seen).replace(root, ""))
        return json.loads(re.sub(r"(\d{8}T\d{6}_)?[0-9a-f]{12}(?![0-9a-f])|\d{10}\.\d+", "0", text))


def differences(path, theirs, ours):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            yield from differences(f"{path}/{key}", theirs.get(key, "(absent)"), ours.get(key, "(absent)"))
    elif isinstance(theirs, list) and isinstance(ours, list):
        for at, pair in enumerate(zip_longest(theirs, ours, fillvalue="(absent)")):
            yield from differences(f"{path}/{at}", *pair)
    elif theirs != ours:
        yield path, theirs, ours


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if "QI_ISOLATED" not in os.environ:
        os.execvpe("unshare", ["unshare", "-rn", sys.executable, *sys.argv], {**os.environ, "QI_ISOLATED": "1"})
    # SIOCSIFFLAGS with IFF_UP: a new namespace's loopback starts out down.
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
    programs = [os.path.abspath(path) for path in [*sys.argv[1:], ROOT / "target/debug/qi"][:2]]
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    unexplained = 0
    for case in sys.argv[3:] or CASES:
        theirs, ours = (observe(program, case, server.server_port) for program in programs)
        reasons = set()
        for path, old, new in differences(case, theirs, ours):
            reason = next((reason for pattern, reason in INTENDED.items() if re.fullmatch(pattern, path)), None)
            reasons.add(reason or "UNEXPLAINED")
            if not reason:
                unexplained += 1
                print(f"  {path}\n    original: {old!r:.900}\n    qi:       {new!r:.900}")
        counts = f"{len(ours['order'])} notes, {len(ours['requests'])} requests"
        print(f"{case} ({counts}): {'; '.join(sorted(reasons)) or 'the same'}", flush=True)
    sys.exit(1 if unexplained else 0)


if __name__ == "__main__":
    main()
