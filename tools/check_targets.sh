#!/usr/bin/env bash
# Keeps the library from naming a target, so that a new one is a new folder.
cd "$(dirname "$0")/.." || exit 1
status=0

# naming PATTERN FOLDER...: the pattern must start a word, or a part of one after an underscore.
naming() {
    grep -rniE --include='*.[ch]' --include='*.def' "(^|[^a-z0-9])($1)" "${@:2}"
}

broken() {
    echo "^ $1" >&2
    status=1
}

# The public headers and the command's help name targets to users, and are left out.
instruction_sets='x86|avx|sse[0-9]|[xyz]mm|(nv)?ptx|nvvm|sm_[0-9]|aarch64|arm64|neon'
own_folders='([^:]*/(x86|ptx)|runtime/cuda)/'
registries='(codegen/registry\.c|program/isa\.h):'
naming "$instruction_sets" support program rt ir tracer shard codegen runtime |
    grep -vE "^($own_folders|$registries)" &&
    broken "only a target's or a back end's folder, or a registry, may name an instruction set"

naming 'cpu|gpu|architecture' codegen/{lower,fuse,element,kernel,math,plan,llvm} &&
    broken "ask the target for a capability, a cost or a function, and not what it is"
exit $status
