"""A scratch home and project, and qi timed in it through each of its interfaces."""

import fcntl
import json
import os
import pty
import select
import statistics
import struct
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from provider import APIS, LAST_WORD, Provider

INTERFACES = ["-p", "json", "repl", "tui", "acp"]
# What each terminal front end draws once it takes input.
READY = {"repl": b"\x1b[?2004h", "tui": b"\x1b[?2026l"}


class Terminal:
    def __init__(self, master: int, process: subprocess.Popen[bytes]) -> None:
        self.master, self.process = master, process

    def until(self, sign: bytes) -> None:
        seen = b""
        while sign not in seen:
            assert select.select([self.master], [], [], 120)[0], f"no {sign!r} after {seen[-300:]!r}"
            seen = seen[-100:] + os.read(self.master, 1 << 16)

    def key_to_paint(self) -> float:
        """The median of twenty keys, typed at a person's pace."""
        times = []
        for _ in range(20):
            pause = time.perf_counter() + 0.033
            while (left := pause - time.perf_counter()) > 0:
                if select.select([self.master], [], [], left)[0]:
                    os.read(self.master, 1 << 16)
            began = time.perf_counter()
            os.write(self.master, "ж".encode())
            self.until("ж".encode())
            times.append(time.perf_counter() - began)
        return statistics.median(times)


class World:
    def __init__(self, binaries: Path, provider: Provider, api: str = APIS[0]) -> None:
        self.binaries, self.provider = binaries, provider
        self.folder = tempfile.TemporaryDirectory()
        self.home = Path(self.folder.name).resolve()
        self.work, self.agent = self.home / "work", self.home / ".qi/agent"
        self.work.mkdir()
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "TERM": "xterm-256color"}
        self.settings()
        mock = {"baseUrl": provider.url, "api": api, "apiKey": "none", "models": [{"id": "m", "contextWindow": 10**9}]}
        self.write("models.json", json.dumps({"providers": {"mock": mock}}))

    def write(self, name: str, text: str) -> None:
        (self.agent / name).parent.mkdir(parents=True, exist_ok=True)
        (self.agent / name).write_text(text)

    def session(self, entries: Iterable[dict[str, Any]]) -> Path:
        """Writes a session of one branch, in which an entry's id is its number."""
        header = {"type": "session", "version": 3, "id": "s", "cwd": str(self.work)}
        lines = [{**entry, "id": str(n), "parentId": str(n - 1) if n else None} for n, entry in enumerate(entries)]
        self.write("sessions/0_s.jsonl", "".join(f"{json.dumps(line)}\n" for line in [header, *lines]))
        return self.agent / "sessions/0_s.jsonl"

    def settings(self, **more: Any) -> None:
        # The scripted model makes one call a thousand times.
        usual = {"defaultProvider": "mock", "defaultModel": "m", "autoTitle": False, "maxRepeats": 0}
        self.write("settings.json", json.dumps(usual | more))

    def start(self, *args: str, program: str = "qi", **streams: Any) -> subprocess.Popen[bytes]:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **streams}
        return subprocess.Popen([self.binaries / program, *args], cwd=self.work, env=self.env, **streams)

    def command(self, *args: str) -> float:
        """Seconds from start to exit."""
        began = time.perf_counter()
        process = self.start(*args)
        process.communicate()
        assert process.returncode == 0, f"qi {' '.join(args)} exited with {process.returncode}"
        return time.perf_counter() - began

    @contextmanager
    def terminal(self, interface: str, *args: str) -> Iterator[Terminal]:
        master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        program = "qi-tui" if interface == "tui" else "qi"
        process = self.start(*args, program=program, stdin=slave, stdout=slave, stderr=slave, start_new_session=True)
        os.close(slave)
        try:
            yield Terminal(master, process)
        finally:
            process.kill()
            process.wait()
            os.close(master)

    def over_acp(self) -> None:
        process = self.start("--mode", "acp", stdin=subprocess.PIPE)

        def ask(method: str, **params: Any) -> Any:
            assert process.stdin and process.stdout
            process.stdin.write(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
            )
            process.stdin.flush()
            return json.loads(next(line for line in process.stdout if b'"method"' not in line[:40]))["result"]

        ask("initialize", protocolVersion=1)
        session = ask("session/new", cwd=str(self.work), mcpServers=[])["sessionId"]
        assert (
            ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])["stopReason"]
            == "end_turn"
        )
        process.communicate()

    def task(self, replies: list[bytes], interface: str = "-p", *args: str) -> float:
        """Seconds from start until the program has exited or, on a terminal, has drawn the last word."""
        self.provider.replies.extend(replies)
        began = time.perf_counter()
        if interface in READY:
            with self.terminal(interface, "go", *args) as terminal:
                terminal.until(LAST_WORD.encode())
                taken = time.perf_counter() - began
        elif interface == "acp":
            self.over_acp()
            taken = time.perf_counter() - began
        else:
            taken = self.command("-p" if interface == "-p" else "--mode=json", "go", *args)
        assert not self.provider.replies, "qi stopped before the script's end"
        assert b'"content":"Error' not in self.provider.last_request, self.provider.last_request[-400:]
        return taken
