#!/bin/sh
# Builds Sekisho with the `local` provider under DIR. Cargo.toml has the model's arithmetic optimised.
set -eu

mkdir -p "${1:?usage: local.sh DIR}"
binary=$(cd "$1" && pwd)/sekisho-local
cd "$(dirname "$0")/../.."

# Examples bring in the features that tests do, so every dependency is the one that they built.
cargo build --workspace --locked --features local --bins --examples >&2
install "${CARGO_TARGET_DIR:-target}/debug/sekisho" "$binary"

echo "export SEKISHO_TEST_LOCAL='$binary'"
