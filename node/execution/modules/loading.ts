/**
 * Works out what a set of modules does to a task's variables, once for all the tasks that name it. No module system
 * runs for the task itself, so a sandbox needs none. The worker loads this, so it must not load zod.
 */

import { existsSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { providesModule } from '../../../protocols/software-rules.ts'
import { orElse } from '../../base/errors.ts'
import { inModuleShell } from './module-shell.ts'

const KEEP_MS = 600_000
const KEEP_FAILURE_MS = 5_000
const COMPLAINT_LENGTH = 300
/** They stand on either side of the shell's own PATH, to tell what modules put before it and what after. */
const [PATH_START, PATH_END] = ['/peerbatch/start', '/peerbatch/end']

/**
 * The shell's other search paths are emptied, and `export` is listened to, so that a module's effect shows even where
 * the shell had the same value already.
 */
const LOAD = `
for pb_name in $(compgen -e); do
  case $pb_name in PATH | *MODULEPATH | LUA_* | LMOD_* | MODULES_*) ;; *PATH) unset "$pb_name" ;; esac
done
PATH=${PATH_START}:$PATH:${PATH_END}
pb_say_variables() { for pb_name in $(compgen -e); do pb_say "$1$pb_name=\${!pb_name}"; done; }
pb_say_variables 'before '
export() { pb_say "exported $1"; builtin export "$@"; }
pb_load_base
for pb_name in "\${pb_arguments[@]}"; do
  module load "$pb_name" || exit
  pb_say_variables 'after '
  pb_say "loaded $LOADEDMODULES"
done`

/** The shell's and the module system's own. */
const BOOKKEEPING = /^(_|SHLVL|PWD|OLDPWD|MODULEPATH|_ModuleTable.*|__LMOD_.*|__MODULES_.*|MODULES_LM.*|.*_modshare)$/
/** Lmod tells which variables are lists of folders, and Environment Modules does not. */
const SEARCH_PATH = /^([A-Z]*PATH|(LD_)?LIBRARY_PATH|PKG_CONFIG_PATH|CMAKE_PREFIX_PATH|XDG_DATA_DIRS)$/

export interface LoadedModules {
  /** In full, with those that they load in turn. */
  names: string[]
  variables: Record<string, string>
  /** Folders that go first in a variable such as PATH. */
  searchPaths: Record<string, string[]>
  /** Folders that go last in PATH. */
  pathEnd: string[]
  /** Those of its folders of programs and libraries that exist. A task that cannot reach one must not start. */
  needed: string[]
  /** For a script that loads modules as it goes: what each of its lists does. `needed` is then that of them all. */
  sets?: LoadedModules[]
}

interface Kept {
  loading: Promise<LoadedModules[]>
  untilMs: number
  isCurrent(): boolean
}

export const NO_MODULES: LoadedModules = { names: [], variables: {}, searchPaths: {}, pathEnd: [], needed: [] }

const kept = new Map<string, Kept>()

/** `setup` is a batch runner's. Rejects unless every module is loaded. */
export async function loadModules(names: string[], setup?: string): Promise<LoadedModules> {
  const steps = await loadInSteps(names, setup)
  const last = steps.at(-1) ?? NO_MODULES
  const replaced = names.find((name, at) => !last.names.includes(loadedAs(name, steps[at - 1], steps[at]) ?? ''))
  if (replaced) throw new Error(`cannot load the module ${replaced}: a later module replaces it`)
  return last
}

/** What is loaded after each of `names`. As at a prompt, a later module may replace an earlier one. */
export function loadInSteps(names: string[], setup?: string): Promise<LoadedModules[]> {
  for (const [key, { untilMs }] of kept) if (untilMs < performance.now()) kept.delete(key)
  const key = JSON.stringify([names, setup])
  const earlier = kept.get(key)
  if (earlier?.isCurrent()) return earlier.loading
  const entry: Kept = { loading: load(names, setup), untilMs: Infinity, isCurrent: () => true }
  kept.set(key, entry)
  entry.loading.then(
    (steps) => {
      const needed = steps.flatMap((step) => step.needed)
      // A new version or default changes the folder of a module's file.
      const files = [...new Set(steps.flatMap(({ variables }) => variables._LMFILES_?.split(':') ?? []))]
      const paths = [...files, ...files.map((file) => dirname(file))]
      const stamp = (): string => paths.map((path) => orElse(0, () => statSync(path).ctimeMs)).join()
      const first = stamp()
      entry.isCurrent = () => stamp() === first && needed.every((folder) => existsSync(folder))
      entry.untilMs = performance.now() + KEEP_MS
    },
    () => {
      entry.untilMs = performance.now() + KEEP_FAILURE_MS
    },
  )
  return entry.loading
}

async function load(names: string[], setup: string | undefined): Promise<LoadedModules[]> {
  const answer = await inModuleShell(LOAD, names, { setup })
  if (!answer) throw new Error(`cannot load the module ${names[0]}: this machine has no \`module\` command`)
  const { words } = answer
  const said = (kind: string, among: string[]): string[] =>
    among.flatMap((word) => (word.startsWith(`${kind} `) ? word.slice(kind.length + 1) : []))
  const before = variablesIn(said('before', words))
  const ends = words.flatMap((word, at) => (word.startsWith('loaded ') ? at + 1 : []))
  const steps = ends.map((end, at): LoadedModules => {
    const own = words.slice(ends[at - 1] ?? 0, end)
    const effect = effectOf(before, variablesIn(said('after', own)), new Set(said('exported', words.slice(0, end))))
    const needed = [...programFolders(effect), ...(effect.searchPaths.LD_LIBRARY_PATH ?? [])].filter(exists)
    return { ...effect, names: said('loaded', own).join().split(':').filter(Boolean), needed }
  })
  // `module load` also succeeds for a file that gives up with `break`.
  const missing = names.find((name, at) => !loadedAs(name, steps[at - 1], steps[at]))
  if (missing) {
    const why = answer.complaint.slice(0, COMPLAINT_LENGTH) || 'its module file declined to load'
    throw new Error(`cannot load the module ${missing}: ${why}`)
  }
  const programs = programFolders(steps.at(-1) ?? NO_MODULES)
  if (programs.length > 0 && !programs.some(exists)) {
    throw new Error(`cannot load the module ${names.join(', ')}: its folder ${programs[0]} is missing`)
  }
  return steps
}

function programFolders({ searchPaths, pathEnd }: Pick<LoadedModules, 'searchPaths' | 'pathEnd'>): string[] {
  return [...(searchPaths.PATH ?? []), ...pathEnd]
}

function exists(folder: string): boolean {
  return folder.startsWith('/') && existsSync(folder)
}

/** An alias is loaded under another name. */
function loadedAs(name: string, before = NO_MODULES, { names } = NO_MODULES): string | undefined {
  return names.find((full) => providesModule(full, name)) ?? names.findLast((full) => !before.names.includes(full))
}

function variablesIn(assignments: string[]): Map<string, string> {
  return new Map(assignments.map((text) => [text.slice(0, text.indexOf('=')), text.slice(text.indexOf('=') + 1)]))
}

function effectOf(
  before: Map<string, string>,
  after: Map<string, string>,
  exported: Set<string>,
): Pick<LoadedModules, 'variables' | 'searchPaths' | 'pathEnd'> {
  const variables: Record<string, string> = {}
  const searchPaths: Record<string, string[]> = {}
  let pathEnd: string[] = []
  for (const [name, value] of after) {
    if (BOOKKEEPING.test(name) || (value === before.get(name) && !exported.has(name))) continue
    const parts = value.split(':').filter(Boolean)
    if (name === 'PATH') {
      searchPaths.PATH = parts.includes(PATH_START) ? parts.slice(0, parts.indexOf(PATH_START)) : parts
      pathEnd = parts.includes(PATH_END) ? parts.slice(parts.indexOf(PATH_END) + 1) : []
    } else if (SEARCH_PATH.test(name) || after.has(`__LMOD_REF_COUNT_${name}`)) {
      const own = before.get(name)?.split(':') ?? []
      searchPaths[name] = parts.filter((part) => !own.includes(part))
    } else variables[name] = value
  }
  const lists = Object.entries(searchPaths).filter(([, folders]) => folders.length > 0)
  return { variables, searchPaths: Object.fromEntries(lists), pathEnd }
}
