#!/bin/bash
# Jobs with a coordinator on two hosts, which are network namespaces at the ends of a virtual cable:
# hosts.sh BUILD
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
need ss
need_module ucx
weft=$build/weft

mount -t tmpfs none /run # where ip keeps the namespaces' names
ip link add cable0 type veth peer name cable1
for host in 0 1; do
  ip netns add host$host
  ip link set cable$host netns host$host
  ip -n host$host link add spare type veth peer name spare_end # on which nothing may listen
  ip -n host$host address add 198.51.100.$((host + 1))/24 dev spare
  ip -n host$host address add 192.0.2.$((host + 1))/24 dev cable$host
  ip -n host$host address add 2001:db8::$((host + 1))/64 dev cable$host nodad
  for link in lo cable$host spare spare_end; do ip -n host$host link set $link up; done
done

# on HOST COMMAND...: as a container's launch script starts it, with a name and processes of its own.
on() {
  NNODES=2 NODE_RANK=$1 JAX_COORDINATOR_IP=${address:-192.0.2.1} JAX_COORDINATOR_PORT=2222 \
    ip netns exec "host$1" unshare --uts --ipc --pid --fork --kill-child --mount-proc \
    sh -c "hostname host$1 && exec \"\$@\"" - "${@:2}"
}

# The coordinator comes last.
on_both() {
  on 1 "$@" &
  sleep 0.3
  on 0 "$@" && wait $!
}
export -f on on_both
both=(bash -c 'on_both "$@"' -)

run_alone
export WEFT_CPU_DEVICES=2
for address in 192.0.2.1 2001:db8::1; do
  address=$address passes "weft run at $address" "${both[@]}" "$weft" run "${program[@]}" -o "$work/$address"
  diff -r "$work/$address" "$work/results" || fail "the bytes differ from one process's"
done
unset address
passes "every collective" "${both[@]}" "$build/cluster_member" collectives

gpus=(env -u CUDA_VISIBLE_DEVICES WEFT_BACKEND=cuda STANDIN_DEVICES=2 LD_LIBRARY_PATH="$build/tests/standin")
passes "each process takes all its host's GPUs" "${both[@]}" "${gpus[@]}" "$weft" devices
[[ $(grep -oE '^cuda:[0-9@]+' "$work/log" | xargs) == "cuda:0 cuda:1 cuda:0@1 cuda:1@1" ]] ||
  fail "the job has other GPUs"

# says FILE LINE: sooner or later, last of all.
says() {
  timeout 60 sh -c "until tail -1 '$work/$1' | grep -qx '$2'; do sleep 0.05; done" ||
    fail "$1 ends with $(tail -1 "$work/$1"), not $2"
}

mkfifo "$work/cue"
for host in 0 1; do on $host "$build/cluster_member" guest <"$work/cue" &>"$work/guest$host" & done
exec 3>"$work/cue"
for host in 0 1; do
  says guest$host "rank $host of 2"
  ip netns exec host$host ss -Hlntu >"$work/log"
  [[ $(awk '{sub(/:[0-9]+$/, "", $5); print $5}' "$work/log" | sort -u) == "192.0.2.$((host + 1))" ]] ||
    fail "host$host listens elsewhere"
done
exec 3>&-
wait
echo "ok: each listens on its end of the cable alone"

WEFT_COLLECTIVE_TIMEOUT=1 fails "rank 0 on the wrong host is told so" "not this host" \
  env WEFT_COORDINATOR=192.0.2.1:2222 WEFT_PROCESSES=2 WEFT_PROCESS=0 ip netns exec host1 "$weft" devices

export WEFT_COLLECTIVE_TIMEOUT=3 WEFT_CPU_DEVICES=1
for host in 0 1; do on $host "$build/cluster_member" churn &>"$work/churn$host" & done
says churn0 "2 processes"
WEFT_COORDINATOR=192.0.2.1:2222 WEFT_PROCESS=new on 0 "$build/cluster_member" churn &>"$work/new" &
says churn1 "3 processes"
ip -n host1 address flush dev cable1
says new "2 processes"
echo "ok: a job grows, and outlives a host that falls silent"
