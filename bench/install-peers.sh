#!/bin/sh
# install-peers.sh DIR [engines] [gateways] [srt]: installs the pinned peers for `run.py --peers DIR`.
# Needs python3, Node.js 26 and micromamba. The benchmarks also use these, from Debian:
#   bubblewrap iproute2 make nginx-light ripgrep socat strace util-linux wrk
set -eu
[ $# -ge 1 ] || { echo "usage: install-peers.sh DIR [engines] [gateways] [srt]" >&2; exit 2; }
mkdir -p "$1"
dir=$(cd "$1" && pwd)
shift

python_packages() {
    venv=$dir/$1
    shift
    [ -d "$venv" ] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

conda_package() {
    [ -d "$dir/$1" ] || micromamba create --quiet --yes --prefix "$dir/$1" -c conda-forge "$2"
}

# No install scripts: none is needed, and one of them reports the install.
npm_package() {
    npm install --prefix "$dir/$1" --silent --ignore-scripts --no-audit --no-fund --save-exact "$2"
}

for group in ${*:-engines gateways srt}; do
    case $group in
    engines)
        python_packages engines langgraph==1.2.22 langgraph-checkpoint-sqlite==3.1.2 dbos==3.4.0 \
            temporalio==1.35.0 restate-sdk==1.2.0 hypercorn==0.18.0
        conda_package engines/temporal temporalio-cli=1.7.0
        npm_package engines/restate @restatedev/restate-server@1.7.12
        ln -sf "$dir"/engines/temporal/bin/temporal \
            "$dir"/engines/restate/node_modules/@restatedev/restate-server-linux-*/bin/restate-server \
            "$dir/engines/bin/"
        ;;
    gateways) python_packages gateways 'litellm[proxy]==1.108.22' tensorzero==2026.6.0 ;;
    srt) npm_package srt @anthropic-ai/sandbox-runtime@0.0.83 ;;
    *) echo "install-peers.sh: no such group: $group" >&2; exit 2 ;;
    esac
done
