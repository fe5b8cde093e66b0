/** Where a program that a script calls by name lies at home, and so what must be true of a host for it to be the same one. */
import { join } from 'node:path'
import { isWithin, PROGRAM_PATHS } from '../../../../protocols/mount-rules.ts'
import { isFile } from '../../../base/optional-files.ts'
import { baseOf, bringsConda } from './module-commands.ts'
import { isKnown, pathFrom, type ShellState } from './shell-state.ts'

const SYSTEM_FOLDERS = ['/usr/local/bin', '/usr/bin', '/bin']

export type Origin =
  /** A module of the script's brings it, or it is not here either. */
  | { kind: 'none' }
  | { kind: 'system' }
  /** In an active environment, or in a folder that the script has put on PATH. */
  | { kind: 'named'; file: string }
  /** Only the submitting shell's PATH, or its profile's, leads to it. */
  | { kind: 'shell'; file: string; module?: string; hostMayHave: boolean }

/** As python/3.12 or anaconda is for python3. Loading it puts its own program before that of the shell. */
function isNamedFor(module: string, program: string): boolean {
  const word = program.toLowerCase().replace(/[\d.]+$|(?<=^r)script$/, '')
  const words = module.toLowerCase().split(/[^a-z]+/)
  return words.includes(word) || (word === 'python' && bringsConda(module))
}

/** `searchPath` is the PATH with which the script would start at home. */
export function originOf(name: string, state: ShellState, searchPath: string): Origin {
  const among = (folders: string[]): string | undefined =>
    folders
      .filter((folder) => folder !== '' && isKnown(folder))
      .map((folder) => join(pathFrom(state.cwd, folder), name))
      .find(isFile)
  const active = [state.venv ?? [], state.conda[0] ?? []].flat().map((folder) => join(folder, 'bin'))
  const named = among([...active, ...(state.variables.get('PATH')?.[0]?.split(':') ?? [])])
  const file = named ?? among(searchPath.split(':'))
  if (!file) return { kind: 'none' }
  if (PROGRAM_PATHS.some((top) => isWithin(file, top))) return { kind: 'system' }
  if (named) return { kind: 'named', file }
  const parts = file.toLowerCase().split('/')
  const isOf = (module: string): boolean => {
    const word = baseOf(module).toLowerCase().split('/').at(-1)
    return parts.slice(0, -1).some((part) => part === word || part.startsWith(`${word}-`))
  }
  if (state.modules.some((module) => isOf(module) || isNamedFor(module, name))) return { kind: 'none' }
  const module = process.env.LOADEDMODULES?.split(':').findLast((each) => each !== '' && isOf(each))
  return { kind: 'shell', file, module, hostMayHave: among(SYSTEM_FOLDERS) !== undefined }
}
