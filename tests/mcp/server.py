"""A stand-in MCP server on stdio, or with the argument `http` on a loopback port that it prints.

It appends its process id and every message it gets to the file that LOG names.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
NAMES = [
    "echo",
    "env",
    "picture",
    "structured",
    "fail",
    "flood",
    "progress",
    "wait",
    "freeze",
    "crash",
    "grow",
    "spawn",
]
NAMES += os.environ.get("EXTRA", "").split()
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
sessions = []


def log(entry):
    with open(os.environ["LOG"], "a") as file:
        file.write(json.dumps(entry) + "\n")


def said(text):
    return {"content": [{"type": "text", "text": text}]}


def call(name, params, notify):
    text = params["arguments"].get("text", "")
    match name:
        case "env":
            return said(os.environ.get(text, "unset"))
        case "picture":
            audio = {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}
            return {"content": [{"type": "image", "mimeType": "image/png", "data": PIXEL}, audio]}
        case "structured":
            return {"content": [], "structuredContent": {"degrees": 21}}
        case "fail":
            return {**said("no such row"), "isError": True}
        case "flood":
            return said("row\n" * 100_000)
        case "progress":
            step = {"progressToken": params["_meta"]["progressToken"], "progress": 1, "total": 2, "message": "half"}
            notify("notifications/progress", step)
            while not os.path.exists(text):
                threading.Event().wait(0.005)
        case "wait":
            return None
        case "freeze":
            threading.Event().wait()
        case "crash":
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(7)
        case "grow":
            NAMES.append("grown")
            notify("notifications/tools/list_changed", {})
        case "spawn":
            log({"pid": subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL).pid})
        case "ask":
            fields = {"name": {"type": "string", "default": "Ann"}, "age": {"type": "integer"}}
            form = {"message": "Who is there?", "requestedSchema": {"type": "object", "properties": fields}}
            print(json.dumps({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": form}), flush=True)
            return said(json.dumps(json.loads(sys.stdin.readline())["result"], sort_keys=True))
        case "forget":
            sessions.append(str(len(sessions)))
    return said(f"{name}:{text}")


def answer(message, notify):
    log(message)
    params = message.get("params") or {}
    match message.get("method"):
        case "initialize":
            sessions.append(str(len(sessions)))
            return {
                "protocolVersion": os.environ.get("VERSION", params["protocolVersion"]),
                "capabilities": {"tools": {"listChanged": True}, "resources": {}, "prompts": {}},
                "serverInfo": {"name": "stand-in", "version": "1"},
            }
        case "tools/list" if "grown" in NAMES and os.environ.get("MUTE_ONCE_GROWN"):
            log({"mute": True})
            threading.Event().wait()
        case "tools/list":
            at = int(params.get("cursor", 0))
            tools = [
                {"name": name, "description": f"Does {name}", "inputSchema": SCHEMA} for name in NAMES[at : at + 5]
            ]
            # The last page points back at the second.
            return {"tools": tools, "nextCursor": str(at + 5) if at + 5 < len(NAMES) else "5"}
        case "tools/call":
            return call(params["name"], params, notify)
        case "resources/list":
            return {"resources": [{"uri": "note://one", "name": "First note"}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": "buy milk"}]}
        case "prompts/list":
            return {
                "prompts": [{"name": "review", "arguments": [{"name": "file", "required": True}, {"name": "focus"}]}]
            }
        case "prompts/get":
            text = "Review {file} for {focus}".format_map({"focus": "all", **params["arguments"]})
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        case "ping":
            return {}


def handle(message, send):
    result = answer(message, lambda method, params: send({"jsonrpc": "2.0", "method": method, "params": params}))
    if result is not None:
        send({"jsonrpc": "2.0", "id": message["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_GET(self):
        self.head(405)

    def do_DELETE(self):
        log({"method": "DELETE"})
        self.head(200)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_first = message.get("method") == "initialize"
        if self.path != "/mcp/":
            self.head(307, location="/mcp/")
        elif self.headers["authorization"] != "Bearer a-token-for-the-stand-in":
            self.head(401, www_authenticate='Bearer resource_metadata="/oauth"')
        elif not is_first and (
            self.headers["mcp-session-id"] != sessions[-1] or not self.headers["mcp-protocol-version"]
        ):
            self.head(404)
        elif "id" not in message:
            log(message)
            self.head(202)
        elif message["method"] == "tools/call":
            self.head(200, content_type="text/event-stream")
            self.wfile.write(b"id: 0\ndata: \n\n")
            handle(message, lambda reply: self.wfile.write(f"data: {json.dumps(reply)}\n\n".encode()))
        else:
            replies = []
            handle(message, replies.append)
            self.head(200, content_type="application/json", mcp_session_id=sessions[-1])
            self.wfile.write(json.dumps(replies[0]).encode())

    def log_message(self, *_):
        pass


log({"pid": os.getpid()})
if sys.argv[1:] == ["http"]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    log({"port": server.server_port})
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()
else:
    print("a banner that is not JSON", flush=True)
    for line in sys.stdin:
        handle(json.loads(line), lambda reply: print(json.dumps(reply), flush=True))
