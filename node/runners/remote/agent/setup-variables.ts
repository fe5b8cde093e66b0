/** What a pilot's setup exported. Its tasks get that, as they would if they were jobs themselves. */
import { readFileSync } from 'node:fs'
import { orElse } from '../../../base/errors.ts'
import { REAPER_NAME } from '../../../execution/processes/reaper.ts'
import { readProc } from '../../../execution/processes/usage.ts'

/** Those that the pilot's scripts and their shells set for themselves, and that each task has its own of. */
const OWN = /^(PEERBATCH_\w+|PATH|HOME|USER|TMPDIR|CUDA_VISIBLE_DEVICES|PWD|OLDPWD|SHLVL|_)$/

/** Linux shows the variables that the job's wrapper started with. */
export function setupVariables(): Record<string, string> {
  const environ = orElse(undefined, () => readFileSync(`/proc/${wrapperPid()}/environ`, 'utf8'))
  if (environ === undefined) return {}
  const before = new Set(environ.split('\0'))
  const now = Object.entries(process.env as Record<string, string>)
  return Object.fromEntries(now.filter(([name, value]) => !OWN.test(name) && !before.has(`${name}=${value}`)))
}

/** The pilot's parent, unless a reaper stands between them. */
function wrapperPid(): number {
  const [, name, parent] = /^\d+ \((.*)\) \S (\d+)/.exec(readProc(process.ppid, 'stat')) ?? []
  return name === REAPER_NAME ? Number(parent) : process.ppid
}
