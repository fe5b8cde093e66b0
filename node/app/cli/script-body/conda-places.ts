/** Finds a conda environment by its name, where conda, mamba and micromamba would look. None of them is run. */
import { homedir } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { parse } from 'yaml'
import { orElse } from '../../../base/errors.ts'
import { isFile, isFolder, realPathOf, textOf } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'
import { withHome } from '../home-path.ts'

const USUAL_ROOTS = 'miniforge3 mambaforge miniconda3 anaconda3 miniconda anaconda micromamba .local/share/mamba'

/** The installation that a program or a file such as conda.sh belongs to. */
export function rootOf(path: string): string {
  return path.replace(/\/((conda)?bin|etc\/profile\.d)\/[^/]+$/, '')
}

/** `named` are the installations that the script itself names. They come first. */
export function condaRoots(named: string[]): string[] {
  const { CONDA_EXE, MAMBA_ROOT_PREFIX, CONDA_ROOT, CONDA_PREFIX, PATH = '' } = process.env
  const programs = [CONDA_EXE ?? '', ...PATH.split(':').map((folder) => join(folder, 'conda'))].filter(isFile)
  const roots = [
    ...named,
    ...programs.map((program) => rootOf(realPathOf(program) ?? program)),
    MAMBA_ROOT_PREFIX,
    CONDA_ROOT,
    CONDA_PREFIX?.replace(/\/envs\/[^/]+$/, ''),
    ...USUAL_ROOTS.split(' ').map((name) => join(homedir(), name)),
  ]
  return [...new Set(roots)].filter((root): root is string => root !== undefined && isFolder(root))
}

/** More than one only if conda's own order does not decide. `folders` are those of CONDA_ENVS_PATH. */
export function environmentsCalled(name: string, roots: string[], folders: string[]): string[] {
  const isConda = (path: string): boolean => kindOf(path) === 'conda environment'
  if (name === 'base' || name === 'root') return roots.filter(isConda).slice(0, 1)
  const [first = [], ...others] = roots.map((root) => join(root, 'envs'))
  const configured = settingsOf(roots).flatMap(({ envs_dirs }) => foldersIn(envs_dirs))
  const searched = [folders, configured, first, join(homedir(), '.conda/envs'), others].flat()
  const found = searched.map((folder) => join(folder, name)).find(isConda)
  if (found) return [found]
  const registered = textOf(join(homedir(), '.conda/environments.txt')).split(/\r?\n/)
  const isIt = (path: string): boolean => basename(path) === name && basename(dirname(path)) === 'envs' && isConda(path)
  return [...new Set(registered.filter(isIt))]
}

/** The conda environment or venv that a path lies in, unless `cwd` does too, as in a project that is its own venv. */
export function environmentHolding(path: string, cwd: string): string | undefined {
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
    if (kindOf(folder) === 'folder') continue
    return !`${cwd}/`.startsWith(`${folder}/`) || path.startsWith(`${folder}/bin/`) ? folder : undefined
  }
  return undefined
}

/** Unless it is told not to, conda's shell hook activates base. */
export function hookActivatesBase(roots: string[]): boolean {
  const { CONDA_AUTO_ACTIVATE, CONDA_AUTO_ACTIVATE_BASE } = process.env
  const written = settingsOf(roots).flatMap((each) => each.auto_activate ?? each.auto_activate_base ?? [])
  return !/^(false|no|off|0)$/i.test(`${CONDA_AUTO_ACTIVATE ?? CONDA_AUTO_ACTIVATE_BASE ?? written[0]}`)
}

/** The first outranks the others. */
function settingsOf(roots: string[]): Record<string, unknown>[] {
  const files = [process.env.CONDARC ?? [], [homedir(), ...roots].map((folder) => join(folder, '.condarc'))].flat()
  return [...files, join(homedir(), '.mambarc')].map((file) => orElse({}, () => parse(textOf(file)) ?? {}))
}

function foldersIn(folders: unknown): string[] {
  if (!Array.isArray(folders)) return []
  return folders.map((folder) => withHome(`${folder}`.replace(/\$\{?(\w+)\}?/g, (_, name) => process.env[name] ?? '')))
}
