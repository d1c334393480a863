#!/usr/bin/env bash
# A tool-using task against a real llama-server: over each API that it speaks, then through `--model llama/FILE`.
#
# usage: tests/live/llama.sh MODEL.gguf
#   LLAMA_SERVER  the server (default: llama-server on PATH)
#   QI            the binary (default: target/debug/qi)
#   TEMPLATE      a chat template with tools (default: tests/live/tools.jinja, which suits SmolLM2)
#   PORT          a free loopback port (default: 18080)
#
# docs/examples/to_gguf.py makes a model that is just good enough.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
model=$(realpath "${1:?usage: $0 MODEL.gguf}")
server=$(realpath -s "$(command -v "${LLAMA_SERVER:-llama-server}")")
qi=$(realpath "${QI:-$here/../../target/debug/qi}")
port=${PORT:-18080}
root=$(mktemp -d)
pid=
trap '[ -z "$pid" ] || kill "$pid"; rm -rf "$root"' EXIT

# The server that qi starts reads these too.
LLAMA_ARG_CHAT_TEMPLATE_FILE=$(realpath "${TEMPLATE:-$here/tools.jinja}")
export LLAMA_ARG_CHAT_TEMPLATE_FILE LLAMA_ARG_CTX_SIZE=4096 LLAMA_ARG_N_PARALLEL=1 LLAMA_ARG_TOP_K=1
export QI_AGENT_HOME=$root/agent
mkdir "$QI_AGENT_HOME"
cat >"$QI_AGENT_HOME/models.json" <<JSON
{"providers": {
  "local": {"baseUrl": "http://127.0.0.1:$port/v1", "models": [
    {"id": "openai-completions", "api": "openai-completions", "contextWindow": 4096, "maxTokens": 100},
    {"id": "openai-responses", "api": "openai-responses", "contextWindow": 4096, "maxTokens": 100},
    {"id": "anthropic-messages", "api": "anthropic-messages", "contextWindow": 4096, "maxTokens": 100}
  ]},
  "llama": {"models": [{"id": "$model", "maxTokens": 100}]}
}}
JSON

failures=0
try() {
    local work status=0
    work=$(mktemp -d "$root/work.XXXXXX")
    SECONDS=0
    (cd "$work" && PATH=$(dirname "$server"):$PATH timeout 600 "$qi" --mode json --no-stdin --no-session -nc -ns \
        --model "$1" -t write --system-prompt "You are a coding agent. Use the tools." \
        "Create a file hello.txt that contains the text: hello world") >"$work.jsonl" || status=$?
    if [ "$status" = 0 ] && grep -qi "hello world" "$work/hello.txt"; then
        echo "ok    $1 (${SECONDS}s) $(tail -n 1 "$work.jsonl" | grep -o '"usage":{[^}]*}')"
    else
        echo "FAIL  $1 (exit $status)"
        grep -v '_delta"' "$work.jsonl"
        failures=$((failures + 1))
    fi
}

"$server" -m "$model" --jinja --host 127.0.0.1 --port "$port" >"$root/server.log" 2>&1 &
pid=$!
until curl -fs --noproxy '*' "http://127.0.0.1:$port/health" >/dev/null; do
    kill -0 "$pid" 2>/dev/null || { pid= && tail "$root/server.log" && exit 1; }
    sleep 1
done
for api in openai-completions openai-responses anthropic-messages; do
    try "local/$api"
done
kill "$pid"
wait "$pid" || true
pid=

try "llama/$model"
exit $((failures > 0))
