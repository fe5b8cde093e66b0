/** Reads a call of srun. At another site it starts one task, as node/execution/stand-ins/scheduler-commands.ts does. */
import { SRUN_SWITCHES } from '../../../../protocols/scheduler-commands.ts'
import { isKnown, UNKNOWN } from './shell-state.ts'

/** The long options with a value that mean nothing for one task, or that the stand-in follows. */
const VALUED =
  `ntasks ntasks-per-node tasks-per-node ntasks-per-core ntasks-per-socket ntasks-per-gpu nodes nodelist exclude
  cpus-per-task cpus-per-gpu mem mem-per-cpu mem-per-gpu gres gres-flags gpus gpus-per-task gpus-per-node gpu-bind cpu-bind
  cpu_bind cpu-freq mem-bind hint distribution threads-per-core mpi time job-name partition account qos constraint
  output error input chdir export wait`.split(/\s+/)
const SHORT = new RegExp(`^-[${SRUN_SWITCHES.letters}\\d]*(.?)(.*)$`, 's')

export interface SrunCall {
  command: string[]
  folder?: string
  input?: string
  logs: string[]
  /** Why it needs Slurm itself. */
  complaint?: string
}

/** `allocated` is the number of tasks that the job has asked for. */
export function readSrun([, ...args]: string[], allocated: string): SrunCall {
  const options = new Map<string, string>()
  let unknown: string | undefined
  while (/^-./.test(args[0] ?? '')) {
    const word = args.shift() ?? ''
    if (word === '--') break
    const [, name, value] = /^--([^=]+)(?:=(.*))?$/s.exec(word) ?? []
    if (name === undefined) {
      const [, letter, attached] = SHORT.exec(word) ?? []
      if (letter) options.set(letter, attached || (args.shift() ?? ''))
    } else if (VALUED.includes(name)) options.set(name, value ?? args.shift() ?? '')
    else if (!SRUN_SWITCHES.names.includes(name)) unknown ??= `--${name}`
  }
  const option = (...names: string[]): string | undefined => names.map((name) => options.get(name)).find(Boolean)
  const tasks = option('n', 'ntasks', 'ntasks-per-node', 'tasks-per-node') ?? allocated
  const count = isKnown(tasks) ? `starts ${tasks} tasks` : 'may start several tasks'
  const complaints = [
    unknown && `srun ${unknown} needs Slurm itself`,
    (args.includes(':') || !/^1(-|$)/.test(option('N', 'nodes') ?? '1')) && 'srun asks for several machines',
    tasks !== '1' && `srun ${count}, and elsewhere it starts only one: add -n 1, or start MPI programs with mpirun`,
  ]
  return {
    command: args,
    folder: option('D', 'chdir'),
    input: option('i', 'input'),
    logs: [option('o', 'output'), option('e', 'error')].flatMap((log) => log?.replace(/%\d*\w/g, UNKNOWN) ?? []),
    complaint: complaints.find(Boolean) || undefined,
  }
}
