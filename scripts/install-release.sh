#!/bin/sh
# Builds the last release from this repository's history, for the tests that meet its nodes and its site folders.
set -eu
commit=8a4c30b
root=${XDG_CACHE_HOME:-$HOME/.cache}/peerbatch/release-$commit
[ ! -e "$root/built" ] || exit 0
rm -rf "$root"
mkdir -p "$root"
git -C "$(dirname "$0")/.." archive "$commit" | tar -x -C "$root"
cd "$root"
npm ci --include=dev --no-audit --no-fund
npm run build
touch built
