/** What a pilot's setup exported. Its tasks get that, as they would if they were jobs themselves. */
import { readFileSync } from 'node:fs'

/** Those that the pilot's scripts and their shells set for themselves, and that each task has its own of. */
const OWN = /^(PEERBATCH_\w+|PATH|HOME|USER|TMPDIR|CUDA_VISIBLE_DEVICES|PWD|OLDPWD|SHLVL|_)$/

/** A pilot's parent is its job's wrapper, of which Linux shows the variables that it started with. */
export function setupVariables(): Record<string, string> {
  let before: Set<string>
  try {
    before = new Set(readFileSync(`/proc/${process.ppid}/environ`, 'utf8').split('\0'))
  } catch {
    return {}
  }
  const isNew = (name: string, value: string): boolean => !OWN.test(name) && !before.has(`${name}=${value}`)
  return Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value = '']) => (isNew(name, value) ? [[name, value]] : [])),
  )
}
