/** Runs a batch system's commands: with no shell, a time limit, and next to nothing of the node's environment. */
import { execFile } from 'node:child_process'
import { errorCode, errorMessage } from '../../base/errors.ts'

const TIMEOUT_MS = 120_000
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024

/** What the commands need to find their cluster. Slurm hands all of it on to the job. */
const KEPT =
  /^(PATH|HOME|USER|LOGNAME|TZ|LD_LIBRARY_PATH|KRB5CCNAME|SLURM_CONF(_SERVER)?|SGE_(ROOT|CELL|CLUSTER_NAME|QMASTER_PORT|EXECD_PORT)|CONDOR_CONFIG|_CONDOR_\w+)$/

/** How the three systems say that they cannot be reached. */
const UNREACHABLE =
  /timed? ?out|temporarily|try again|unable to (contact|send|receive)|(failed|unable) to connect|connection (refused|reset)|zero bytes were|communication|commlib|failed receiving|can't find address|standby mode|rate limit exceeded/i

/**
 * How they say that they take no more jobs for now. Slurm's words "job submit limit" are no sign of that: they follow
 * every broken rule of accounting, and only the line before them names the rule.
 */
const CLOSED_FOR_NOW = /(Max|Grp)Submit|MaxJobCount|inactive or drain|jobs are allowed per|MAX_JOBS_/i

/** This machine is out of processes, descriptors or memory, as a shared login host often is for a moment. */
const SHORTAGE = /^(EAGAIN|EMFILE|ENFILE|ENOMEM)$/

export class CommandError extends Error {
  override name = 'CommandError'
  /** Whether the same command may well work later. */
  readonly isTransient: boolean

  constructor(message: string, isTransient: boolean) {
    super(message)
    this.isTransient = isTransient
  }
}

export class MissingCommandError extends CommandError {
  override name = 'MissingCommandError'

  constructor(program: string) {
    super(`${program} is not on the PATH`, false)
  }
}

/** Resolves to the command's standard output, or rejects with a CommandError. */
export type Run = (command: string[], input?: string) => Promise<string>

/** `prefix` goes before every command, as in `sudo -n -u guest`. */
export function commandRunner(prefix: string[], timeoutMs: number = TIMEOUT_MS): Run {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => KEPT.test(name)))
  const options = { env, cwd: '/', timeout: timeoutMs, killSignal: 'SIGKILL', maxBuffer: MAX_OUTPUT_BYTES } as const
  return (command, input) =>
    new Promise<string>((resolve, reject) => {
      const [program = '', ...args] = [...prefix, ...command]
      const child = execFile(program, args, options, (error, stdout, stderr) => {
        if (!error) return resolve(stdout)
        if (errorCode(error) === 'ENOENT') return reject(new MissingCommandError(program))
        if (error.syscall) return reject(error)
        if (error.signal) return reject(new CommandError(`${command[0]} gave no answer`, true))
        const said = (stderr.trim() || stdout.trim() || error.message).replace(/\s+/g, ' ')
        reject(new CommandError(said.slice(0, 500), UNREACHABLE.test(said) || CLOSED_FOR_NOW.test(said)))
      })
      // A command that fails early does not read its input.
      child.stdin?.on('error', () => {}).end(input)
    }).catch((error: unknown) => {
      if (error instanceof CommandError) throw error
      throw new CommandError(`cannot run ${command[0]}: ${errorMessage(error)}`, SHORTAGE.test(errorCode(error) ?? ''))
    })
}

/** One row of a command's output. `Columns` maps each column's name here to what the command is asked for. */
export type Row<Columns> = Record<keyof Columns, string>

/** Lines with too few cells are left out, and cells beyond the last column are ignored. */
export function readTable<Columns extends object>(text: string, separator: string, columns: Columns): Row<Columns>[] {
  const names = Object.keys(columns)
  const rows = text.split('\n').map((line) => line.split(separator))
  return rows
    .filter((cells) => cells.length >= names.length)
    .map((cells) => Object.fromEntries(names.map((name, at) => [name, cells[at]?.trim()])) as Row<Columns>)
}
