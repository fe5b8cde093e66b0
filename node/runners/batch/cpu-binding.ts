/** Holds a job to the CPUs that it asked for, on a compute host whose batch system leaves it more. */

/**
 * Reads the status of every process, and prints the `wanted` CPUs of its own to which the fewest others are bound.
 * It prints nothing if it has no more than that. Kernel threads have no VmSize, and do not count.
 */
const CHOOSE = `function expand(list, cpus,    ranges, ends, at, cpu, count) {
  for (at = split(list, ranges, ","); at > 0; at--) {
    if (split(ranges[at], ends, "-") == 1) ends[2] = ends[1]
    for (cpu = ends[1] + 0; cpu <= ends[2] + 0; cpu++) cpus[++count] = cpu
  }
  return count
}
$1 == "Name:" { isProgram = 0 }
$1 == "VmSize:" { isProgram = 1 }
$1 == "Cpus_allowed_list:" && own == "" { own = $2 }
$1 == "Cpus_allowed_list:" && isProgram && $2 != own { for (at = expand($2, other); at > 0; at--) bound[other[at]]++ }
END {
  count = expand(own, mine)
  for (taken = 0; count > wanted && taken < wanted; taken++) {
    best = 0
    for (at = 1; at <= count; at++) if (!(at in isTaken) && (!best || bound[mine[at]] < bound[mine[best]])) best = at
    isTaken[best] = 1
    printf "%s%d", taken ? "," : "", mine[best]
  }
}`

/** Jobs that start together choose in turn. Any file that all of a host's jobs can open will do as the lock. */
const BIND = `{
  flock -w 5 9
  cpus=$(cat /proc/self/status /proc/[0-9]*/status 2> /dev/null | awk -v wanted="$1" "$2") || exit
  [ -z "$cpus" ] || taskset --pid --cpu-list "$cpus" $$ > /dev/null || exit
} 9< /proc/stat
shift 2
exec "$@"`

/** What goes before a command. */
export function bindingPrefix(cpus: number): string[] {
  return ['/bin/sh', '-c', BIND, 'peerbatch', String(cpus), CHOOSE]
}
