/** The files that only set a shell up. They stay at home, and a stand-in does what each would. */
import { homedir } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { isFile } from '../../../base/optional-files.ts'

const OF_CONDA = /\/etc\/profile\.d\/(conda|mamba|micromamba)\.sh$/
const OF_THE_SYSTEM =
  /^\/etc\/(profile|bashrc|bash\.bashrc|profile\.d\/.*)$|\/init\/(bash|sh|profile)$|\/profile\.d\/[^/]*(modules|lmod)[^/]*$/i
const LOGIN_PROFILES = ['.bash_profile', '.bash_login', '.profile']

/** The system's own bring `module`. A profile is the user's, and may do anything. */
export function setupKindOf(path: string): 'conda' | 'system' | 'profile' | undefined {
  if (OF_CONDA.test(path)) return 'conda'
  if (OF_THE_SYSTEM.test(path)) return 'system'
  return dirname(path) === homedir() && ['.bashrc', ...LOGIN_PROFILES].includes(basename(path)) ? 'profile' : undefined
}

export function loginProfile(): string | undefined {
  return LOGIN_PROFILES.map((name) => join(homedir(), name)).find(isFile)
}

/** The conda command that does what `source WORD ARGS` does, if the file is an environment's `activate`. */
export function activationBy(word: string, path: string, args: string[]): string[] | undefined {
  const verb = basename(word)
  const isOnPath = !word.includes('/') && !isFile(path)
  if (!/^(de)?activate$/.test(verb) || (!isOnPath && basename(dirname(path)) !== 'bin')) return undefined
  const isOwn = verb === 'activate' && !isOnPath && args.length === 0
  return ['conda', verb, ...(isOwn ? [dirname(dirname(path))] : args.slice(0, 1))]
}
