#!/usr/bin/env bash
# Holds includes to one direction, and each outside dependency to the folder that wraps it.
cd "$(dirname "$0")/.." || exit 1
status=0

# including PATTERN FOLDER...
including() {
    grep -rnE --include='*.[ch]' --include='*.def' "^\s*#\s*include\s*[\"<]($1)" "${@:2}"
}

broken() {
    echo "^ $1" >&2
    status=1
}

# may_include FOLDER 'OTHER|OTHER'. The public headers, under weft/, are open to all.
may_include() {
    including '(support|program|rt|ir|tracer|shard|codegen|runtime|cli|pjrt|tests|\.\.)/' "$1" |
        grep -vE "[\"<]($1|$2)/" && broken "$1/ may include only $2"
}

# only_in FOLDER PATTERN
only_in() {
    including "$2" include support program rt ir tracer shard codegen runtime cli pjrt | grep -v "^$1/" &&
        broken "only $1/ may include $2"
}

may_include include weft
may_include support weft
may_include program support
may_include rt 'support|program'
may_include rt/builtin weft
may_include ir support
may_include tracer 'support|ir'
may_include shard 'support|ir'
may_include codegen 'support|program|ir|rt'
may_include runtime 'support|program|rt|ir|tracer|shard|codegen'
may_include cli weft
may_include pjrt weft
may_include examples weft

only_in codegen llvm
including 'rt/' codegen | grep -v 'rt/processor.h' && broken "codegen/ may ask rt/ only what the processor has"
only_in rt/x86 '\w*intrin\.h|cpuid\.h'
grep -rnE '__asm|\basm (volatile)?\(|__builtin_(ia32|cpu)_' support program rt runtime |
    grep -v '^rt/x86/' && broken "only rt/x86/ may hold instructions"
grep -rniE 'x86|avx' rt | grep -v '^rt/x86/' && broken "in rt/, only rt/x86/ may name x86"
only_in runtime/cuda 'cuda|nccl|cublas|runtime/cuda/'
only_in runtime/cluster mpi
only_in runtime/cluster/ucx 'uc[pstm]/|nettle/'
exit $status
