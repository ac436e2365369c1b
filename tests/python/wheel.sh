#!/usr/bin/env bash
# Installs the package from a git URL into a new environment outside the checkout, and tests it
# there. Options go to pip.
set -euo pipefail
source_dir=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$source_dir/tests/install/snapshot.sh" "$source_dir" weft.git
"${PYTHON:-python3}" -m venv environment
environment/bin/pip install --quiet --disable-pip-version-check --no-compile "$@" \
    "git+file://$work/weft.git"

# Neither the wheel's LLVM nor jaxlib's may meet the other, or need the machine's.
library=$(environment/bin/python -c 'import weft; print(weft.LIBRARY_DIR)')/libweft.so.0
[[ $(readelf -d "$library") != *LLVM* ]]
[[ -z $(nm -D --defined-only "$library" | grep -v ' wf_') ]]

environment/bin/weft devices
WEFT_CACHE=off environment/bin/python "$source_dir/tests/python/plugin.py"
WEFT_CACHE=off environment/bin/python "$source_dir/tests/python/distributed.py"
