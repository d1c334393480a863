"""A provider that plays replies which were encoded beforehand, so that its own time stays small."""

import json
import socket
import ssl
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any

APIS = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"]
LAST_WORD = "FINISHED"


def stream(events: Iterable[Any]) -> bytes:
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


def say(deltas: int = 0, api: str = APIS[0]) -> bytes:
    """Paragraphs of `deltas` words, then LAST_WORD."""
    words = [f"word{n}" + ("\n\n" if n % 50 == 49 else " ") for n in range(deltas)] + [LAST_WORD + "\n"]
    events: list[Any]
    if api == "openai-completions":
        events = [{"choices": [{"index": 0, "delta": {"content": word}}]} for word in words]
        events += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]
    elif api == "openai-responses":
        item = {"type": "message", "id": "m", "role": "assistant", "content": []}
        events = [{"type": "response.output_item.added", "output_index": 0, "item": item}]
        events += [{"type": "response.output_text.delta", "output_index": 0, "delta": word} for word in words]
        events += [{"type": "response.completed", "response": {"status": "completed"}}]
    elif api == "anthropic-messages":
        events = [{"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}]
        events += [
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in words
        ]
        events += [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]
    else:
        events = [{"candidates": [{"content": {"parts": [{"text": word}]}}]} for word in words]
        events += [{"candidates": [{"finishReason": "STOP"}]}]
    return stream(events)


def trickle(start: str, piece: str) -> Iterator[bytes]:
    """`start`, then `piece` fifty times a second for as long as anyone listens."""
    yield b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
    for text in chain([start], repeat(piece)):
        yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': text}}]})}\n\n".encode()
        time.sleep(0.02)


def calls(tool: str, args: dict[str, Any], count: int = 1) -> list[bytes]:
    """`count` turns of one call each, then an answer."""

    def call(n: int) -> bytes:
        one = {"index": 0, "id": f"call_{n}", "function": {"name": tool, "arguments": json.dumps(args)}}
        return stream([{"choices": [{"index": 0, "delta": {"tool_calls": [one]}, "finish_reason": "tool_calls"}]}])

    return [*map(call, range(count)), say()]


class Provider:
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.replies: deque[bytes | Iterator[bytes]] = deque()
        self.last_request = b""
        self.asked = threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.listener.getsockname()[1]}/v1"
        threading.Thread(target=self.accept, args=[tls], daemon=True).start()

    def accept(self, tls: ssl.SSLContext | None) -> None:
        while True:
            threading.Thread(target=self.serve, args=[self.listener.accept()[0], tls], daemon=True).start()

    def serve(self, connection: socket.socket, tls: ssl.SSLContext | None) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            connection = tls.wrap_socket(connection, server_side=True) if tls else connection
            reader, length = connection.makefile("rb"), 0
            while line := reader.readline():
                if line.lower().startswith(b"content-length:"):
                    length = int(line[15:])
                elif line == b"\r\n":
                    self.last_request = reader.read(length)
                    self.asked.set()
                    reply = self.replies.popleft()
                    for piece in [reply] if isinstance(reply, bytes) else reply:
                        connection.sendall(piece)
        except OSError:
            pass
        connection.close()


def secure_provider(folder: Path) -> tuple[Provider, Path]:
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(
        [*request.split(), *extensions.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return Provider(context), certificate
