#!/bin/sh
# Installs Debian's PostgreSQL, and rclone under DIR as an S3 server. Needs micromamba, and root or
# sudo if PostgreSQL is not there yet. The tests start their own servers from these programs.
set -eu

mkdir -p "${1:?usage: cluster.sh DIR}"
dir=$(cd "$1" && pwd)/cluster
rclone=rclone=1.73.3

newest_initdb() {
    find /usr/lib/postgresql -path '*/bin/initdb' 2>/dev/null | sort -V | tail -n 1
}

if [ -z "$(newest_initdb)" ] || ! command -v openssl >/dev/null; then
    [ "$(id -u)" = 0 ] && as_root=env || as_root=sudo
    {
        $as_root apt-get update --quiet
        $as_root DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet postgresql openssl
    } >&2
fi

if [ "$(cat "$dir/installed" 2>/dev/null)" != "$rclone" ]; then
    rm -rf "$dir"
    micromamba create --yes --quiet --prefix "$dir" --channel conda-forge "$rclone" >&2
    echo "$rclone" >"$dir/installed"
fi

echo "export SEKISHO_TEST_POSTGRES='$(dirname "$(newest_initdb)")'"
echo "export SEKISHO_TEST_RCLONE='$dir/bin/rclone'"
