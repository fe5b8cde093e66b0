# Slurm on three free ports of the loopback, so that its jobs can reach a node. Sourced by serve.sh.
# The partition "urgent" preempts "main". Only "wide" has the second host, whose GPUs are stand-ins.
export SLURM_CONF=$dir/slurm.conf
enter "env SLURM_CONF='$SLURM_CONF'"

mkdir "$dir"/{state,spool,munge}
(umask 077; head -c 128 /dev/urandom > "$dir/munge/key")
munged --force --key-file="$dir/munge/key" --socket="$dir/munge/socket" --pid-file="$dir/munge/pid" \
  --log-file="$dir/munge/log" --seed-file="$dir/munge/seed"

cat > "$SLURM_CONF" << CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$1
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$dir/munge/socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/%n.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/%n.log
PlugStackConfig=/dev/null
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=2
ReturnToService=1
GresTypes=gpu
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=$2 CPUs=$cpus RealMemory=8000
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=$3 CPUs=2 RealMemory=1000 Gres=gpu:a100:2
PartitionName=main Nodes=n1 Default=YES MaxTime=1-00:00:00
PartitionName=urgent Nodes=n1 PriorityTier=2
PartitionName=wide Nodes=n[1-2]
CONF
printf 'NodeName=n2 Name=gpu Type=a100 File=%s\n' /dev/zero /dev/full > "$dir/gres.conf"

start_controller() {
  slurmctld -D > /dev/null 2>&1 &
  controller=$!
  await sinfo
}
is_idle() { [ "$(sinfo --noheader --partition=wide --format=%t)" = idle ]; }

start_controller
slurmd -N n1
slurmd -N n2
await is_idle
