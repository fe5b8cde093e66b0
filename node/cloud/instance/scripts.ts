/**
 * The shell scripts of an instance. The guard powers it off when its lease ends or it is idle. The budget rests on that,
 * so the guard needs only bash and coreutils, writes nothing, and reads the contents of no file that a task could change.
 * PEERBATCH_BOOT_ROOT moves everything into a folder, so that a stand-in for EC2 can run the same scripts without root.
 */

import type { WorkerId } from '../../../protocols/ids.ts'
import { leaseText } from '../../../protocols/remote-worker.ts'

/** From the start of the script to a running worker. */
const BOOT_LIMIT_SECONDS = 900

/** Whatever ends the script powers the machine off. `halt` would leave it running, and billed. */
export const PROLOGUE = `#!/bin/bash
root=$PEERBATCH_BOOT_ROOT
if [ -n "$root" ]; then
  case $(command -v shutdown) in
    '' | /sbin/* | /usr/sbin/* | /bin/* | /usr/bin/*)
      echo 'PEERBATCH_BOOT_ROOT needs a stand-in shutdown on the PATH' >&2; exit 1 ;;
  esac
fi
trap 'shutdown -h now' EXIT
set -euo pipefail
umask 022`

/** Sets `node` to Node 20 or later. Amazon Linux names each release's program, and `node` may be an older one. */
export const GET_NODE = `find_node() {
  for name in node node-22 node-20; do
    node=$(command -v "$name") && "$node" -e 'process.exit(+(parseInt(process.versions.node) < 20))' && return
  done
  return 1
}
# Another program may hold dnf's lock early in a boot.
for package in nodejs22 nodejs22 nodejs20; do
  find_node || dnf install -y "$package" || sleep 3
done
find_node`

/** A failure leaves a worker that runs only the owner's tasks. */
export const GET_BUBBLEWRAP = 'command -v bwrap || dnf install -y bubblewrap || :'

/** Defines `download URL FILE`. */
export const DOWNLOAD = `download() {
  if command -v curl >/dev/null; then
    curl -fsSg --noproxy '*' --connect-timeout 5 --max-time 120 --max-filesize 50000000 -o "$2" "$1"
  else
    "$node" -e 'fetch(process.argv[1]).then(async (reply) => {
      if (!reply.ok) process.exit(1)
      fs.writeFileSync(process.argv[2], Buffer.from(await reply.arrayBuffer()))
    })' "$1" "$2"
  fi
}`

const OWN_FOLDER = `#!/bin/bash
dir=$(dirname "$0")`

/** The lease is counted in whole seconds on the wall clock, from `first-boot`. */
export function guardScript(idleSeconds: number): string {
  return `${OWN_FOLDER}
off() {
  echo "powering off: $1"
  shutdown -h now
  exit
}
read -r born <"$dir/first-boot" || off 'the time of the first boot is lost'
sign=
wanted=$(date +%s)
while :; do
  now=$(date +%s)
  read -r lease <"$dir/lease" || off 'the lease is lost'
  [ $((now - born)) -le "$lease" ] || off 'the lease has ended'
  if [ -e "$dir/booted" ]; then
    latest=$(date -r "$dir/inbox/wanted" +%s 2>/dev/null)
    [ "$latest" = "$sign" ] || wanted=$now
    sign=$latest
    [ $((now - wanted)) -le ${idleSeconds} ] || off 'there is neither a task nor a node'
  else
    wanted=$now
    [ $((now - born)) -le ${BOOT_LIMIT_SECONDS} ] || off 'the boot did not finish'
  fi
  sleep 1
done`
}

/**
 * The `clerk` service takes longer leases from the worker's inbox, if the site signed them. Tasks can write there too,
 * so it runs apart from the guard: if it hangs or fails, the lease only stays as it is.
 */
export function leaseRenewalScript(worker: WorkerId, publicKey: string): string {
  return `${OWN_FOLDER}
seen=
while sleep 0.5; do
  [ -f "$dir/inbox/lease" ] && read -r -n 200 seconds signature <"$dir/inbox/lease" || continue
  [ "$seconds $signature" != "$seen" ] && [[ $seconds =~ ^[1-9][0-9]{0,9}$ ]] || continue
  read -r lease <"$dir/lease"
  if [ "$seconds" -gt "$lease" ]; then
    "$dir/node" -e 'const [text, x, signature] = process.argv.slice(1)
      const key = { format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } }
      process.exit(+!require("crypto").verify(null, Buffer.from(text), key, Buffer.from(signature, "base64url")))
    ' -- "${leaseText(worker, '$seconds')}" ${publicKey} "$signature" &&
      echo "$seconds" >"$dir/lease.new" && sync "$dir/lease.new" && mv "$dir/lease.new" "$dir/lease" || continue
  fi
  seen="$seconds $signature"
done`
}

export const WORKER_SCRIPT = `${OWN_FOLDER}
exec "$dir/node" "$dir/worker.mjs" "$dir"`

/** Stands in for systemd under PEERBATCH_BOOT_ROOT. With no argument it starts everything, as a reboot does. */
export const START_SCRIPT = `${OWN_FOLDER}
[ $# -gt 0 ] || set -- guard clerk worker
for name in "$@"; do
  bash "$dir/$name.sh" </dev/null >>"$dir/$name.log" 2>&1 &
done`

/** Defines `service NAME [SETTING...]`, which runs NAME.sh now and after every boot. */
export const SERVICE = `service() {
  name=$1
  shift
  if [ -n "$root" ]; then
    bash "$dir/start" "$name"
    return
  fi
  printf '%s\\n' '[Unit]' StartLimitIntervalSec=0 '[Install]' WantedBy=multi-user.target '[Service]' \\
    "ExecStart=/bin/bash $dir/$name.sh" Restart=always RestartSec=2 "$@" >"/etc/systemd/system/peerbatch-$name.service"
  systemctl daemon-reload
  systemctl enable --now "peerbatch-$name.service"
}`
