#!/bin/sh
# Installs the agent CLIs that the tests drive, with the Node that they need, under DIR.
set -eu

dir=${1:?usage: agents.sh DIR}/agents
packages="node@26.15.1
@openai/codex@0.177.4
@anthropic-ai/claude-code@2.1.359
@google/gemini-cli@0.72.0
opencode-ai@1.19.6"

if [ "$(cat "$dir/installed" 2>/dev/null)" != "$packages" ]; then
    rm -rf "$dir"
    mkdir -p "$dir"
    # shellcheck disable=SC2086
    npm install --prefix "$dir" --no-audit --no-fund --loglevel error $packages >&2
    echo "$packages" >"$dir/installed"
fi

echo "export SEKISHO_TEST_AGENTS='$(cd "$dir" && pwd)/node_modules/.bin'"
