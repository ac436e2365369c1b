#!/usr/bin/env bash
# compare_kernels.sh [BEFORE [AFTER]], for `./dev kernels`, which first builds build/ as this needs.
# Programs, libraries and records are kept in build-kernels/, so each is made once.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
work=$PWD/build-kernels

# write_once FOLDER COMMAND...: the command is given a folder to fill.
write_once() {
    [[ ! -d $1 ]] || return 0
    rm -rf "$work/partial"
    mkdir -p "$work/partial" "$(dirname "$1")"
    "${@:2}" "$work/partial" >&2
    mv "$work/partial" "$1"
}

write_random_programs() {
    build/random_programs --seed 1 --count 150 --write "$1"
    build/random_programs --seed 1001 --count 50 --large --write "$1"
}

# All commits share one source tree, so that only what differs between them is compiled again.
build_commit() {
    mkdir -p "$work/source"
    GIT_INDEX_FILE=$work/index git --work-tree="$work/source" read-tree --reset -u "$1"
    cmake -S "$work/source" --preset release -DWEFT_DEVELOP=OFF --log-level=WARNING >/dev/null \
        -DWEFT_LLVM_CONFIG="$(sed -n 's/^WEFT_LLVM_CONFIG:.*=//p' build/CMakeCache.txt)"
    cmake --build "$work/source/build" --target weft_shared
    cp "$work/source/build/libweft.so" "$2"
}

record_with() {
    printf '%s\0' "$work"/programs/*/*.mlir |
        xargs -0 -n 16 -P "$(nproc)" env LD_PRELOAD="$1/libweft.so" build/tools/record_kernels "$2"
}

# Prints the folder that has the records of a commit, or with none, of the working tree.
records_of() {
    local library=$PWD/build commit key
    if [[ $1 ]]; then
        commit=$(git rev-parse --verify "$1^{commit}")
        library=$work/libraries/$commit
        write_once "$library" build_commit "$commit"
    fi
    key=$(cat "$library/libweft.so" tools/record_kernels.c "$work"/programs/*/*.mlir | md5sum)
    write_once "$work/records/${key:0:12}" record_with "$library"
    echo "build-kernels/records/${key:0:12}"
}

write_once "$work/programs/random" write_random_programs
write_once "$work/programs/bench" "${PYTHON:-python3}" bench/write_programs.py
before=$(records_of "${1:-HEAD}")
after=$(records_of "${2:-}")
total=$(find "$after" -type f | wc -l)
if diff -rq -I '^  // ' "$before" "$after" >"$work/differences"; then
    echo "all $total records are the same, $(grep -rl '^refused: ' "$after" | wc -l) of them refusals"
else
    head -n 20 "$work/differences"
    echo "$(wc -l <"$work/differences") of $total records differ: diff -ru $before $after"
    exit 1
fi
