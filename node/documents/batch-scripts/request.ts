/** What a script's directives ask for, in terms that all schedulers share, and on which lines. */
import type { BatchScript } from '../../../protocols/batch-script.ts'
import { JobId } from '../../../protocols/ids.ts'
import type { AwaitedJob } from '../../../protocols/job-fields.ts'
import { NotationError } from '../../../protocols/units.ts'
import { InputError } from '../../base/errors.ts'
import { shorten } from '../issues.ts'

/** One line, without its prefix such as #SBATCH. */
export interface Directive {
  line: number
  text: string
  /** For options that stand outside the script, whose line is 0: where they come from, and their words as they are. */
  outside?: { place: string; words: string[] }
}

/** An option for the home's own batch system. It is dropped if a flag of submit replaces what it is `about`. */
export interface KeptOption {
  words: string[]
  about?: 'cpus' | 'memory' | 'gpus' | 'mail'
}

const MESSAGE_LENGTH = 400
const PASTED = /[\u00a0\u200b\u2010-\u2015\u2018\u2019\u201c\u201d\u2212]/

export class ScriptRequest {
  readonly path: string
  readonly system: BatchScript['system']
  name?: string
  array?: string
  maxParallel?: number
  timeSeconds?: number
  nodes?: number
  /** On each node, as are `gpus` and `diskMiB`. */
  cpus?: number
  gpus?: number
  gpuType?: string
  diskMiB?: number
  memory?: { sizeMiB: number; per: 'node' | 'cpu' | 'gpu' }
  whenUnreachable?: 'rerun' | 'wait'
  workdir?: string
  shell?: string
  stdin?: string
  stdout?: string
  stderr?: string
  append?: boolean
  signal?: BatchScript['signal']
  /** Whether the submitting shell's variables go along. */
  inherits: 'by default' | 'as asked' | 'no' = 'no'
  /** A variable without a value takes that of the submitting shell. */
  readonly env = new Map<string, string | undefined>()
  /** The scheduler's variables that say how the CPUs are split. */
  readonly layout: Record<string, string> = {}
  /** Its other variables that repeat a directive. */
  readonly echoed: Record<string, string> = {}
  readonly after: AwaitedJob[] = []
  /** Names of jobs to wait for, with `*` and `?`. One that ends in `[]` is waited for task by task. */
  readonly afterNames: string[] = []
  /** Wait for the jobs that have this one's name. */
  isSingleton = false
  readonly kept: KeptOption[] = []
  readonly warnings: { line: number; text: string }[] = []
  /** By a field's name in the job spec. */
  readonly lines = new Map<string, number>()
  #line = 1

  constructor(path: string, system: BatchScript['system']) {
    this.path = path
    this.system = system
  }

  /** Runs `read`, whose warnings and NotationErrors are about this directive, as are the spec's `fields`. */
  at<T>({ line, text, outside }: Directive, read: () => T, ...fields: string[]): T {
    this.#line = line
    for (const field of fields) this.lines.set(field, line)
    try {
      return read()
    } catch (error) {
      if (!(error instanceof NotationError)) throw error
      const pasted = PASTED.exec(text)?.[0].charCodeAt(0).toString(16).toUpperCase().padStart(4, '0')
      const hint = pasted ? ` (the line holds U+${pasted}, a word processor's dash, quote or space: type it again)` : ''
      throw new InputError(
        `${outside?.place ?? `${this.path}:${line}`}: ${shorten(error.message, MESSAGE_LENGTH)}${hint}`,
      )
    }
  }

  warn(text: string, line: number = this.#line): void {
    this.warnings.push({ line, text: shorten(text, MESSAGE_LENGTH) })
  }

  /** For a scheduler that no site has a runner for, and so whose other options can be passed to nobody. */
  warnUnused(options: Map<string, number>): void {
    const [line] = options.values()
    if (line !== undefined) this.warn(`these have no effect under peerbatch: ${[...options.keys()].join(', ')}`, line)
  }

  /** `assignment` is NAME=VALUE, or a name alone. */
  export(assignment: string): void {
    const [, name, value] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(assignment) ?? []
    if (!name || name === '__proto__')
      throw new NotationError(`"${assignment}" is no variable: write NAME or NAME=VALUE`)
    this.env.set(name, value)
  }

  await(id: string, when: AwaitedJob['when'], taskByTask?: true): void {
    const job = JobId.safeParse(id).data
    if (!job)
      throw new NotationError(`"${id}" is no job id: give the id of a whole job, as \`peerbatch submit\` printed it`)
    if (/^\d{1,8}$/.test(id))
      this.warn(`${id} looks like a batch system's id, but only peerbatch's jobs can be waited for`)
    this.after.push({ job, when, ...(taskByTask && { taskByTask }) })
  }
}

export function readCount(text: string, least = 1): number {
  if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text)
  throw new NotationError(`"${text}" is not a whole number of at least ${least}${shellSyntaxHint(text)}`)
}

/** Advice for a value that holds shell syntax, which is the commonest reason for one that makes no sense. Else empty. */
export function shellSyntaxHint(text: string): string {
  return /[$`]/.test(text) ? ': no shell reads a directive, so write the value out, or give it as a flag of submit' : ''
}

/** The error for a text that is not `what` it should be, such as "a size to Slurm". */
export function badValue(text: string, what: string, fix: string): NotationError {
  return new NotationError(`"${text}" is not ${what}${shellSyntaxHint(text) || `: ${fix}`}`)
}

/** Names the option in whatever `read` refuses. */
export function namingOption<T>(option: string, read: () => T): T {
  try {
    return read()
  } catch (error) {
    throw error instanceof NotationError ? new NotationError(`${option}: ${error.message}`) : error
  }
}
