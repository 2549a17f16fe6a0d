#!/bin/sh
# Builds Sekisho with the `local` provider under DIR. Unoptimised, a real model is too slow to test.
set -eu

mkdir -p "${1:?usage: local.sh DIR}"
binary=$(cd "$1" && pwd)/sekisho-local
cd "$(dirname "$0")/../.."

cargo build --release --locked --features local >&2
install "${CARGO_TARGET_DIR:-target}/release/sekisho" "$binary"

echo "export SEKISHO_TEST_LOCAL='$binary'"
