#!/usr/bin/env bash
# Run the workflow on a real one-node Slurm, and compare its results with a local run's.
# Needs root and Debian's slurm-wlm, munge and iproute2. Arguments go to Snakemake.
#     sudo workflow/run tests/manual/slurm.sh mro --config shards=2
set -euo pipefail
# Private network and mount namespaces restrict the cluster to loopback and hide its mounts.
[ -n "${IN_NAMESPACE:-}" ] || IN_NAMESPACE=1 exec unshare --net --mount "$0" "$@"
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
host=$(hostname -s)
mkdir "$work"/{etc,state,spool,local,cluster}
ip link set lo up
ip address add 127.0.0.2/8 dev lo

cat >"$work/etc/slurm.conf" <<CONFIG
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
MinJobAge=3600
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
CONFIG
# Snakemake's executor drops SLURM_CONF, so the file has to be where Slurm looks by default.
mount --bind "$work/etc" /etc/slurm

trap 'kill $(jobs -p); wait' EXIT
mungekey --create --keyfile "$work/munge.key"
munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
    --pid-file "$work/munged.pid" --seed-file "$work/munge.seed" 2>"$work/munged.log" &
sleep 1
slurmctld -D 2>"$work/slurmctld.log" &
slurmd -D 2>"$work/slurmd.log" &
timeout 60 bash -c 'until sinfo --noheader 2>/dev/null | grep -q idle; do sleep 1; done'

run_workflow() {
    snakemake --snakefile "$root/Snakefile" --quiet rules --directory "$work/$1" "${@:2}"
}
run_workflow local --cores all "$@"
run_workflow cluster --profile "$root/workflow/profiles/slurm" "$@"

job_count=$(squeue --noheader --states COMPLETED | wc -l)
[ "$job_count" -gt 0 ]
diff -r "$work/local/results/checks" "$work/cluster/results/checks"
diff -r "$work/local/figures" "$work/cluster/figures"
echo "Slurm ran $job_count jobs; checks and figures equal the local run's, byte for byte ($work)."
