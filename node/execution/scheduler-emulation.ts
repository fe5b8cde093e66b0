/**
 * Gives a batch script what its scheduler would: arguments, variables and log files. schedulers/ has what differs.
 * It is done in sh, around the script, so that every runner shares it, and so that the files are opened by the task's
 * own account, inside its sandbox, and never by a worker.
 */
import type { BatchScript } from '../../protocols/batch-script.ts'
import type { Launch } from '../../protocols/worker.ts'
import { GRID_ENGINE } from './schedulers/grid-engine.ts'
import { LSF } from './schedulers/lsf.ts'
import { PBS } from './schedulers/pbs.ts'
import { quoteAll, type Scheduler, type Task, type Variables } from './schedulers/scheduler.ts'
import { SLURM } from './schedulers/slurm.ts'

const SCHEDULERS: Record<BatchScript['system'], Scheduler> = {
  slurm: SLURM,
  gridengine: GRID_ENGINE,
  pbspro: PBS,
  torque: PBS,
  lsf: LSF,
}

/** A batch runner's job has these, which say how the runner asked for the task's CPUs and not how the script did. */
const OF_THE_RUNNERS_JOB = ['SLURM_NTASKS', 'SLURM_NPROCS', 'SLURM_NTASKS_PER_NODE', 'SLURM_CPUS_PER_TASK']

/**
 * The script writes straight to its files. What they gain is copied to the task's own logs, for `peerbatch logs`.
 * The subshell keeps this shell's own "Terminated" out of both.
 */
const RUN = `
for pb_file in "$pb_out" "$pb_err"; do
  case $pb_file in ?*/*) [ -d "\${pb_file%/*}" ] || mkdir -p -- "\${pb_file%/*}" || exit 1 ;; esac
  if [ -n "$pb_append" ]; then true >> "$pb_file"; else true > "$pb_file"; fi || exit 1
done
exec 5< /dev/null 6< /dev/null
if [ -f "$pb_out" ]; then exec 5< "$pb_out"; fi
if [ -f "$pb_err" ] && [ "$pb_err" != "$pb_out" ]; then exec 6< "$pb_err"; fi
if [ -n "$pb_append" ]; then tail -c 1 <&5; tail -c 1 <&6; fi > /dev/null
pb_copy() { cat <&5; cat <&6 >&2; }
(trap 'kill $! 2> /dev/null; exit' TERM; while :; do sleep 2 & wait $! 2> /dev/null; pb_copy; done) &
trap : TERM USR1 USR2
{ (exec "$@" 2>> "$pb_err" >> "$pb_out" < "$pb_in" 5<&- 6<&-); } 2> /dev/null
pb_status=$?
{ kill $!; wait $!; } 2> /dev/null
pb_copy
exit $pb_status`

/** `command` is the script's interpreter and file. For any other job it is returned as it is. */
export function withSchedulerEmulation(launch: Launch, command: string[]): string[] {
  const task = taskOf(launch)
  if (!task) return command
  const { args = [], shell, append, functions = {} } = task
  const scheduler = SCHEDULERS[task.system]
  const text = [
    locateFiles(task),
    setAllocation(launch, task, scheduler.listHosts?.(task)),
    // Grid Engine sets it in every job, and a script for several schedulers may go by it.
    'unset SGE_TASK_ID',
    exported({ LOGNAME: '"$USER"', ...quoteAll({ SHELL: shell }), ...scheduler.identity(task) }),
    `pb_append=${append ? 'yes' : ''}`,
    RUN,
  ].join('\n')
  // sh drops variables with such names, so they are set after it.
  const definitions = Object.entries(functions).map(([name, body]) => `BASH_FUNC_${name}%%=${body}`)
  const withFunctions = definitions.length > 0 ? ['env', ...definitions] : []
  return ['/bin/sh', '-c', text, 'peerbatch', ...signalRelay(launch), ...withFunctions, ...command, ...args]
}

/**
 * Adds to a script's log that it was killed, in its scheduler's words. It is run as the script was, with a KillCause
 * as one more argument. Undefined for any other job.
 */
