#!/bin/bash
# Jobs under mpirun: mpi.sh BUILD [long]. The long run adds TCP and a message past 2 GiB, for which
# it needs 9 GiB of memory.
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
need mpirun
need_module mpi
job=$build/cluster_job
weft=$build/weft

WEFT_CPU_DEVICES=3 passes "collectives, arrays and mismatches, three devices a process" \
  mpirun -n 2 "$job" together
passes "the same with unequal processes" \
  mpirun -n 2 "$job" together : -n 1 env WEFT_CPU_DEVICES=2 "$job" together
passes "the host's MPI and communicator are adopted" mpirun -n 4 "$job" adopt
passes "two processes save a checkpoint" mpirun -n 2 "$job" save "$work/saved"
passes "four resume from it" mpirun -n 4 "$job" resume "$work/saved"
passes "loads agree while saves overtake them" mpirun -n 3 "$job" overlap "$work/busy"

WEFT_COLLECTIVE_TIMEOUT=2 fails "a stopped rank is named" "rank 2 does not answer" \
  mpirun -n 3 "$job" stop
fails "a killed rank ends the job" "rank 1" mpirun -n 2 "$job" die

run_alone
WEFT_CPU_DEVICES=2 prints_once_the_same "weft run on two processes" \
  mpirun -n 2 "$weft" run "${program[@]}"
prints_once_the_same "weft run with a process to spare" mpirun -n 5 "$weft" run "${program[@]}"
WEFT_CPU_DEVICES=2 passes "weft bench" mpirun -n 2 "$weft" bench "${program[@]}" --json --seconds 0.05
[[ $(grep -c median_us "$work/log") == 1 ]] || fail "weft bench does not print once"
passes "weft devices" mpirun -n 2 "$weft" devices
grep -qE "^cpu:0@1 +1 +$HOSTNAME" "$work/log" || fail "weft devices lacks the other rank's"

gpus=(env -u CUDA_VISIBLE_DEVICES WEFT_BACKEND=cuda LD_LIBRARY_PATH="$build/tests/standin")
STANDIN_DEVICES=4 prints_once_the_same "two processes with two stand-in GPUs each, through NCCL" \
  "${gpus[@]}" WEFT_LOG=cluster mpirun -n 2 "$weft" run "${program[@]}"
! grep -q "without NCCL" "$work/log" || fail "NCCL was not used"
STANDIN_DEVICES=2 prints_once_the_same "four that share two, through the host" \
  "${gpus[@]}" mpirun -n 4 "$weft" run "${program[@]}"
STANDIN_DEVICES=2 WEFT_COLLECTIVE_TIMEOUT=2 fails "a stopped rank with a GPU is named" \
  "rank 1 does not answer" "${gpus[@]}" mpirun -n 2 "$job" stop

SLURM_NTASKS=4 passes "a batch script is one process" "$weft" devices
SLURM_STEP_NUM_TASKS=2 fails "a step with no PMIx and no rank has the remedy" "srun --mpi=pmix" "$weft" devices
SLURM_STEP_NUM_TASKS=1 PMI_SIZE=4 PMI_RANK=0 fails "MPICH's mpiexec inside Slurm is not a lone job" \
  "one of 4 tasks from mpiexec" "$weft" devices

[[ ${2-} == long ]] || exit 0

STANDIN_DEVICES=4 passes "every collective among GPUs" "${gpus[@]}" mpirun -n 2 "$job" collectives
limit=600 passes "a message past 2 GiB" mpirun -n 2 "$job" huge

# A second host: a namespace at the other end of a virtual cable, entered in place of ssh.
need nsenter
unshare --net --uts sleep infinity &
other=$!
until [[ $(readlink "/proc/$other/ns/uts") != $(readlink /proc/self/ns/uts) ]]; do sleep 0.05; done
ip link add near type veth peer name far netns "$other"
ip address add 192.0.2.1/24 dev near
ip link set near up
nsenter -t "$other" -n -u sh -c \
  'hostname far; ip link set lo up; ip address add 192.0.2.2/24 dev far; ip link set far up'
printf '#!/bin/sh\nshift\nexec nsenter -t %d -n -u sh -c "$*"\n' "$other" >"$work/enter"
chmod +x "$work/enter"
export OMPI_MCA_btl=self,tcp OMPI_MCA_oob_tcp_if_include=192.0.2.0/24 WEFT_CPU_DEVICES=2
across=(mpirun --mca plm_rsh_agent "$work/enter" --host "192.0.2.1,192.0.2.2" -n 2)
passes "two hosts see each other" "${across[@]}" "$weft" devices
grep -qE "^cpu:1@1 +1 +far" "$work/log" || fail "the second rank is not on the other host"
passes "collectives over TCP" "${across[@]}" "$job" collectives
prints_once_the_same "weft run over TCP" "${across[@]}" "$weft" run "${program[@]}"
