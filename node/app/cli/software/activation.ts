/**
 * Works out what activating a folder of software does to a task's variables, so that a host needs no conda.
 * An environment's scripts run with none of the shell's variables, so none of its secrets can come out of them.
 */
import { spawnSync } from 'node:child_process'
import { homedir } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { VariableName } from '../../../../protocols/notation.ts'
import { InputError, orElse } from '../../../base/errors.ts'
import { isFolder, namesOf, textOf } from '../../../base/optional-files.ts'
import { kindOf } from '../../software/environments.ts'

export interface Activation {
  variables: Record<string, string>
  searchPaths: Record<string, string[]>
}

const SYSTEM_PATH = ['/usr/local/bin', '/usr/bin', '/bin']
const SCRIPTS_MS = 60_000
/** What conda stores for a variable that `conda env config vars unset` has removed. */
const UNSET = '***unset***'
/** The shell's own, those that a task is given, and what the scripts keep for deactivating. */
const NOT_PASSED_ON = /^(_|PWD|OLDPWD|SHLVL|HOME|USER|TMPDIR|__proto__)$|^(PEERBATCH|_?CONDA_BACKUP)_/
/** Lists of folders, to which a host or another folder of software may add. */
const SEARCH_PATH = /^(PATH|(LD_LIBRARY|LIBRARY|PKG_CONFIG)_PATH|(PYTHON|MAN|C)PATH)$/
/** What the scripts print is not wanted, so the variables go to a descriptor of their own. */
const SOURCE_ALL = 'for script; do . "$script" 3>&-; done; /usr/bin/env -0 >&3'

export function activationOf(folder: string, place: string): Activation {
  if (folder.includes(':')) {
    throw new InputError(`${place}: ${folder} cannot be put on PATH, as it has a colon: rename that folder`)
  }
  const kind = kindOf(folder)
  const bin = join(folder, 'bin')
  if (kind === 'folder') return { variables: {}, searchPaths: { PATH: [isFolder(bin) ? bin : folder] } }
  if (kind === 'venv') return { variables: { VIRTUAL_ENV: folder }, searchPaths: { PATH: [bin] } }

  const name = basename(dirname(folder)) === 'envs' ? basename(folder) : folder
  const before = { PATH: [bin, ...SYSTEM_PATH].join(':'), CONDA_PREFIX: folder, CONDA_DEFAULT_ENV: name }
  const activation: Activation = { variables: {}, searchPaths: {} }
  for (const [name, value] of Object.entries(afterScripts(folder, { ...before, ...configured(folder) }, place))) {
    if (NOT_PASSED_ON.test(name) || !VariableName.safeParse(name).success) continue
    const folders = value.split(':').filter((part) => part && !(name === 'PATH' && SYSTEM_PATH.includes(part)))
    if (!SEARCH_PATH.test(name)) activation.variables[name] = value
    else if (folders.length > 0) activation.searchPaths[name] = [...new Set(folders)]
  }
  return activation
}

/** The variables that packages declare, and over them those of `conda env config vars`. */
function configured(prefix: string): Record<string, string> {
  const read = (file: string): Record<string, unknown> | undefined => orElse(undefined, () => JSON.parse(textOf(file)))
  const declared = join(prefix, 'etc/conda/env_vars.d')
  const all: Record<string, unknown> = Object.assign(
    {},
    ...namesOf(declared).map((name) => read(join(declared, name))),
    read(join(prefix, 'conda-meta/state'))?.env_vars,
  )
  return Object.fromEntries(
    Object.entries(all).flatMap(([name, value]) => (value === UNSET ? [] : [[name, `${value}`]])),
  )
}

function afterScripts(prefix: string, variables: Record<string, string>, place: string): Record<string, string> {
  const folder = join(prefix, 'etc/conda/activate.d')
  const scripts = namesOf(folder).flatMap((name) => (name.endsWith('.sh') ? join(folder, name) : []))
  if (scripts.length === 0) return variables
  const { output, error } = spawnSync('bash', ['--norc', '-c', SOURCE_ALL, 'bash', ...scripts], {
    env: { HOME: homedir(), ...variables },
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
    encoding: 'utf8',
    timeout: SCRIPTS_MS,
  })
  const printed = output?.[3]
  if (!printed) {
    const cause = error?.message ?? (output?.[2]?.trim().split('\n').at(-1) || 'one of them ends the shell')
    throw new InputError(`${place}: the scripts in ${folder} did not finish (${cause}): mend or remove that script`)
  }
  const lines = printed.split('\0').filter(Boolean)
  return Object.fromEntries(lines.map((line) => [line.slice(0, line.indexOf('=')), line.slice(line.indexOf('=') + 1)]))
}
