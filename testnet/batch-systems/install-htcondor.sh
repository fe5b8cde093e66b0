#!/bin/bash
# Makes the chroot in which the tests run HTCondor, unless it is there. Run as root.
# Debian 12 has no HTCondor and conda-forge's has no daemons, so this takes Debian 13's, from the machine's own mirror.
set -eu
root=${XDG_CACHE_HOME:-$HOME/.cache}/peerbatch/htcondor
mkdir -p "$(dirname "$root")"
exec 9> "$root.lock"
flock 9
[ ! -e "$root/complete" ] || exit 0

mirror() { apt-get indextargets --format '$(REPO_URI)' "Codename: $(. /etc/os-release && echo "$VERSION_CODENAME")" | head -1; }
[ -n "$(mirror)" ] || apt-get update
rm -rf --one-file-system "$root"
# In a mount namespace, so that an interrupted run leaves nothing mounted.
unshare --mount debootstrap --variant=minbase trixie "$root" "$(mirror)"
printf '#!/bin/sh\nexit 101\n' > "$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
# The tests start the daemons themselves, so the chroot needs no init system.
printf 'Package: systemd systemd-sysv\nPin: release *\nPin-Priority: -1\n' > "$root/etc/apt/preferences.d/no-systemd"
DEBIAN_FRONTEND=noninteractive unshare --mount sh -ec 'mount -t proc proc "$0/proc"
  chroot "$0" apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io condor' "$root"
chroot "$root" useradd --uid 4242 --create-home pool
touch "$root/complete"
