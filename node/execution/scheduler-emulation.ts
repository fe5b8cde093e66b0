/**
 * Gives a #SBATCH or #$ script what its scheduler would: arguments, variables and log files.
 * It is done in sh, around the script, so that every runner shares it, and so that the files are opened by the task's
 * own account, inside its sandbox, and never by a worker.
 */
import type { BatchScript } from '../../protocols/batch-script.ts'
import type { Launch } from '../../protocols/worker.ts'
import { quote } from '../base/shell-words.ts'

/** Each value is one word of sh. */
type Variables = Record<string, string>

interface Task extends BatchScript {
  job: string
  /** Only in an array. */
  index: string | undefined
  resources: Launch['resources']
}

interface Scheduler {
  /** A variable that is set only inside a job of the real scheduler. */
  jobVariable: string
  /** These describe the user's job, of which a real scheduler sees only one task. */
  identity(task: Task): Variables
  /** A real scheduler's own values stand, as `srun` and `mpirun` rely on them. */
  allocation(task: Task): Variables
  /** Sets `pb_file` to the file that a pattern names. */
  locate(pattern: string, task: Task, stream: 'i' | 'o' | 'e'): string
}

const HOST = '"$pb_host"'
/** What Slurm writes for %a outside an array. */
const SLURM_NO_INDEX = '4294967294'

/** The script writes straight to its files. What they gain is copied to the task's own logs, for `peerbatch logs`. */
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
(trap 'kill $! 2> /dev/null; exit' TERM; while :; do sleep 2 & wait $!; pb_copy; done) &
trap : TERM USR1 USR2
"$@" < "$pb_in" >> "$pb_out" 2>> "$pb_err" 5<&- 6<&-
pb_status=$?
{ kill $!; wait $!; } 2> /dev/null
pb_copy
exit $pb_status`

const SLURM: Scheduler = {
  jobVariable: 'SLURM_JOB_ID',
  identity: ({ job, index, indexes, name, submitDir }) => ({
    SLURM_JOB_NAME: quote(name),
    SLURM_SUBMIT_DIR: submitDir ? quote(submitDir) : '"$PWD"',
    ...quoteAll({
      SLURM_ARRAY_JOB_ID: indexes && job,
      SLURM_ARRAY_TASK_ID: index,
      SLURM_ARRAY_TASK_COUNT: indexes?.count,
      SLURM_ARRAY_TASK_MIN: indexes?.first,
      SLURM_ARRAY_TASK_MAX: indexes?.last,
      SLURM_ARRAY_TASK_STEP: indexes?.step,
    }),
  }),
  allocation: (task) => ({
    SLURM_JOB_NODELIST: HOST,
    SLURM_NODELIST: HOST,
    SLURMD_NODENAME: HOST,
    SLURM_SUBMIT_HOST: HOST,
    SLURM_JOB_USER: '"$USER"',
    ...quoteAll({
      SLURM_JOB_ID: slurmJobId(task),
      SLURM_JOBID: slurmJobId(task),
      SLURM_JOB_NUM_NODES: task.resources.nodes,
      SLURM_NNODES: task.resources.nodes,
      SLURM_CPUS_ON_NODE: task.resources.cpus,
      SLURM_JOB_CPUS_PER_NODE: task.resources.cpus,
      SLURM_MEM_PER_NODE: task.resources.memoryMiB || undefined,
      SLURM_GPUS_ON_NODE: task.resources.gpus || undefined,
      SLURM_NODEID: 0,
      SLURM_PROCID: 0,
      SLURM_LOCALID: 0,
    }),
  }),
  locate(pattern, task) {
    if (pattern.includes('\\')) return `pb_file=${quote(pattern.replaceAll('\\', ''))}`
    const words = expand(pattern, /(%%|%\d*[AabJjNnstux])/, (symbol) => {
      const padded = (number: string): string => quote(number.padStart(Math.min(Number(symbol.slice(1, -1)), 10), '0'))
      const values: Variables = {
        '%': '%',
        A: quote(task.job),
        a: padded(task.index ?? SLURM_NO_INDEX),
        b: padded((task.index ?? SLURM_NO_INDEX).slice(-1)),
        J: quote(slurmJobId(task)),
        j: quote(slurmJobId(task)),
        N: HOST,
        n: padded('0'),
        s: 'batch',
        t: padded('0'),
        u: '"$USER"',
        x: quote(task.name),
      }
      return values[symbol.slice(-1)]
    })
    return `pb_file=${words}`
  },
}

const GRID_ENGINE: Scheduler = {
  jobVariable: 'SGE_JOB_SPOOL_DIR',
  identity: ({ index, indexes, name, submitDir }) => ({
    SGE_O_WORKDIR: submitDir ? quote(submitDir) : '"$PWD"',
    SGE_STDOUT_PATH: '"$pb_out"',
    SGE_STDERR_PATH: '"$pb_err"',
    ...quoteAll({
      JOB_NAME: name,
      REQUEST: name,
      SGE_TASK_ID: index ?? 'undefined',
      SGE_TASK_FIRST: indexes?.first ?? 'undefined',
      SGE_TASK_LAST: indexes?.last ?? 'undefined',
      SGE_TASK_STEPSIZE: indexes?.step ?? 'undefined',
    }),
  }),
  allocation: ({ job, resources }) => ({
    HOSTNAME: HOST,
    SGE_O_HOST: HOST,
    SGE_O_HOME: '"$HOME"',
    SGE_O_LOGNAME: '"$USER"',
    SGE_O_PATH: '"$PATH"',
    SGE_CWD_PATH: '"$PWD"',
    TMP: '"$TMPDIR"',
    ...quoteAll({
      JOB_ID: job,
      NSLOTS: resources.cpus * resources.nodes,
      NHOSTS: resources.nodes,
      NQUEUES: 1,
      RESTARTED: 0,
      ENVIRONMENT: 'BATCH',
    }),
  }),
  locate(pattern, { job, index, name }, stream) {
    const values: Variables = {
      '~': '"$HOME"',
      $HOME: '"$HOME"',
      $USER: '"$USER"',
      $HOSTNAME: HOST,
      ...quoteAll({ $JOB_ID: job, $JOB_NAME: name, $TASK_ID: index ?? 0 }),
    }
    const words = expand(pattern, /(^~(?=\/|$)|\$(?:HOME|USER|HOSTNAME|JOB_ID|JOB_NAME|TASK_ID))/, (key) => values[key])
    const inFolder = quote(`${name}.${stream}${job}${index === undefined ? '' : `.${index}`}`)
    return `pb_file=${words}