export function killNoticeCommand(launch: Launch): string[] | undefined {
  const task = taskOf(launch)
  if (!task) return undefined
  const { killNotices, notifiesStdout } = SCHEDULERS[task.system]
  const cases = Object.entries(killNotices(task)).map(([cause, line]) => `${cause}) pb_line=${line} ;;`)
  const text = `${locateFiles(task)}
${setAllocation(launch, task)}
case $1 in ${cases.join(' ')} *) exit ;; esac
pb_file=${notifiesStdout ? '$pb_out' : '$pb_err'}
[ "$pb_file" = "$pb_out" ] || exec >&2
printf '%s\\n' "$pb_line"
[ ! -f "$pb_file" ] || printf '%s\\n' "$pb_line" >> "$pb_file"`
  return ['/bin/sh', '-c', text, 'peerbatch']
}

function taskOf({ batchScript, env, resources, timeSeconds }: Launch): Task | undefined {
  return (
    batchScript && {
      ...batchScript,
      job: env.PEERBATCH_JOB_ID ?? '',
      index: batchScript.indexes && env.PEERBATCH_TASK_INDEX,
      restarts: Number(env.PEERBATCH_ATTEMPT ?? 1) - 1,
      resources,
      timeSeconds: timeSeconds && Math.ceil(timeSeconds),
    }
  )
}

/** Sets `pb_in`, `pb_out` and `pb_err`. */
function locateFiles(task: Task): string {
  const { locate } = SCHEDULERS[task.system]
  const { stdin, stdout, stderr } = task
  return `pb_host=$(uname -n); pb_host=\${pb_host%%.*}
pb_absolute() { case $1 in /*) printf %s "$1" ;; *) printf %s "$PWD/\${1#./}" ;; esac; }
${stdin ? `${locate(stdin, task, 'i')}; pb_in=$pb_file` : 'pb_in=/dev/null'}
${locate(stdout, task, 'o')}; pb_out=$pb_file
${stderr ? `${locate(stderr, task, 'e')}; pb_err=$pb_file` : 'pb_err=$pb_out'}`
}

/** A guest's job in a real scheduler was not made from its script's directives, so that job's variables would mislead it. */
function setAllocation({ origin }: Launch, task: Task, listHosts = ':'): string {
  const { jobVariable, allocation } = SCHEDULERS[task.system]
  const emulate = `${exported({ ...allocation(task), ...quoteAll(task.allocation ?? {}) })}\n${listHosts}`
  if (!jobVariable) return emulate
  if (origin.isGuest && task.resources.nodes === 1) {
    return `unset ${OF_THE_RUNNERS_JOB.join(' ')} SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE\n${emulate}`
  }
  const unasked = OF_THE_RUNNERS_JOB.filter((name) => task.system === 'slurm' && !task.allocation?.[name])
  return `if [ -z "$${jobVariable}" ]; then\n${emulate}\nelse ${unasked.length > 0 ? `unset ${unasked.join(' ')}` : ':'}; fi`
}

/** What all of a task's processes get as a warning. They ignore SIGURG, but for the one that passes it on to a script. */
export function warningSignalOf({ batchScript }: Pick<Launch, 'batchScript'>): 'SIGTERM' | 'SIGURG' {
  return batchScript?.signal ? 'SIGURG' : 'SIGTERM'
}

/** A script that takes no checkpoints gets its signal before its time limit, as under Slurm, and no other warning then. */
export function isWarnedAtLimit({ graceMs, batchScript, checkpoint }: Launch): boolean {
  return graceMs !== undefined && (!batchScript?.signal || checkpoint !== undefined)
}

/** For `--signal=B:…`. It leaves a process behind that signals the script alone, and then becomes the script. */
function signalRelay(launch: Launch): string[] {
  const { batchScript, timeSeconds } = launch
  if (!batchScript?.signal) return []
  const { name, seconds } = batchScript.signal
  const send = `kill -s ${name} $$`
  // A script needs a moment to set its trap.
  const afterSeconds =
    timeSeconds !== undefined && !isWarnedAtLimit(launch) && Math.max(1, Math.floor(timeSeconds - seconds))
  const text = `(
  ${afterSeconds ? `(trap 'kill $!; exit' TERM; sleep ${afterSeconds} & wait $! && ${send}) & pb_timer=$!` : 'pb_timer='}
  trap '${send}' URG
  while kill -0 $$; do sleep 1 & wait $!; done
  kill $pb_timer
) < /dev/null > /dev/null 2>&1 &
exec "$@"`
  return ['/bin/sh', '-c', text, 'peerbatch']
}

function exported(variables: Variables): string {
  return ['export', ...Object.entries(variables).map(([name, word]) => `${name}=${word}`)].join(' ')
}
