/** Holds a job to its disk limit, which no batch system does for a shared folder. Shell text, for the job's wrapper. */
import { quote } from '../../base/shell-words.ts'
import type { DiskLimit } from '../../execution/launch-plan.ts'
import { type JobFolder, MARKER_FILES } from './job-folder.ts'

/** The cap on a file lies this far past the limit, so that a task that runs into it is seen to be over. */
const SLACK_BYTES = 2 ** 20
/** A measurement is followed by a rest this many times as long, which spares a shared disk. */
const REST_FACTOR = 10

/** Adds up lines of device, inode, length, blocks and links. A file counts once, and a deleted one only on the same disk. */
const SUM = `$5 > 0 { disks[$1] }
    $1 in disks && !seen[$1, $2]++ { bytes += $3 > 512 * $4 ? $3 : 512 * $4 }
    END { printf "%.0f\\n", bytes }`

export interface DiskGuard {
  /** Runs before the task starts. */
  prepare: string
  /** What goes before the task's command, to cap each file between two measurements. */
  prefix: string[]
  /** Runs once `$pb_task` is the task's process. */
  start: string
  /** Runs after the task has ended. */
  finish: string
}

/** `endTask` is what to run once the limit is broken. */
export function diskGuard(folder: JobFolder, { bytes, inputBytes }: DiskLimit, endTask: string): DiskGuard {
  const places = [folder.workspace, ...Object.values(folder.liveLogs)].map(quote).join(' ')
  const describe = "-printf '%D %i %s %b %n\\n'"
  // A task could hide files in a folder that it closes to its own account, or by deleting them while they are open.
  const prepare = `pb_open_files() {
  while [ $# -gt 0 ]; do
    find -L $(printf '/proc/%s/fd ' "$@") -maxdepth 1 -type f -links 0 ${describe}
    set -- $(cat $(printf '/proc/%s/task/*/children ' "$@"))
  done
}
pb_used() {
  {
    find ${places} ${describe} -type d ! \\( -readable -executable \\) -exec chmod u+rx {} \\;
    pb_open_files "$@"
  } 2> /dev/null | awk '${SUM}'
}
pb_allowed=$(($(pb_used) + ${bytes}))
pb_fits() { [ "$(pb_used "$@")" -le $pb_allowed ] || { true > "$pb_job/${MARKER_FILES.overfull}"; false; }; }`
  const start = `(
  trap 'kill $! 2> /dev/null; exit' TERM
  trap '' USR1 USR2
  pb_took=0
  while sleep $((1 + ${REST_FACTOR} * pb_took)) & wait $!; do
    pb_began=$(date +%s%N)
    pb_fits $pb_task || { ${endTask}; }
    pb_took=$((($(date +%s%N) - pb_began) / 1000000000))
  done
) &
pb_guard=$!`
  const prefix = ['prlimit', '--core=0', `--fsize=${bytes + inputBytes + SLACK_BYTES}`, '--']
  return { prepare, prefix, start, finish: 'kill $pb_guard 2> /dev/null; pb_fits' }
}