case $pb_file in */) pb_file=$pb_file${inFolder} ;; *) [ ! -d "$pb_file" ] || pb_file=$pb_file/${inFolder} ;; esac`
  },
}

/** `command` is the script's interpreter and file. For any other job it is returned as it is. */
export function withSchedulerEmulation(launch: Launch, command: string[]): string[] {
  const { batchScript, env, resources } = launch
  if (!batchScript) return command
  const { system, args = [], shell, indexes, stdin, stdout, stderr, append } = batchScript
  const { allocation = {}, functions = {} } = batchScript
  const task = {
    ...batchScript,
    job: env.PEERBATCH_JOB_ID ?? '',
    index: indexes && env.PEERBATCH_TASK_INDEX,
    resources,
  }
  const scheduler = system === 'slurm' ? SLURM : GRID_ENGINE
  const text = [
    `pb_host=$(uname -n); pb_host=\${pb_host%%.*}; pb_append=${append ? 'yes' : ''}`,
    `${scheduler.locate(stdin ?? '/dev/null', task, 'i')}; pb_in=$pb_file`,
    `${scheduler.locate(stdout, task, 'o')}; pb_out=$pb_file`,
    stderr ? `${scheduler.locate(stderr, task, 'e')}; pb_err=$pb_file` : 'pb_err=$pb_out',
    `[ -n "$${scheduler.jobVariable}" ] || ${exported({ ...scheduler.allocation(task), ...quoteAll(allocation) })}`,
    exported(scheduler.identity(task)),
    RUN,
  ].join('\n')
  // sh drops variables with such names, so they are set after it.
  const definitions = Object.entries(functions).map(([name, body]) => `BASH_FUNC_${name}%%=${body}`)
  const withFunctions = definitions.length > 0 ? ['env', ...definitions] : []
  const program = shell ? [shell, ...command.slice(-1)] : command
  return ['/bin/sh', '-c', text, 'peerbatch', ...signalRelay(launch), ...withFunctions, ...program, ...args]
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

/** Under Slurm every task of an array has an id of its own, and scripts name their scratch files by it. */
function slurmJobId({ job, index }: Task): string {
  return index === undefined ? job : `${job}_${index}`
}

/** One word of sh. `symbols` has one group, which is the whole symbol. */
function expand(pattern: string, symbols: RegExp, wordFor: (symbol: string) => string | undefined): string {
  return pattern
    .split(symbols)
    .map((part, at) => (at % 2 === 1 ? wordFor(part) : quote(part)))
    .join('')
}

function exported(variables: Variables): string {
  return ['export', ...Object.entries(variables).map(([name, word]) => `${name}=${word}`)].join(' ')
}

function quoteAll(values: Record<string, string | number | undefined>): Variables {
  const given = Object.entries(values).filter(([, value]) => value !== undefined)
  return Object.fromEntries(given.map(([name, value]) => [name, quote(String(value))]))
}
