# A Grid Engine cell. Its daemons listen on every address, so it has a network of its own. Sourced by serve.sh.
programs=/usr/lib/gridengine defaults=/usr/share/gridengine common=$dir/default/common
cell="SGE_ROOT='$dir' SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445 PATH='$programs:$PATH'"
eval "export $cell"
enter "nsenter --target $outer_pid --net env $cell"
ip link set lo up

mkdir -p "$common" "$dir"/{qmaster,execd,spooldb}
echo localhost > "$common/act_qmaster"
# 127.0.0.1 resolves back to localhost, not to the machine's name.
echo "localhost $(hostname)" > "$common/host_aliases"
for part in util utilbin lib; do ln -s "/var/lib/gridengine/$part" "$dir/$part"; done

# Copies its input, with new values for these keys.
changed() {
  local edits=(-e "s|/var/spool/gridengine|$dir|")
  for setting; do edits+=(-e "s|^${setting%%=*} .*|${setting%%=*} ${setting#*=}|"); done
  sed "${edits[@]}"
}

changed admin_user=none ignore_fqdn=true binary_path=$programs < $defaults/default-bootstrap > "$common/bootstrap"
changed min_uid=0 min_gid=0 mailer=/bin/true login_shells=none load_report_time=00:00:05 \
  < $defaults/default-configuration | sed 's/flush_time=00:00:15/& accounting_flush_time=00:00:00/' > "$dir/global"
spoolinit berkeleydb libspoolb "$dir/spooldb" init
spooldefaults configuration "$dir/global"
spooldefaults complexes $defaults/util/resources/centry
spooldefaults usersets $defaults/util/resources/usersets
spooldefaults managers root

start_controller() {
  SGE_ND=1 sge_qmaster > /dev/null 2>&1 &
  controller=$!
  await qconf -sh
}
is_open() { qstat -f -q main | grep -q 'lx-[a-z0-9]* *$'; }

start_controller
qconf -as localhost
qconf -ssconf | changed schedule_interval=0:0:1 flush_submit_sec=1 flush_finish_sec=1 job_load_adjustments=NONE > "$dir/scheduler"
qconf -Msconf "$dir/scheduler"
printf '%s\n' 'pe_name threads' 'slots 999' 'user_lists NONE' 'xuser_lists NONE' 'start_proc_args NONE' \
  'stop_proc_args NONE' 'allocation_rule $pe_slots' 'control_slaves FALSE' 'job_is_first_task TRUE' \
  'urgency_slots min' 'accounting_summary FALSE' 'qsort_args NONE' > "$dir/threads"
qconf -Ap "$dir/threads"
qconf -sq | changed qname=main hostlist=localhost slots=$cpus load_thresholds=NONE pe_list=threads > "$dir/queue"
qconf -Aq "$dir/queue"
sge_execd
await is_open
