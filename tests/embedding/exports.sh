#!/usr/bin/env bash
# The libraries export what the headers declare, and nothing else.
#     exports.sh INCLUDE_DIR LIBRARY...
set -uo pipefail
export LC_ALL=C
declared=$(cat "$1"/weft/*.h | tr '\n' ' ' | grep -oE 'WF_API [^(;#]*\bwf_\w+\(' |
    grep -oE 'wf_\w+\($' | tr -d '(' | sort -u)
[[ -n $declared ]] || { echo "found no symbols to check" && exit 1; }
status=0

refuse() {
    [[ -z $2 ]] || { printf '%s:\n%s\n' "$1" "$2" && status=1; }
}

for library in "${@:2}"; do
    [[ $library == *.a ]] && scope=--extern-only || scope=--dynamic
    exported=$(nm $scope --defined-only "$library" | awk 'NF == 3 { print $3 }' | sort -u)
    refuse "$library lacks what the headers declare" "$(comm -23 <(echo "$declared") - <<<"$exported")"
    refuse "$library exports what no header declares" "$(comm -13 <(echo "$declared") - <<<"$exported")"
done
exit $status
