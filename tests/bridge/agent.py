#!/usr/bin/env python3
"""An ACP agent that plays $SCRIPT/script.json, and notes all that happens to it in $SCRIPT/log.jsonl.

`turns` holds a list of steps for each prompt, counted over all of the test's processes. Each step is an object with
one key, the name of a `step_` method. The other keys of the script are described where they are read.
"""

import http.client
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

Json = dict[str, Any]
FOLDER = Path(os.environ["SCRIPT"])
SCRIPT: Json = json.loads((FOLDER / "script.json").read_text())
SIGNED_OUT = FOLDER / "signed-out"
OUTPUT = threading.Lock()


def note(kind: str, **facts: Any) -> None:
    with open(FOLDER / "log.jsonl", "ab", buffering=0) as log:
        log.write(json.dumps({"kind": kind, "pid": str(os.getpid()), **facts}).encode() + b"\n")


def send(**message: Any) -> None:
    with OUTPUT:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind: str, **fields: Any) -> None:
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


class Refusal(Exception):
    """Its arguments are a JSON-RPC error's code and message."""


class Agent:
    def __init__(self) -> None:
        # Each model may have `efforts` and `tiers`, or be `refused`.
        self.models: Json = SCRIPT.get("models", {"m": {}})
        self.chosen = {"model": next(iter(self.models), "")}
        self.server: Json = {}
        self.cancelled = threading.Event()
        self.answers: queue.Queue[Json] = queue.Queue()
        self.result: Json = {}
        self.listing = threading.Lock()

    def connect(self, method: str, body: Json | None = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(urlparse(self.server["url"]).netloc)
        headers = {header["name"]: header["value"] for header in self.server["headers"]}
        connection.request(method, "/mcp", json.dumps({"jsonrpc": "2.0", **body}) if body else None, headers)
        return connection

    def mcp(self, method: str, **params: Any) -> Any:
        return json.load(self.connect("POST", {"id": 1, "method": method, "params": params}).getresponse())["result"]

    def list_tools(self) -> None:
        note("tools", names=[tool["name"] for tool in self.mcp("tools/list")["tools"]])

    def follow(self, stream: http.client.HTTPResponse) -> None:
        for line in stream:
            if b"tools/list_changed" in line:
                with self.listing:
                    self.list_tools()

    def options(self) -> Json:
        if SCRIPT.get("older"):
            listed = [{"modelId": name, "name": name} for name in self.models]
            return {"models": {"currentModelId": self.chosen["model"], "availableModels": listed}}
        model = self.models.get(self.chosen["model"], {})
        values = {"model": self.models, "thinkingEffort": model.get("efforts"), "context_window": model.get("tiers")}
        options = [
            {"id": key, "currentValue": self.chosen.get(key, [*names][0]), "options": [{"value": n} for n in names]}
            for key, names in values.items()
            if names
        ]
        return {"configOptions": options}

    def on_initialize(self, _: Json) -> Json:
        capabilities = {
            "mcpCapabilities": {"http": SCRIPT.get("http", True)},
            "promptCapabilities": {"image": SCRIPT.get("images", False)},
            "auth": {"logout": {}} if SCRIPT.get("logout") else {},
        }
        return {"protocolVersion": 1, "agentCapabilities": capabilities, "authMethods": SCRIPT.get("auth", [])}

    def on_authenticate(self, _: Json) -> Json:
        send(method="_vendor/authUrl", params={"authUrl": "https://vendor.test/authorize"})
        SIGNED_OUT.unlink()
        return {}

    def on_logout(self, _: Json) -> Json:
        SIGNED_OUT.touch()
        return {}

    def on_new(self, params: Json) -> Json:
        if SIGNED_OUT.exists():
            raise Refusal(-32000, "Authentication required")
        if "broken" in SCRIPT:
            raise Refusal(-32603, SCRIPT["broken"])
        for self.server in params["mcpServers"]:
            note("greeted", **self.mcp("initialize", protocolVersion="2025-06-18"))
            self.list_tools()
            if SCRIPT.get("follows"):
                threading.Thread(target=self.follow, args=[self.connect("GET").getresponse()], daemon=True).start()
        return {"sessionId": "s", **self.options()}

    def on_set_config_option(self, params: Json) -> Json:
        if params["configId"] == "model":
            if self.models[params["value"]].get("refused"):
                raise Refusal(-32602, "Invalid model reasoning")
            self.chosen = {}
        self.chosen[params["configId"]] = params["value"]
        return self.options()

    def on_set_model(self, params: Json) -> Json:
        self.chosen = {"model": params["modelId"]}
        return {}

    def on_prompt(self, _: Json) -> Json:
        played = (FOLDER / "log.jsonl").read_text().count('{"kind": "turn"')
        note("turn", **self.chosen)
        self.result = {"stopReason": "end_turn"}
        for step in SCRIPT["turns"][played]:
            ((name, argument),) = step.items()
            getattr(self, f"step_{name}")(argument)
        return {"stopReason": "cancelled"} if self.cancelled.is_set() else self.result

    def step_say(self, text: str) -> None:
        update("agent_message_chunk", content={"type": "text", "text": text})

    def step_think(self, text: str) -> None:
        update("agent_thought_chunk", content={"type": "text", "text": text})

    def step_call(self, call: list[Any]) -> None:
        update("tool_call", toolCallId="host", title=f"mcp__qi_host__{call[0]}")
        note("result", **self.mcp("tools/call", name=call[0], arguments=call[1]))
        # qi answers as soon as it has served a new list, which may not have been noted yet.
        with self.listing:
            pass

    def step_together(self, calls: list[list[Any]]) -> None:
        threads = [threading.Thread(target=self.step_call, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def step_impatient(self, how: str) -> None:
        """Starts a command that makes `started` and waits for `go`, and then stops waiting for it."""
        arguments = {"command": "echo x >> started; until [ -e go ]; do sleep 0.01; done; echo finally"}
        call = self.connect(
            "POST", {"id": 7, "method": "tools/call", "params": {"name": "bash", "arguments": arguments}}
        )
        while not (FOLDER / "work/started").exists():
            time.sleep(0.01)
        if how == "leaves":
            call.close()
        elif how == "withdraws":
            self.step_withdraw(7)
        else:
            note("result", **json.load(call.getresponse())["result"])
        self.cancelled.wait()
        (FOLDER / "work/go").touch()

    def step_withdraw(self, request: int) -> None:
        self.connect("POST", {"method": "notifications/cancelled", "params": {"requestId": request}}).getresponse()

    def step_native(self, title: str) -> None:
        update("tool_call", toolCallId="own", title=title)
        self.cancelled.wait()

    def step_permission(self, call: Json) -> None:
        options = [{"optionId": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
        self.step_request(["session/request_permission", {"toolCall": call, "options": options}])

    def step_request(self, request: list[Any]) -> None:
        send(id="mine", method=request[0], params=request[1])
        note("answer", **self.answers.get())

    def step_fill(self, counts: list[int]) -> None:
        update("usage_update", used=counts[0], size=counts[1])

    def step_end(self, result: Json) -> None:
        self.result.update(result)

    def step_refuse(self, error: list[Any]) -> None:
        raise Refusal(*error)

    def step_crash(self, words: str) -> None:
        print(words, file=sys.stderr, flush=True)
        os._exit(3)

    def step_fork(self, _: None) -> None:
        note("child", child=str(subprocess.Popen(["sleep", "600"]).pid))

    def step_until_cancelled(self, _: None) -> None:
        self.cancelled.wait()

    def step_raw(self, line: str) -> None:
        print(line, flush=True)

    def step_repeat(self, count: int) -> None:
        self.step_say("x" * count)

    def step_hang(self, _: None) -> None:
        threading.Event().wait()

    def serve(self, message: Json) -> None:
        try:
            send(id=message["id"], result=getattr(self, "on_" + message["method"].split("/")[-1])(message["params"]))
        except Refusal as refusal:
            send(id=message["id"], error={"code": refusal.args[0], "message": refusal.args[1]})

    def run(self) -> None:
        print("A banner, which is no JSON.", flush=True)
        for line in sys.stdin:
            message = json.loads(line)
            if "method" not in message:
                self.answers.put(message)
                continue
            note(message["method"], **message["params"])
            if message["method"] == "session/cancel":
                self.cancelled.set()
                continue
            self.cancelled.clear()
            threading.Thread(target=self.serve, args=[message], daemon=True).start()
        # Like some real agents, it outlives its input.
        time.sleep(60)


note("start", args=sys.argv[1:], env=dict(os.environ), cwd=os.getcwd(), files=os.listdir())
if "login" in sys.argv:
    print("Open https://vendor.test/device", flush=True)
    time.sleep(600 if SCRIPT.get("slowLogin") else 0)
    SIGNED_OUT.unlink(missing_ok=True)
elif "logout" in sys.argv:
    SIGNED_OUT.touch()
else:
    Agent().run()
