#!/bin/sh
# Installs Debian's Chromium and its driver, unless they are there. They go into the system, so DIR
# is not used, and they are not pinned, since Debian keeps only its latest build.
set -eu

if ! command -v chromium >/dev/null || ! command -v chromedriver >/dev/null; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    $sudo apt-get update --quiet >&2
    $sudo apt-get install --quiet --yes --no-install-recommends \
        chromium chromium-driver fonts-dejavu-core >&2
fi

echo "export SEKISHO_TEST_CHROMIUM='$(command -v chromium)'"
echo "export SEKISHO_TEST_CHROMEDRIVER='$(command -v chromedriver)'"
