#!/bin/bash
# Runs a batch system in a scratch folder. Needs root.
#   serve.sh SYSTEM DIR CPUS [PORT...]
# DIR/enter runs a command as a user of the cluster. This script prints "done" once the cluster is up, and again after
# each function that it is told to call on its input. When that closes, every daemon and job ends with their namespace.
set -eu
if [ $$ != 1 ]; then
  [ "$1" = slurm ] || network=--net
  outer_pid=$$ exec unshare --pid --fork --kill-child --mount-proc ${network-} bash "$0" "$@"
fi
here=$(dirname "$0") system=$1 dir=$2 cpus=$3
shift 3
PATH=$PATH:/usr/sbin

enter() {
  printf '#!/bin/sh\nexec %s "$@"\n' "$1" > "$dir/enter"
  chmod +x "$dir/enter"
}

await() {
  SECONDS=0
  until "$@" > /dev/null 2>&1; do
    [ $SECONDS -lt 180 ] || { echo "gave up waiting for $*: see the logs in $dir"; exit 1; }
    sleep 0.2
  done
}

stop_controller() {
  kill "$controller"
  wait "$controller" || true
}

. "$here/$system.sh" < /dev/null >&2
while echo done && read -r function; do "$function" < /dev/null >&2; done
