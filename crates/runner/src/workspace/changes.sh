# shellcheck shell=sh disable=SC2046
# Writes the difference between a commit and a clone's files, whether committed or not.
set -eu
clone=$1 base=$2 patch=$3 contents=${4-}
cd "$clone"

# The job's `env` may have been meant for its own git commands.
unset $(git rev-parse --local-env-vars)
export GIT_DIR="$clone/.git" GIT_WORK_TREE="$clone" GIT_NO_REPLACE_OBJECTS=1
if ! git cat-file -e "$base"; then
    echo "the job removed the clone's history, so its change cannot be told" >&2
    exit 1
fi

# No process of the job is left, so any lock is stale.
rm -f .git/index.lock
git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.safecrlf=false \
    -c advice.addEmbeddedRepo=false add --all

# Git would record only the commit of a repository inside the clone, and its files would be lost.
nested=$(git -c core.quotePath=false diff-index --cached --diff-filter=A "$base" | grep '^:000000 160000' | cut -f2-)
if [ -n "$nested" ]; then
    echo "a patch cannot hold the repository in $nested: remove its .git, or ignore the folder" >&2
    exit 1
fi

# Nor does it record work in a submodule, whether the job has checked that out or not.
modules() { git -c core.quotePath=false -c core.fsmonitor=false "$@" | grep -E '^:?160000' | cut -f2-; }
changed=$(
    modules diff-files --ignore-submodules=none
    modules ls-files --stage | while read -r module; do
        [ -e "$module/.git" ] || [ -z "$(ls -A -- "$module")" ] || printf '%s\n' "$module"
    done
)
if [ -n "$changed" ]; then
    echo "a patch cannot hold changes in the submodule $changed: name that repository as \`repo\`" >&2
    exit 1
fi

# Unlike `git diff`, this pays no heed to settings for colour, prefixes or external tools.
rm -rf "$patch"
git diff-index --cached --patch --binary --full-index "$base" >"$patch"

# A patch compresses binary files and breaks up lines, so secrets are looked for in this instead.
if [ -n "$contents" ]; then
    rm -rf "$contents"
    git diff-index --cached --diff-filter=d "$base" | cut -d' ' -f4 | git cat-file --batch >"$contents"
fi
