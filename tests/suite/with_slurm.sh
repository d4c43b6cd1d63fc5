#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster on loopback, with all its state in a new folder.
set -euo pipefail

if ! command -v slurmctld >/dev/null || ! command -v munged >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq slurm-wlm munge >/dev/null
fi

state=$(mktemp -d)
chmod 755 "$state"
trap 'scancel --me || true; sleep 2; kill $(jobs -p); wait; rm -rf "$state"' EXIT
node=$(hostname -s)
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=lra
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
AuthInfo=socket=$state/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=$node Default=YES State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
  --pid-file "$state/munged.pid" --seed-file "$state/munged.seed" 2>"$state/munged.log" &
sleep 1
slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D >"$state/slurmd.log" 2>&1 &
for _ in $(seq 30); do
  [ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ] && break
  sleep 1
done
"$@" || { tail -n 20 "$state"/*.log; exit 1; }
