/** What a pilot's setup exported. Its tasks get that, as they would if they were jobs themselves. */
import { readFileSync } from 'node:fs'
import { orElse } from '../../../base/errors.ts'

/** Those that the pilot's scripts and their shells set for themselves, and that each task has its own of. */
const OWN = /^(PEERBATCH_\w+|PATH|HOME|USER|TMPDIR|CUDA_VISIBLE_DEVICES|PWD|OLDPWD|SHLVL|_)$/

/** A pilot's parent is its job's wrapper, of which Linux shows the variables that it started with. */
export function setupVariables(): Record<string, string> {
  const environ = orElse(undefined, () => readFileSync(`/proc/${process.ppid}/environ`, 'utf8'))
  if (environ === undefined) return {}
  const before = new Set(environ.split('\0'))
  const now = Object.entries(process.env as Record<string, string>)
  return Object.fromEntries(now.filter(([name, value]) => !OWN.test(name) && !before.has(`${name}=${value}`)))
}
