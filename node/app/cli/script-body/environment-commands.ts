/** Follows a script's `conda` commands and activations, and gathers the environments that it uses. */

import { isFolder } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'
import { condaRoots, environmentsCalled, hookActivatesBase, rootOf } from './conda-places.ts'
import { bringsConda, type Complaint } from './module-commands.ts'
import { isKnown, pathFrom, type ShellState, shown } from './shell-state.ts'

export const CONDA = /^(conda|mamba|micromamba)$/

/** For a script that activates `base` on its way to another environment, on a machine where submit finds no conda. */
const NO_BASE = '/conda'
const HARMLESS = /^(shell(\.\w+)?|init|config|info|list|--version|-V|env (list|export))( |$)/

export interface UsedEnvironment {
  path: string
  kind: 'conda' | 'venv'
  /** What the script calls it when it activates it. */
  names: Set<string>
  /** It must travel. Conda's base, and what was active in the submitting shell, do only if a program runs in them. */
  isNeeded: boolean
}

export class EnvironmentCommands {
  readonly found = new Map<string, UsedEnvironment>()
  /** The absolute paths by which the script calls conda. */
  readonly programs = new Set<string>()
  readonly #roots: string[] = []

  get base(): string {
    return environmentsCalled('base', condaRoots(this.#roots), [])[0] ?? NO_BASE
  }

  /** `path` is a program of an installation of conda, or its conda.sh. */
  noteInstallation(path: string): void {
    if (isKnown(path) && !this.#roots.includes(rootOf(path))) this.#roots.push(rootOf(path))
  }

  note(path: string, { isNeeded }: { isNeeded: boolean }): UsedEnvironment {
    const kind = kindOf(path) === 'venv' ? 'venv' : 'conda'
    const used = this.found.get(path) ?? { path, kind, names: new Set(), isNeeded }
    used.isNeeded ||= isNeeded
    this.found.set(path, used)
    return used
  }

  /** For all but `conda run`. `variable` looks one up as the script has it. */
  follow([, ...args]: string[], state: ShellState, variable: (name: string) => string): Complaint | undefined {
    const [verb, ...rest] = args
    if (verb === 'activate') {
      if (rest.includes('--stack')) return 'environments cannot be stacked at another site'
      return this.activate(rest.find((word) => !word.startsWith('-')) || 'base', state, variable)
    }
    if (verb === 'deactivate') state.conda = state.conda.slice(1)
    else if (args.join(' ') === 'info --base') state.output = this.base
    else if (verb?.startsWith('shell')) this.#hook(verb, state)
    else if (!HARMLESS.test(args.join(' ')))
      return `\`conda ${shown(verb ?? '')}\` needs conda, which a host does not have`
    return undefined
  }

  /** With a module that brings conda, base is the module's, and is on PATH already. */
  #hook(verb: string, state: ShellState): void {
    const isConda = verb.startsWith('shell.') && this.base !== NO_BASE && !state.modules.some(bringsConda)
    state.output = isConda && hookActivatesBase(condaRoots(this.#roots)) ? 'conda activate base' : ''
    state.succeeded = isConda || undefined
  }

  activate(name: string, state: ShellState, variable: (name: string) => string): Complaint | undefined {
    const isPath = name.includes('/')
    if (!isKnown(name) || (isPath && !name.startsWith('/') && !isKnown(state.cwd)))
      return `which environment ${shown(name)} is, is known only when the script runs`
    const roots = [variable('MAMBA_ROOT_PREFIX'), ...this.#roots].filter(isFolder)
    const folders = ['CONDA_ENVS_PATH', 'CONDA_ENVS_DIRS'].flatMap((list) => variable(list).split(':')).filter(isFolder)
    const paths = isPath ? [pathFrom(state.cwd, name)] : environmentsCalled(name, condaRoots(roots), folders)
    const [path = name === 'base' ? NO_BASE : undefined, other] = paths
    if (other) return `both ${path} and ${other} are called ${name}: activate one by its path`
    if (!path || (path !== NO_BASE && kindOf(path) === 'folder')) {
      return `there is no environment ${name} here${isPath ? '' : ': if there is, activate it by its path'}`
    }
    const used = this.note(path, { isNeeded: path !== NO_BASE && !isBase(path, name) })
    used.names.add(isPath && !name.startsWith('/') ? `${state.cwd}/${name}` : name)
    if (used.kind === 'venv') state.venv = path
    else state.conda = [path, ...state.conda].slice(0, 4)
    return undefined
  }
}

export function isBase(path: string, name = ''): boolean {
  return name === 'base' || isFolder(`${path}/condabin`) || isFolder(`${path}/envs`)
}
