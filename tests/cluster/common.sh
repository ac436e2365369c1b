# shellcheck shell=bash
# What the cluster tests share. Launchers listen on every address, so each script runs in network,
# host name and process namespaces of its own: nothing outside can reach it, and nothing outlives it.
set -euo pipefail

skip() {
  echo "skipped: $1"
  exit 77
}

need() {
  local tool
  for tool; do command -v "$tool" >/dev/null || skip "$tool is not installed"; done
}

PATH=$PATH:/usr/sbin:/sbin
if [[ -z ${WEFT_TEST_ISOLATED-} ]]; then
  need unshare ip
  isolate=(unshare --net --uts --pid --fork --kill-child --mount-proc)
  ((EUID == 0)) || isolate+=(--map-root-user)
  "${isolate[@]}" true 2>/dev/null || skip "this system does not let us make namespaces"
  WEFT_TEST_ISOLATED=1 exec "${isolate[@]}" bash "$0" "$@"
fi
ip link set lo up

build=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap '{ jobs -p | xargs -r kill -KILL; wait; } 2>/dev/null; rm -rf "$work"' EXIT

need_module() {
  [[ -f $build/libweft_$1.so ]] || skip "Weft was built without ${1^^}"
}

# Open MPI leaks, and a rank that fails leaves memory to it.
export WEFT_BACKEND=cpu WEFT_CACHE=off WEFT_THREADS=1 ASAN_OPTIONS=detect_leaks=0 TMPDIR=$work
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_odls_base_sigkill_timeout=0

fail() {
  echo "FAILED: $1" >&2
  cat "$work/log" >&2
  exit 1
}

# passes WHAT COMMAND...; the output is left in $work/log.
passes() {
  timeout -k 5 "${limit:-120}" "${@:2}" >"$work/log" 2>&1 </dev/null || fail "$1"
  echo "ok: $1"
}

# fails WHAT WORDS COMMAND...: by itself and not by our time limit, with those words in the output.
fails() {
  local status=0 start=$SECONDS
  timeout -k 5 60 "${@:3}" >"$work/log" 2>&1 </dev/null || status=$?
  ((status != 0 && SECONDS - start < 60)) || fail "$1: the status was $status"
  grep -qF -- "$2" "$work/log" || fail "$1: no \"$2\" in the output"
  echo "ok: $1"
}

# The program's result in one process, for others to be compared with.
program=("$here/column_sums.mlir")
run_alone() {
  WEFT_CPU_DEVICES=4 passes "one process runs the program" "$build/weft" run "${program[@]}"
  mv "$work/log" "$work/alone"
  WEFT_CPU_DEVICES=4 "$build/weft" run "${program[@]}" -o "$work/results" >/dev/null
}

prints_once_the_same() {
  passes "$@"
  diff <(grep '^out' "$work/log") "$work/alone" || fail "$1: the results differ"
}
