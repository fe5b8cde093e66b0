/** Selects what a conda environment or a venv needs from outside itself in order to run Python as it does here. */
import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, join, resolve } from 'node:path'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { InputError } from '../../../base/errors.ts'
import { isFile, isFolder, namesOf, realPathOf, textOf } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'
import type { Filter, Selection } from '../../software/selection.ts'
import { selectEditableInstalls } from './editable-installs.ts'

const LIBS = ['lib', 'lib64']
/** As in python3.12, python3.13t or pypy3.10. */
const VERSIONED = /^(python|pypy)\d+\.\d+t?$/
const OF_A_VENV = /^(bin|lib|lib64|include|share|etc|man|nltk_data|pyvenv\.cfg)(\/|$)/
/** What an installation of conda keeps beside its own programs, settings with tokens among it. */
const OF_CONDA_ITSELF = /^(pkgs|envs|conda-bld|\.condarc|\.mambarc)$/

interface Context {
  selection: Selection
  /** The environment's real path. */
  owner: string
  place: string
}

/** Of an environment that shares its folder with a project, or with conda's other environments, only its own part travels. */
export function ownPartOf(root: string): Filter | undefined {
  const kind = kindOf(root)
  const has = (name: string): boolean => existsSync(join(root, name))
  if (kind === 'venv' && (['.git', '.env', 'pyproject.toml', 'setup.py'].some(has) || root === process.cwd())) {
    return (path) => OF_A_VENV.test(path)
  }
  return kind === 'conda environment' && ['pkgs', 'envs'].some(has) ? (path) => !OF_CONDA_ITSELF.test(path) : undefined
}

/** `variables` are those of its activation. Returns those that Python needs beside them. */
export function selectForPython(context: Context, variables: Record<string, string>): Record<string, string> {
  const { selection, owner } = context
  const kind = kindOf(owner)
  const version = versionIn(owner)
  if (kind === 'folder' || !version) return {}
  selectOwnSpelling(context)
  const siteFolders = foldersIn(owner, `${version}/site-packages`)
  const config = configOf(owner)
  const seesOthers = kind !== 'venv' || config['include-system-site-packages']?.toLowerCase() === 'true'
  const base = kind === 'venv' ? selectBase(context, version, config) : undefined
  const added: Record<string, string> = {}
  const include = (folder: string, role: string): void => {
    if (namesOf(folder).length === 0) return
    selection.add(folder, { owner, role })
    siteFolders.push(folder)
  }
  if (seesOthers && !process.env.PYTHONNOUSERSITE && !variables.PYTHONNOUSERSITE) {
    const userBase = resolve(variables.PYTHONUSERBASE || process.env.PYTHONUSERBASE || join(homedir(), '.local'))
    const folder = join(userBase, 'lib', version, 'site-packages')
    include(folder, 'your own packages')
    // A task has another HOME.
    if (siteFolders.includes(folder)) added.PYTHONUSERBASE = userBase
  }
  if (seesOthers && base) {
    const names = [`${version}/site-packages`, `${version}/dist-packages`, 'python3/dist-packages']
    for (const prefix of base === '/usr' ? ['/usr/local', base] : [base]) {
      for (const folder of names.flatMap((name) => foldersIn(prefix, name))) include(folder, 'system site packages')
    }
  }
  selectEditableInstalls(siteFolders, selection, owner)
  return added
}

/** conda adds a link python3.1 beside python3.12, and an upgrade may leave an emptied folder. */
function versionIn(root: string): string | undefined {
  const names = namesOf(join(root, 'lib')).filter((name) => VERSIONED.test(name))
  const program = basename(realPathOf(join(root, 'bin/python')) ?? '')
  const isReal = (name: string): boolean => basename(realPathOf(join(root, 'lib', name)) ?? '') === name
  return names.find((name) => name === program) ?? names.findLast(isReal)
}

function foldersIn(prefix: string, name: string): string[] {
  return [...new Set(LIBS.flatMap((lib) => realPathOf(join(prefix, lib, name)) ?? []))].filter(isFolder)
}

function configOf(venv: string): Partial<Record<string, string>> {
  const lines = textOf(join(venv, 'pyvenv.cfg')).matchAll(/^([^=\n]+)=(.*)$/gm)
  return Object.fromEntries(Array.from(lines, ([, key = '', value = '']) => [key.trim().toLowerCase(), value.trim()]))
}

/** An environment's scripts name it by the path at which it was made, which may have a link in it. */
function selectOwnSpelling({ selection, owner }: Context): void {
  const scripts = ['pip', 'activate'].map((name) => textOf(join(owner, 'bin', name))).join('\n')
  for (const [, ...paths] of scripts.matchAll(/^#!(\/.*)\/bin\/python|VIRTUAL_ENV=["']?(\/[^"'\n]*)/gm)) {
    for (const path of paths) if (path && realPathOf(path) === owner) selection.addSpelling(resolve(path))
  }
}

/**
 * A Python that has its folder to itself, as those of pyenv, uv and conda do, travels in place. Of one that shares it, as
 * in /usr, only the standard library does. The venv's link to the program then leads out of what travels, so the
 * program takes its place. Returns the prefix.
 */
function selectBase(
  { selection, owner, place }: Context,
  version: string,
  config: ReturnType<typeof configOf>,
): string | undefined {
  const program = realPathOf(join(owner, 'bin/python'))
  if (!program && namesOf(join(owner, 'bin')).includes('python')) {
    throw new InputError(
      `${place}: the Python that ${owner} was made with, in ${config.home}, is gone: make the venv again`,
    )
  }
  const home = resolve(owner, config.home ?? 'bin')
  const programs = [program, ...[version, 'python3'].map((name) => realPathOf(join(home, name)))]
  const prefixes = programs.flatMap((file) => (file ? dirname(dirname(file)) : []))
  const base = prefixes.find((prefix) => foldersIn(prefix, version).some((folder) => isFile(join(folder, 'os.py'))))
  if (!base || isWithin(base, owner)) return undefined

  const role = 'its Python'
  const isUnused = (path: string): boolean => /^(site-packages|dist-packages|test)$/.test(path)
  const isAlone = kindOf(base) === 'conda environment' || /python|pypy|^\d+\.\d+/i.test(basename(base))
  if (isAlone) {
    const library = `lib/${version}/`
    const takes: Filter = (path) =>
      path.startsWith(library) ? !isUnused(path.slice(library.length)) : !OF_CONDA_ITSELF.test(path)
    selection.add(base, { owner, role, takes })
  } else {
    for (const folder of foldersIn(base, version))
      selection.add(folder, { owner, role, takes: (path) => !isUnused(path) })
  }
  // Python looks for its library from `home`, as that is spelt.
  if (realPathOf(dirname(home)) === base && dirname(home) !== '/') selection.addSpelling(dirname(home))
  return base
}
