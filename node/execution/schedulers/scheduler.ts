/** What sets one scheduler apart for a running script. All of it is text for sh. */
import type { BatchScript } from '../../../protocols/batch-script.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { quote } from '../../base/shell-words.ts'

/** Each value is one word of sh. */
export type Variables = Record<string, string>

export type Stream = 'i' | 'o' | 'e'

export interface Task extends BatchScript {
  job: string
  /** Only in an array. */
  index: string | undefined
  /** How many attempts came before this one. */
  restarts: number
  resources: Launch['resources']
  timeSeconds: number | undefined
}

export type KillCause = 'time' | 'memory' | 'cancel'

export interface Scheduler {
  /** A variable that is set only inside a job of the real scheduler, if there is a runner for that. */
  jobVariable?: string
  /** These describe the user's job, of which a real scheduler sees only one task. */
  identity(task: Task): Variables
  /** The own values of the home's real scheduler stand, as `srun` and `mpirun` rely on them. */
  allocation(task: Task): Variables
  /** Writes the file that lists the job's machines. It runs once `allocation` is set. */
  listHosts?(task: Task): string
  /** Sets `pb_file` to the file that a pattern names. */
  locate(pattern: string, task: Task, stream: Stream): string
  /** The line that the log gains when the script is killed, as one word. */
  killNotices(task: Task): Partial<Record<KillCause, string>>
  /** Whether that goes to standard output rather than standard error. */
  notifiesStdout?: boolean
}

export const HOST = '"$pb_host"'
export const HOST_FILE = '"$TMPDIR/.hosts-$PEERBATCH_JOB_ID-$PEERBATCH_TASK_INDEX"'

/** The names of the job's machines, as several words. Only a real batch system gives a job more than one. */
export function hostsOf({ resources }: Task): string {
  if (resources.nodes === 1) return HOST
  return `$(if [ -n "$PE_HOSTFILE" ]; then cut -d ' ' -f 1 "$PE_HOSTFILE"; else scontrol show hostnames; fi)`
}

/** A line for each rank, with the name of its machine. */
export function listRanks(task: Task, ranksPerHost: number): string {
  return `for pb_name in ${hostsOf(task)}; do yes "$pb_name" 2> /dev/null | head -n ${ranksPerHost}; done > ${HOST_FILE}`
}

export function submitDirOf({ submitDir }: Task): string {
  return submitDir ? quote(submitDir) : '"$PWD"'
}

/** Goes on from a `pb_file` that may be a folder, in which case the file is `name` in it. Else it gains `suffix`. */
export function orInFolder(name: string, suffix = ''): string {
  return `case $pb_file in
  /dev/null) ;;
  */) pb_file=$pb_file${quote(name)} ;;
  *) if [ -d "$pb_file" ]; then pb_file=$pb_file/${quote(name)}; else pb_file=$pb_file${quote(suffix)}; fi ;;
esac`
}

/** One word of sh. `symbols` has one group, which is the whole symbol. */
export function expand(pattern: string, symbols: RegExp, wordFor: (symbol: string) => string | undefined): string {
  return pattern
    .split(symbols)
    .map((part, at) => (at % 2 === 1 ? wordFor(part) : quote(part)))
    .join('')
}

export function quoteAll(values: Record<string, string | number | undefined>): Variables {
  const given = Object.entries(values).filter(([, value]) => value !== undefined)
  return Object.fromEntries(given.map(([name, value]) => [name, quote(String(value))]))
}
