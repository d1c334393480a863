#!/usr/bin/env python3
"""Builds and tests real projects with real toolchains, as commands of the model under the default sandbox.

usage: tests/live/sandbox.py [QI [FLAG...]]

Run it as a user who is not root, with cargo, npm, python3, uv, go, make, cc, git, curl and tmux on PATH. It downloads
packages from crates.io, npm and PyPI into a scratch home folder, so every cache starts out missing.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/bench"))

from provider import Provider, calls  # noqa: E402
from world import World  # noqa: E402

COMMIT = "git -c user.name=t -c user.email=t@t commit -q"
IDNA = (
    "python3 -m venv ../fetch && ../fetch/bin/pip download --no-cache-dir --no-binary idna idna==3.10 -d .. && "
    "tar xzf ../idna-3.10.tar.gz --strip-components=1"
)
GO_TEST = """package m
import ("net/http"; "net/http/httptest"; "testing")
func TestServer(t *testing.T) {
    server := httptest.NewServer(http.NotFoundHandler()); defer server.Close()
    if _, err := http.Get(server.URL); err != nil { t.Fatal(err) }
}"""

# Each case has a command that the user runs beforehand, and one for the model.
CASES = {
    "cargo, semver": (
        "curl -sSfL https://static.crates.io/crates/semver/semver-1.0.26.crate | tar xz --strip-components=1",
        "cargo test --tests",
    ),
    "npm, minimist": (
        "curl -sSfL https://registry.npmjs.org/minimist/-/minimist-1.2.8.tgz | tar xz --strip-components=1",
        "npm install && npx tape 'test/**/*.js'",
    ),
    "npm, with husky": (
        "git init -q && npm init -y && npm install husky && npx husky init && echo true >.husky/pre-commit",
        f"npm ci && git add package.json && {COMMIT} -m first",
    ),
    "pip in a venv, idna": (
        IDNA,
        "python3 -m venv .venv && .venv/bin/pip install . pytest pytest-xdist && .venv/bin/pytest -q -n 2",
    ),
    "uv, idna": (IDNA, "uv venv && uv pip install . pytest && uv run --no-project pytest -q"),
    "go, with a localhost server": (f"go mod init m && echo '{GO_TEST}' >m_test.go", "go vet && go test"),
    "make": ("echo 'int main(void) { return 0; }' >a.c && printf 'test: a\\n\\t./a\\n' >Makefile", "make -j2 test"),
    "a localhost server": (
        "true",
        "python3 -m http.server -b 127.0.0.1 48231 & curl -sSf --retry 9 --retry-connrefused 127.0.0.1:48231; kill $!",
    ),
    "a PTY": (
        "true",
        "script -qec 'test -t 0' /dev/null && tmux -S $(mktemp -u) new -d 'touch ran' && timeout 9 sh -c "
        "'until [ -e ran ]; do sleep 0.1; done'",
    ),
    "a process pool": ("true", "python3 -c 'import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]'"),
    "a commit in a worktree": (
        f"git init -q ../main && {COMMIT.replace('git', 'git -C ../main')} --allow-empty -m first && "
        "git -C ../main worktree add -q $PWD",
        f"touch a && git add a && git -c user.name=t -c user.email=t@t stash && git stash pop && {COMMIT} -m second",
    ),
}


def attempt(qi: Path, flags: list[str], preparation: str, command: str) -> str:
    """Returns what went wrong, or nothing."""
    world = World(qi.parent, Provider())
    own = {name: value for name, value in os.environ.items() if name not in ("CARGO_HOME", "GOPATH")}
    world.env = {**own, "HOME": str(world.home)}
    subprocess.run(preparation, shell=True, cwd=world.work, env=world.env, check=True, capture_output=True)
    world.provider.replies.extend(calls("bash", {"command": command}))
    output, _ = world.start("--mode", "json", "go", *flags, program=qi.name).communicate()
    events = [json.loads(line) for line in output.splitlines()]
    (end,) = (event for event in events if event["kind"] == "tool_end")
    is_confined = any(event["kind"] == "sandbox" for event in events)
    is_noticed = any(sign in end["text"].lower() for sign in ["sandbox", "permission denied", "read-only", "hardlink"])
    return (
        "" if is_confined and end["data"]["status"] == "ok" and not is_noticed else end["text"][-1500:] or "no output"
    )


def main() -> None:
    assert os.geteuid() != 0, "run this as a user who is not root"
    qi = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/debug/qi").resolve()
    failures = 0
    for name, (preparation, command) in CASES.items():
        fault = attempt(qi, sys.argv[2:], preparation, command)
        print(f"FAILED {name}\n{fault}" if fault else f"ok     {name}", flush=True)
        failures += bool(fault)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
