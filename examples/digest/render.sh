#!/bin/sh
# Writes digest.md from a headline and one story a line.
set -eu

# Prints a file with $1 before each line. A model wrote it, so nothing in it may become markup.
lines() {
    tr -d '\000-\011\013-\037' <"$2" | sed -e 's/[][\\`*_<>&]/\\&/g' -e "s/^/$1/"
    echo
}

{
    lines '# ' "$INPUT_HEADLINE_FILE"
    echo
    lines '- ' "$INPUT_STORIES_FILE"
} >"$SEKISHO_STAGING/digest.md"
