/** Tells conda environments and venvs from other folders, and finds those that are active in the submitting shell. */
import { join, resolve } from 'node:path'
import { isFile, isFolder } from '../../base/optional-files.ts'

export type FolderKind = 'conda environment' | 'venv' | 'folder'

export function kindOf(folder: string): FolderKind {
  if (isFile(join(folder, 'pyvenv.cfg'))) return 'venv'
  return isFolder(join(folder, 'conda-meta')) ? 'conda environment' : 'folder'
}

/** A venv may be active on top of a conda environment, or the other way round. They come in the order of PATH. */
export function activeEnvironments(): string[] {
  const { VIRTUAL_ENV, CONDA_PREFIX, PATH = '' } = process.env
  const conda = CONDA_PREFIX && !isCondaBase(CONDA_PREFIX) ? CONDA_PREFIX : undefined
  const active = new Set([VIRTUAL_ENV, conda].flatMap((folder) => (folder ? resolve(folder) : [])))
  const rank = (folder: string): number => `:${PATH}:${folder}/bin:`.indexOf(`:${folder}/bin:`)
  return [...active].sort((a, b) => rank(a) - rank(b))
}

/** Most shells of conda's users have it active without their asking. */
function isCondaBase(prefix: string): boolean {
  const { CONDA_DEFAULT_ENV, MAMBA_ROOT_PREFIX } = process.env
  return CONDA_DEFAULT_ENV === 'base' || prefix === MAMBA_ROOT_PREFIX || isFile(join(prefix, 'condabin/conda'))
}
