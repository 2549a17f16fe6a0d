#!/bin/sh
# Installs official Python clients under DIR: the providers', which the gate's tests drive, and
# those of CloudEvents, MCP and OTLP, which read what Sekisho writes.
set -eu

dir=${1:?usage: clients.sh DIR}/clients
packages="anthropic==2.25.0 google-genai==3.12.0 openai==3.77.0"
packages="$packages cloudevents==2.2.0 grpcio==1.86.1 mcp==2.4.1 opentelemetry-proto==1.46.2"

if [ "$(cat "$dir/installed" 2>/dev/null)" != "$packages" ]; then
    rm -rf "$dir"
    python3 -m venv "$dir" >&2
    # shellcheck disable=SC2086
    "$dir/bin/pip" install --quiet --disable-pip-version-check $packages >&2
    echo "$packages" >"$dir/installed"
fi

echo "export SEKISHO_TEST_CLIENTS='$(cd "$dir" && pwd)'"
