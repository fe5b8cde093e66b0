# A personal HTCondor pool, in the chroot of install-htcondor.sh and a network of its own. Sourced by serve.sh.
# The pool and its jobs run as the chroot's user "pool", and see nothing of this machine but the cluster's folder.
root=${XDG_CACHE_HOME:-$HOME/.cache}/peerbatch/htcondor
[ -e "$root/complete" ] || { echo "there is no HTCondor in $root: run $here/install-htcondor.sh" >&2; exit 1; }

inside="chroot --userspec=pool:pool '$root' env -i PATH=/usr/sbin:/usr/bin HOME=/home/pool CONDOR_CONFIG='$dir/config'"
enter "nsenter --target $outer_pid --net --mount --pid=/proc/$outer_pid/ns/pid_for_children $inside"
pool() { eval "$inside" '"$@"'; }

ip link set lo up
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/tmp"
mkdir -p "$root$dir"
for path in /dev /etc/hosts /usr/bin/bwrap "$dir"; do touch "$root$path"; mount --bind "$path" "$root$path"; done
install -d -o 4242 -g 4242 "$dir"/{log,spool,execute,lock}

cat > "$dir/config" << CONF
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = $dir
LOCK = $dir/lock
RUN = $dir/lock
LOCAL_CONFIG_DIR =
LOCAL_CONFIG_FILE =
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
CONDOR_HOST = 127.0.0.1
USE_SHARED_PORT = false
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
ENABLE_KERNEL_TUNING = false
BASE_CGROUP =
RUNBENCHMARKS = false
MAIL = /bin/true
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_USE_FAMILY_SESSION = false
$(printf 'ALLOW_%s = 127.0.0.1\n' READ WRITE DAEMON NEGOTIATOR ADMINISTRATOR)
NUM_CPUS = $cpus
MEMORY = 8000
START = true
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
PERIODIC_EXPR_INTERVAL = 2
CONF

has_slots() { [ -n "$(pool condor_status -af Name)" ]; }

# Jobs may start bubblewrap, and the kernel refuses it a user namespace in a chroot. So the daemons get it as their true root.
unshare --mount sh -ec 'mount --rbind "$0" "$0"; cd "$0"; mount --move . /; eval exec "$1" condor_master -f' \
  "$root" "${inside/"'$root'"/.}" > "$dir/master.log" 2>&1 &
await has_slots
await pool condor_q
