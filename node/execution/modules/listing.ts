/**
 * Lists a machine's modules. A hierarchy is explored by loading the modules that open a branch of it, since only Lmod
 * has `spider`, and that does not know what a module opens through the modules that it loads.
 */

import { execFile } from 'node:child_process'
import { relative } from 'node:path'
import { LIMITS } from '../../../protocols/limits.ts'
import { ModuleName } from '../../../protocols/software.ts'
import type { ModuleCatalog } from '../../../protocols/worker.ts'
import { inModuleShell } from './module-shell.ts'

/** A compiler, an MPI library and CUDA, over a site's own base. */
const DEEPEST_BRANCH = 4
const OPENS_A_BRANCH = ['-E', '-e', 'MODULEPATH|module[[:space:]]+use']

/** Each argument names the modules to load first. Lmod's cache may be a day behind. */
const LIST = `
pb_load_base
for pb_names in "\${pb_arguments[@]}"; do (
  for pb_name in $pb_names; do module load "$pb_name" 2> /dev/null || { pb_say '' ''; exit; }; done
  pb_say "$MODULEPATH" "$(LMOD_IGNORE_CACHE=1 module -t avail 2>&1)"
) done`

export interface Listing {
  catalog: ModuleCatalog
  /** Where the module files lie. */
  folders: string[]
}

/** What can be loaded once `after` is. */
interface Level {
  after: string[]
  folders: string[]
  modules: string[]
}

const NOTHING: Level = { after: [], folders: [], modules: [] }

export async function listModules(shell: { setup?: string; signal?: AbortSignal }): Promise<Listing> {
  const found: Level[] = []
  let next = [NOTHING]
  for (let depth = 0; depth <= DEEPEST_BRANCH && next.length > 0; depth++) {
    const chains = next.map(({ after }) => after.join(' '))
    const { words = [] } = (await inModuleShell(LIST, chains, shell)) ?? {}
    const deeper: Level[] = []
    for (const [at, above] of next.entries()) {
      const folders = (words[2 * at] ?? '').split(':').filter((folder) => folder.startsWith('/'))
      const modules = namesIn(words[2 * at + 1] ?? '')
      const known = new Set(above.modules)
      const added = {
        after: above.after,
        folders: folders.filter((folder) => !above.folders.includes(folder)),
        modules: modules.filter((name) => !known.has(name)).slice(0, LIMITS.modulesListed),
      }
      found.push(added)
      for (const name of await openersIn(added.folders, modules)) {
        if (!above.after.includes(name)) deeper.push({ after: [...above.after, name], folders, modules })
      }
    }
    next = deeper.slice(0, Math.max(LIMITS.moduleBranches - found.length, 0))
  }
  const [top = NOTHING, ...branches] = found
  const moduleBranches = branches.flatMap(({ after, modules }) => (modules.length > 0 ? { after, modules } : []))
  return {
    catalog: { modules: top.modules, moduleBranches },
    folders: [...new Set(found.flatMap(({ folders }) => folders))],
  }
}

/** The other lines name folders. A name may be followed by marks, as in `gcc/12(default) <L>`. */
export function namesIn(terseList: string): string[] {
  const names = terseList
    .split('\n')
    .flatMap((line) => /^([^\s(]*[^\s(:/])(\(.*\))?( +[<{].*)? *$/.exec(line)?.[1] ?? [])
  return [...new Set(names.filter((name) => ModuleName.safeParse(name).success))]
}

/**
 * The modules in these folders that add to the search path, or name one that does, as a toolchain names its compiler.
 * Each is also given without its version, since only the module system knows which is the default.
 */
async function openersIn(folders: string[], modules: string[]): Promise<string[]> {
  const listed = new Set(modules)
  const namesOf = (files: string[]): string[] =>
    files
      .flatMap((file) => folders.map((folder) => relative(folder, file).replace(/\.lua$/, '')))
      .filter((name) => listed.has(name))
  const direct = namesOf(await filesWith(OPENS_A_BRANCH, folders))
  const mentions = direct.flatMap((name) => ['-e', name])
  const all = direct.length > 0 ? [...direct, ...namesOf(await filesWith(['-wF', ...mentions], folders))] : []
  return [...new Set(all.flatMap((name) => [name, name.replace(/\/[^/]*$/, '')]))].sort()
}

/** grep fails for a file that it may not read, and still lists the others. */
function filesWith(pattern: string[], folders: string[]): Promise<string[]> {
  if (folders.length === 0) return Promise.resolve([])
  return new Promise((resolve) => {
    const args = ['-Rls', ...pattern, '--', ...folders]
    execFile('grep', args, { maxBuffer: Infinity }, (_error, stdout) => resolve(stdout.split('\n').filter(Boolean)))
  })
}
