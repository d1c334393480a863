#!/usr/bin/env bash
# Builds qi, has it change a file in a scratch folder, and checks the change.
#
# If a provider's key is set, such as ANTHROPIC_API_KEY, qi uses that provider. Otherwise the script sets up a small
# local model, which needs no account: about 7 GB to download once, and 5 GB of memory to run. Downloads are kept in
# ${XDG_CACHE_HOME:-~/.cache}/qi-first-task and in Hugging Face's own cache. Your ~/.qi is neither read nor changed.
set -euo pipefail

examples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/qi-first-task
weights=HuggingFaceTB/SmolLM3-3B
model=$cache/smollm3-3b.gguf

step() { printf '\n== %s\n' "$*"; }
has() { command -v "$1" >/dev/null; }
fail() {
    printf 'first-task: %s\n' "$*" >&2
    exit 1
}

install_server() {
    PATH=$PATH:$cache/llama/bin
    has llama-server && return
    local installer
    for installer in micromamba mamba conda; do
        has "$installer" || continue
        step "Installing llama.cpp with $installer"
        rm -rf "$cache/llama"
        "$installer" create --yes --quiet --prefix "$cache/llama" --override-channels --channel conda-forge \
            'llama.cpp=*=cpu*' >/dev/null
        return
    done
    fail "a local model needs llama-server. Do one of these, then run this script again:
  - install llama.cpp, for example with 'brew install llama.cpp'
  - install micromamba, mamba or conda, with which this script installs llama.cpp
  - export a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY"
}

install_model() {
    [ -f "$model" ] && return
    step "Downloading and converting $weights"
    python3 -m venv --clear "$cache/venv" ||
        fail "converting the model needs Python 3.10 or later with venv (on Debian: apt install python3-venv)"
    "$cache/venv/bin/pip" install --quiet --disable-pip-version-check gguf huggingface_hub ml_dtypes numpy safetensors
    # An interrupted conversion must not pass for a model next time.
    "$cache/venv/bin/python" "$examples/to_gguf.py" "$weights" "$model.part"
    mv "$model.part" "$model"
    rm -rf "$cache/venv"
}

has cargo || fail "building qi needs Rust; install it from https://rustup.rs"
has cc || fail "building qi needs a C compiler (on Debian: apt install build-essential)"
step "Building qi"
cd "$examples/../.."
# The same profile as `cargo test`, so that the two share their work.
qi=$(cargo build --locked --quiet --workspace --bin qi --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

scratch=$(mktemp -d)
QI_AGENT_HOME=$(mktemp -d)
trap 'rm -rf "$scratch" "$QI_AGENT_HOME"' EXIT
export QI_AGENT_HOME
unset QI_AGENT_CONFIG
cd "$scratch"

config() { printf '[server]\nhost = "localhost"\nport = %s\n\n[log]\nlevel = "info"\n' "$1"; }
config 8080 >config.toml
task='Change the port in config.toml to 9090.'
flags=(--print --verbose --no-stdin --max-turns 12)
if "$qi" --list-models 2>/dev/null | grep env: >/dev/null; then
    step "Using the provider whose key is set"
else
    mkdir -p "$cache"
    install_server
    install_model
    step "Using a local model, since no provider's key is set"
    # qi starts llama-server and stops it again. The model's own chat template leaves earlier calls out.
    export LLAMA_ARG_CHAT_TEMPLATE_FILE=$examples/smollm3.jinja LLAMA_ARG_CTX_SIZE=8192 LLAMA_ARG_N_PARALLEL=1
    # Always taking the likeliest word makes the run repeatable.
    export LLAMA_ARG_TOP_K=1
    flags+=(--model "llama/$model")
fi

echo "Before: $(grep port config.toml)"
step "Asking qi: $task"
"$qi" "${flags[@]}" "$task" || fail "qi ended with exit code $?"

step "Checking the result"
config 9090 | diff - config.toml || fail "config.toml is not as it should be"
echo "After: $(grep port config.toml)"
echo "qi made the change, and no other."
