#!/bin/sh
# Installs an OpenAPI validator under DIR, and jq for the examples of docs/api.md. Needs micromamba
# and curl.
set -eu

mkdir -p "${1:?usage: api.sh DIR}"
dir=$(cd "$1" && pwd)/api
validator=openapi-spec-validator==0.9.0
jq=jq=1.8.1

if [ "$(cat "$dir/installed" 2>/dev/null)" != "$validator $jq" ]; then
    rm -rf "$dir"
    python3 -m venv "$dir" >&2
    "$dir/bin/pip" install --quiet --disable-pip-version-check "$validator" >&2
    micromamba create --yes --quiet --prefix "$dir/jq" --channel conda-forge "$jq" >&2
    ln -s "$dir/jq/bin/jq" "$(command -v curl)" "$dir/bin"
    echo "$validator $jq" >"$dir/installed"
fi

echo "export SEKISHO_TEST_API_TOOLS='$dir/bin'"
