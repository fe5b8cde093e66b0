/** Why bubblewrap does not start, by its own words, and what an administrator must do. The words may be another host's. */

const APPARMOR_PROFILE = 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }'

/** The first that matches is taken. */
const CAUSES: [words: RegExp, advice: string][] = [
  [/bwrap: not found/, 'it is not installed: install the package bubblewrap'],
  [/bwrap: Unknown option/, 'this bubblewrap is too old: install 0.4 or later'],
  [
    /RTM_NEW(ADDR|LINK): Operation not permitted|setting up uid map: Permission denied/,
    `AppArmor denies bwrap its user namespace, as Ubuntu 24.04 does by default: as root, run \`echo '${APPARMOR_PROFILE}' > /etc/apparmor.d/bwrap && apparmor_parser -r /etc/apparmor.d/bwrap\``,
  ],
  [
    /namespace failed.*(No space left|ENOSPC)|max_user_namespaces/,
    'the kernel allows too few namespaces: as root, run `sysctl -w user.max_user_namespaces=15000 user.max_net_namespaces=15000`, and keep that in /etc/sysctl.d',
  ],
  [
    /No permissions to creat|namespace failed: Operation not permitted/,
    'this account may not make namespaces: as root, run `sysctl -w kernel.unprivileged_userns_clone=1` if the kernel has that setting; start a container with `--security-opt seccomp=unconfined`; take RestrictNamespaces= out of a systemd unit',
  ],
  [
    /Can't mount proc.*Operation not permitted/,
    'parts of /proc are masked: start a container with `--security-opt systempaths=unconfined`; take ProtectKernelTunables= and ProtectKernelLogs= out of a systemd unit',
  ],
  [
    /bwrap: (Failed to (mount|make)|Can't mount|Creating new namespace|pivot_root|loopback).*Permission denied/,
    "a security policy denies this to bwrap, most likely SELinux's (`getenforce` tells): as root, run `ausearch -m avc -c bwrap --raw | audit2allow -M peerbatch && semodule -i peerbatch.pp`, and again until `peerbatch doctor` passes",
  ],
]

/** `said`, with the cause and its fix if they are known. */
export function withAdvice(said: string): string {
  const [, advice] = CAUSES.find(([words]) => words.test(said)) ?? []
  return advice ? `${said}; ${advice}` : said
}
