/** Whether a machine can load a task's environment modules, and whether its site lends them. */

import { providesModule } from '../../protocols/software-rules.ts'
import type { Machine } from '../../protocols/worker.ts'
import { LICENSED_MODULES } from './licensed-modules.ts'

/** The key of every site that lends modules. One for each module would be thousands, and each is costly to publish. */
export const MODULES_KEY = 'modules'

/** What the machine lacks, in words that follow a site's name. In a hierarchy the order of `names` counts. */
export function moduleMismatch(names: string[], { modules = [], moduleBranches = [] }: Machine): string | undefined {
  for (const [at, name] of names.entries()) {
    const isIt = (module: string): boolean => providesModule(module, name)
    if (modules.some(isIt)) continue
    const earlier = names.slice(0, at)
    const isNamed = (opener: string): boolean =>
      earlier.some((one) => one === opener || (one.includes('/') && providesModule(opener, one)))
    if (moduleBranches.some(({ after, modules }) => after.every(isNamed) && modules.some(isIt))) continue
    const branch = moduleBranches.find(({ modules }) => modules.some(isIt))
    return `lacks the module ${name}${branch ? `, unless it comes after ${branch.after.join(' and ')}` : ''}`
  }
  return undefined
}

/** `lent` is in lower case, and may hold `free`.
 * A name without a version is not lent by one with a version, as it may load another. */
export function isLent(name: string, lent: 'all' | string[] = 'all'): boolean {
  const asked = `${name.toLowerCase()}/`
  const isFree = !asked.split('/').some((part) => LICENSED_MODULES.has(part))
  return lent === 'all' || lent.some((one) => (one === 'free' ? isFree : asked.startsWith(`${one}/`)))
}
