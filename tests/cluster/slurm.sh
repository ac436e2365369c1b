#!/bin/bash
# Starts a real one-node Slurm with four stand-in GPUs, and checks which each task takes: slurm.sh BUILD
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
need munged slurmctld slurmd srun sbatch sinfo
need_module mpi
need_module ucx
standin=$build/tests/standin
[[ -f $standin/libcuda.so.1 ]] || skip "the stand-in CUDA driver was not built"
for gpu in 0 1 2 3; do
  mknod "$work/gpu$gpu" c 1 3 2>/dev/null || skip "Slurm's GPUs are device files, which only root can make"
done

hostname localhost # Slurm must be able to look its host up
ip address add 127.0.0.2/8 dev lo
chmod 755 "$work"
mkdir "$work/state" "$work/spool"
echo "Name=gpu File=$work/gpu[0-3]" >"$work/gres.conf"
echo "CgroupPlugin=cgroup/v1" >"$work/cgroup.conf"
export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=weft
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES
END

await() {
  local deadline=$((SECONDS + 45))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "$1 did not start"
    sleep 0.1
  done
}
node_is_idle() {
  [[ $(timeout 5 sinfo --noheader --format %t 2>/dev/null) == idle ]]
}
(umask 077 && head -c 128 /dev/urandom >"$work/munge.key")
munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.sock" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" &>>"$work/log" &
await munged test -S "$work/munge.sock"
slurmctld -D -c &>>"$work/log" &
slurmd -D &>>"$work/log" &
await Slurm node_is_idle
rm "$work/log"

export LD_LIBRARY_PATH=$standin WEFT_BACKEND=cuda WEFT_LOG=cluster STANDIN_DEVICES=4
unset CUDA_VISIBLE_DEVICES
weft=$build/weft

# takes WHAT GPUS COMMAND...: the job's GPUs as rank 0 lists them.
takes() {
  passes "$1" "${@:3}"
  local found
  found=$(grep -oE '^cuda:[0-9@]+' "$work/log" | xargs)
  [[ $found == "$2" ]] || fail "$1: the job took $found"
}
all="cuda:0 cuda:1 cuda:2 cuda:3"
halves="cuda:0 cuda:1 cuda:2@1 cuda:3@1"
step=(srun --mpi=pmix)
takes "one task takes the node's GPUs" "$all" "${step[@]}" -n1 --gres=gpu:4 "$weft" devices
takes "a task a GPU" "cuda:0 cuda:0@1 cuda:0@2 cuda:0@3" "${step[@]}" -n4 --gpus-per-task=1 "$weft" devices
[[ $(grep -oE 'CUDA_VISIBLE_DEVICES is [0-3]\)' "$work/log" | sort -u | wc -l) == 4 ]] ||
  fail "the four tasks do not see four different GPUs"
takes "two tasks divide four GPUs" "$halves" "${step[@]}" -n2 --gres=gpu:4 "$weft" devices
takes "and do so with CUDA_VISIBLE_DEVICES unset" "$halves" \
  "${step[@]}" -n2 --gres=gpu:4 env -u CUDA_VISIBLE_DEVICES "$weft" devices
WEFT_CUDA_DEVICES=1 takes "an explicit list wins" "cuda:1 cuda:1@1" \
  "${step[@]}" -n2 --gres=gpu:4 "$weft" devices
takes "a bare batch script is one process" "$all" bash -c \
  "sbatch --wait -n4 --gres=gpu:4 -o '$work/batch' --wrap '\"$weft\" devices' && cat '$work/batch'"
takes "two tasks divide them with no MPI" "$halves" srun --mpi=none -n2 --gres=gpu:4 "$weft" devices

export WEFT_LOG=
WEFT_BACKEND=cpu run_alone
prints_once_the_same "weft run on two tasks of two GPUs" \
  "${step[@]}" -n2 --gres=gpu:4 "$weft" run "${program[@]}"
prints_once_the_same "the same with no MPI" srun --mpi=none -n2 --gres=gpu:4 "$weft" run "${program[@]}"
export WEFT_BACKEND=cpu
passes "and on four tasks of a CPU" \
  srun --mpi=none -n4 "$weft" run "${program[@]}" -o "$work/tasks"
diff -r "$work/tasks" "$work/results" || fail "the bytes differ from one process's"
prints_once_the_same "and with a launch script's variables" srun --mpi=none -n4 bash -c \
  'NNODES=4 NODE_RANK=$SLURM_PROCID JAX_COORDINATOR_IP=127.0.0.2 JAX_COORDINATOR_PORT=2222 "$@"' - \
  "$weft" run "${program[@]}"
export WEFT_COLLECTIVE_TIMEOUT=2
fails "a stopped task is named" "rank 2 does not answer" "${step[@]}" -n3 "$build/cluster_job" stop
fails "a killed task ends the step" "task 2" "${step[@]}" -n3 "$build/cluster_job" die
