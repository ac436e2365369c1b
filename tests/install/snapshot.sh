#!/usr/bin/env bash
# snapshot.sh SOURCE_DIR REPOSITORY: a new repository of the files as they are now, committed or not.
set -euo pipefail
git init -q --bare -b main "$2"
git --git-dir="$2" --work-tree="$1" add -A
git --git-dir="$2" --work-tree="$1" -c user.name=test -c user.email= -c commit.gpgsign=false \
    commit -q --no-verify -m snapshot
