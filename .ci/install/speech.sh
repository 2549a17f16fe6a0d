#!/bin/sh
# Installs Debian's espeak-ng, unless there is one. It goes into the system, so DIR is not used.
set -eu

if ! command -v espeak-ng >/dev/null; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    $sudo apt-get update --quiet >&2
    $sudo apt-get install --quiet --yes --no-install-recommends espeak-ng >&2
fi

echo "export SEKISHO_TEST_ESPEAK='$(command -v espeak-ng)'"
