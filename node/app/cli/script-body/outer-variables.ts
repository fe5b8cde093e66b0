/** The variables that a script reads and does not set: its scheduler's, and those of the shell that submits it. */

import { existsSync } from 'node:fs'
import { homedir, userInfo } from 'node:os'
import { SECRET_NAME } from '../../../base/private-files.ts'
import { TEMPORARY } from './known-output.ts'
import { FRESH, isKnown, type ShellState, UNKNOWN } from './shell-state.ts'

const SUBMIT_FOLDER = /^(SLURM_SUBMIT_DIR|SGE_O_WORKDIR|PBS_O_WORKDIR|LS_SUBCWD)$/
const JOB_ID = /^(SLURM_(ARRAY_)?JOB_?ID|JOB_ID|PBS_JOBID|LSB_JOBID|PEERBATCH_JOB_ID|RANDOM)$/
const SET_FOR_THE_TASK =
  /^((SLURMD?|SGE|PBS|LSB|JOB|BASH|PEERBATCH|CONDA|LMOD)_.*|NSLOTS|NHOSTS|NCPUS|PE_HOSTFILE|HOSTNAME|CUDA_VISIBLE_DEVICES|VIRTUAL_ENV|LOADEDMODULES|OLDPWD|SECONDS|LINENO|BASHPID|E?UID|PPID|IFS|OPTIND|FUNCNAME|PIPESTATUS|OSTYPE|EPOCH.*|_)$/
/** A host has its own folders in these. */
const SEARCH_PATH = /^(?!PYTHONPATH)(\w*(LIBRARY|CONFIG|INCLUDE|PREFIX)_PATH|(C|MAN|MODULE)PATH)$/
/** A cluster's profile sets these, and no module. */
const STORAGE = /SCRATCH|^WORK|^PROJECT|^STORE|TMP/
const PATH_OR_SHORT = /^(\/[^@\n]*|[\w.,+/ -]{0,19})$/
/** Such as resnet50, Adam or 1e. A key has longer runs, and mixes its letters and digits. */
const WORD = /^([A-Za-z][a-z]{0,15}|[A-Z]{1,15})?\d{0,8}[a-z]?$/

export interface Surroundings {
  submitDir: string
  /** What the job sets itself, and what its scheduler is known to. A secret's value is unknown. */
  given: Record<string, string>
  /** Those of the submitting shell, if the scheduler would pass them on. */
  inherited: Record<string, string>
}

export class OuterVariables {
  /** What must travel, as the script reads it. */
  readonly taken = new Map<string, string>()
  /** Set by a profile such as ~/.bashrc, which does not travel. */
  readonly fromProfile = new Map<string, string>()
  /** The script has run text that submit cannot see, which may have set anything. */
  hasUnseenSource = false
  readonly #surroundings: Surroundings

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings
  }

  /** Nothing travels for its sake. */
  peek(name: string, state: ShellState): string | undefined {
    return this.#own(name, state) ?? this.#users(name)
  }

  read(name: string, state: ShellState, complain: (reason: string) => void): string | undefined {
    const own = this.#own(name, state)
    if (own !== undefined) return own
    const found = this.#users(name)
    if (found === undefined) {
      const mayBeSet =
        this.hasUnseenSource || ((state.modules.length > 0 || state.conda.length > 0) && !STORAGE.test(name))
      return mayBeSet ? UNKNOWN : undefined
    }
    const value = SEARCH_PATH.test(name) ? '' : found
    if (!isKnown(value)) complain(`your profile works out $${name}, and does not travel: give its value with --env`)
    else if (mayBeSecret(name, value)) {
      complain(`it reads $${name} of this shell, which may be a secret: send it with --secret ${name}, or with --env`)
    } else this.taken.set(name, value)
    return value
  }

  #users(name: string): string | undefined {
    const { inherited } = this.#surroundings
    return this.fromProfile.get(name) ?? (Object.hasOwn(inherited, name) ? inherited[name] : undefined)
  }

  #own(name: string, state: ShellState): string | undefined {
    const { given, submitDir } = this.#surroundings
    if (Object.hasOwn(given, name)) return given[name]
    if (SUBMIT_FOLDER.test(name)) return submitDir
    if (JOB_ID.test(name)) return FRESH
    if (/^SLURM_(NNODES|JOB_NUM_NODES)$/.test(name)) return '1'
    if (name === 'PATH') return UNKNOWN
    if (/^((PBS|SGE)_O_)?HOME$/.test(name)) return homedir()
    if (/^((SLURM_JOB_)?USER|((PBS|SGE)_O_)?LOGNAME)$/.test(name)) return userInfo().username
    if (name === 'TMPDIR' || name === 'SLURM_TMPDIR') return TEMPORARY
    if (name === 'BASH_SOURCE') return state.args[0]
    if (name === 'CONDA_EXE' || name === 'MAMBA_EXE') return this.#keep(name)
    if (name === 'CONDA_PREFIX' && state.conda[0]) return state.conda[0]
    if (name === 'VIRTUAL_ENV' && state.venv) return state.venv
    return SET_FOR_THE_TASK.test(name) ? UNKNOWN : undefined
  }

  #keep(name: string): string | undefined {
    const value = this.#users(name)
    if (value !== undefined && isKnown(value)) this.taken.set(name, value)
    return value
  }
}

function mayBeSecret(name: string, value: string): boolean {
  // A key may start with a slash too.
  if (SECRET_NAME.test(name)) return !(value.startsWith('/') && existsSync(value))
  // Elsewhere a colon may stand between a user and their password.
  const parts = /PATH|LIB/.test(name) ? value.split(':') : [value]
  return !parts.every((part) => PATH_OR_SHORT.test(part) || part.split(/[-_.,+/ =]/).every((word) => WORD.test(word)))
}
