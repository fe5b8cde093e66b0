/** The part that modules have in a launch plan. Nothing here does any I/O. */

import { isWithin } from '../../../protocols/mount-rules.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { quote } from '../../base/shell-words.ts'
import type { Sandbox } from '../isolation/bubblewrap.ts'
import { hostPathOf, outermostFirst } from '../isolation/visibility.ts'
import { CannotStartError } from '../verdict.ts'
import type { LoadedModules } from './loading.ts'

/** A variable that the job sets is left as the job has it. */
export function searchPathsOf(
  modules: LoadedModules | undefined,
  env: Launch['env'],
): { searchPaths: Record<string, string[]>; pathEnd?: string[] } {
  const lists = Object.entries(modules?.searchPaths ?? {}).filter(([name]) => !Object.hasOwn(env, name))
  return { searchPaths: Object.fromEntries(lists), pathEnd: env.PATH === undefined ? modules?.pathEnd : undefined }
}

/** Without a module's folder, a task would find the system's program of the same name, and give another result. */
export function assertModulesReachable({ image }: Launch, modules?: LoadedModules, sandbox?: Sandbox): void {
  if (!modules || !sandbox) return
  if (image) throw new CannotStartError('the task', 'it has both modules and an image: leave one of the two out')
  const unseen = modules.needed.find((folder) => !hostPathOf(folder, sandbox) || isMountedOver(folder, sandbox))
  if (!unseen) return
  throw new Error(
    `cannot load the task's modules: a sandbox may not show ${unseen}, as it is secret or closed to other accounts`,
  )
}

function isMountedOver(folder: string, { software = [] }: Sandbox): boolean {
  return outermostFirst(software).findLast(({ target }) => isWithin(folder, target))?.isWritable === true
}

/** For a batch job's wrapper. Modules are worked out on the node's machine, and a compute host may lack their disk. */
export function moduleCheck({ needed }: LoadedModules): string {
  const complain = `{ echo "cannot load the task's modules: $pb_folder is out of reach on $(uname -n)" >&2; exit 1; }`
  return `for pb_folder in ${needed.map(quote).join(' ')}; do [ -x "$pb_folder" ] || ${complain}; done`
}
