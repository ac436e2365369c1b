#!/bin/bash
# How much of the time in collectives overlap hides, for two processes at the ends of a cable with a
# delay of 5 ms each way: overlap.sh BUILD
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/../../tests/cluster/common.sh"
need_module ucx
step=$build/bench/collectives/fully_sharded

"$build/bench/collectives/delay" 5 &
until ip link show cable1 &>/dev/null; do
  kill -0 $! || skip "this system has no TUN devices for us"
  sleep 0.05
done
mount -t tmpfs none /run # where ip keeps the namespaces' names
for host in 0 1; do
  ip netns add host$host
  ip link set cable$host netns host$host
  ip -n host$host address add 192.0.2.$((host + 1))/24 dev cable$host
  ip -n host$host link set lo up
  ip -n host$host link set cable$host mtu 60000 up
done

# UCX would otherwise find that the two share a machine.
across() {
  export WEFT_OVERLAP=$1 UCX_TLS=tcp WEFT_COORDINATOR=192.0.2.1:2222 WEFT_PROCESSES=2
  WEFT_PROCESS=1 ip netns exec host1 "$step" &
  WEFT_PROCESS=0 ip netns exec host0 "$step"
  wait $!
}

# Two at once, as they share the machine's memory in a job too.
alone=$("$step" >/dev/null & "$step"; wait $!)
plain=$(across off)
overlapped=$(across auto)
echo "a step takes $alone ms of arithmetic, $plain ms without overlap and $overlapped ms with it"
awk "BEGIN { printf \"%.0f%% is hidden\n\", 100 * ($plain - $overlapped) / ($plain - $alone) }"
