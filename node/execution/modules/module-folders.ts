/**
 * Which folders a sandbox shows for its modules. A module may name any folder, such as /opt/bin or /scratch, so more
 * than the folder on a search path is shown only where the path itself says that it is the module's.
 */

import { execFile } from 'node:child_process'
import { readdirSync, realpathSync, statSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, join, resolve } from 'node:path'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { orElse } from '../../base/errors.ts'
import { PROGRAM_PATHS } from '../isolation/system-paths.ts'
import type { LoadedModules } from './loading.ts'

const BESIDE_PROGRAMS = ['lib', 'lib64', 'libexec', 'include']
const IN_AN_INSTALLATION = /^(s?bin|lib(64|exec)?|include|share|etc)$/
/** A sandbox has its own of these. */
const NEVER = /^\/(proc|dev|sys|run|etc|peerbatch)(\/|$)|^\/(tmp|var\/tmp)$/
/** Of each folder, these many programs are asked for their libraries. */
const PROGRAMS_TRACED = 100
const TRACE_MS = 30_000

const found = new WeakMap<LoadedModules, Promise<string[]>>()

/** `shared` is `isolation.paths`. Resolves to those, and the modules' folders that a sandbox would not show anyway. */
export async function withModuleFolders(shared: string[], modules: LoadedModules | undefined): Promise<string[]> {
  if (!modules) return shared
  const folders = (modules.sets ?? [modules]).map((set) => {
    const known = found.get(set) ?? foldersOf(set)
    found.set(set, known)
    return known
  })
  const isAdded = (folder: string): boolean => !shared.some((top) => isWithin(folder, top)) && isOpenToAll(folder)
  return [...shared, ...new Set((await Promise.all(folders)).flat().filter(isAdded))]
}

/** For a task that has an account of its own and no sandbox. It would pass over a closed folder in PATH. */
export function assertOpenToAll({ needed }: LoadedModules): void {
  const closed = needed.find((folder) => !isOpenToAll(folder))
  if (closed) throw new Error(`cannot load the task's modules: ${closed} is closed to other accounts`)
}

/** A mount passes over the folders above it, and it is often one of those that keeps licensed software to a group. */
function isOpenToAll(path: string): boolean {
  const isOpen = (at: string): boolean => {
    const stats = statSync(at)
    return (stats.mode & (stats.isDirectory() ? 0o001 : 0o004)) !== 0 && (at === '/' || isOpen(dirname(at)))
  }
  return orElse(false, () => isOpen(realpathSync.native(path)))
}

async function foldersOf({ names, variables, searchPaths, pathEnd }: LoadedModules): Promise<string[]> {
  const absolute = (paths: string[]): string[] => paths.flatMap((path) => (path.startsWith('/') ? resolve(path) : []))
  const { _LMFILES_: _files, ...own } = variables
  const programFolders = absolute([...(searchPaths.PATH ?? []), ...pathEnd]).filter((folder) => !isSystems(folder))
  const programs = programFolders.map(programsIn)
  const libraries = await librariesOf(
    programs.flatMap((files) => files.slice(0, PROGRAMS_TRACED)),
    searchPaths,
  )
  const linked = programs.flat().map((file) => dirname(file))
  const searched = new Set([...absolute([...Object.values(searchPaths).flat(), ...pathEnd]), ...linked, ...libraries])
  const folders = [
    ...[...searched].flatMap((path) => installationOf(path, names) ?? withLibraries(path)),
    ...absolute(Object.values(own)).flatMap((path) => installationOf(path, names) ?? []),
  ]
  // Programs often know their folder by its real path.
  const real = folders.flatMap((folder) => orElse([], () => [folder, realpathSync.native(folder)]))
  const shown = [...new Set(real)].filter((path) => !isSystems(path) && !NEVER.test(path) && !isWithin(homedir(), path))
  return shown.filter((path) => !shown.some((top) => top !== path && isWithin(path, top)))
}

function isSystems(path: string): boolean {
  return PROGRAM_PATHS.some((top) => isWithin(path, top))
}

/**
 * The folder on this path that is named for a module and its version, as /opt/apps/gcc/12 and /sw/gcc-12.2-x7f are.
 * It must hold no other installation: Spack puts all that one compiler has built in a folder that is named for that.
 */
export function installationOf(path: string, modules: string[]): string | undefined {
  const wordsOf = (text: string): string => ` ${text.toLowerCase().replace(/[^a-z0-9+]+/g, ' ')} `
  const parts = path.split('/')
  const tails = modules.map((name) => name.split('/').slice(-2))
  const endsAt = (isNamed: (part: string, above: string, name: string, version: string) => boolean): number =>
    parts.findLastIndex((part, at) =>
      tails.some(([name = '', version = '']) => isNamed(part, parts[at - 1] ?? '', name, version)),
    )
  const has = (text: string, word: string): boolean => word !== '' && wordsOf(text).includes(wordsOf(word))
  const versioned = endsAt((part, above, name, version) => has(part, version) && has(`${above} ${part}`, name))
  const inside = parts.slice(versioned + 1)
  if (versioned > 0 && (inside.length < 2 || IN_AN_INSTALLATION.test(inside[0] ?? '')))
    return parts.slice(0, versioned + 1).join('/')
  // Without the version, as in /opt/julia/bin, only the folder that holds `bin` will do.
  const prefix = dirname(path)
  const isNamed = tails.some(([name = '']) => has(basename(prefix), name) || basename(dirname(prefix)) === name)
  return isNamed && /^(s?bin|lib(64)?)$/.test(basename(path)) ? prefix : undefined
}

function withLibraries(folder: string): string[] {
  return basename(folder) === 'bin' ? [folder, ...BESIDE_PROGRAMS.map((name) => join(dirname(folder), name))] : [folder]
}

/** By their real paths. */
function programsIn(folder: string): string[] {
  const real = (name: string): string[] => {
    const file = realpathSync.native(join(folder, name))
    const stats = statSync(file)
    return stats.isFile() && (stats.mode & 0o111) !== 0 ? [file] : []
  }
  return orElse([], () => readdirSync(folder)).flatMap((name) => orElse([], () => real(name)))
}

/** The folders of the libraries that programs find by paths of their own, as those that Spack builds do. */
function librariesOf(programs: string[], { LD_LIBRARY_PATH = [] }: Record<string, string[]>): Promise<string[]> {
  if (programs.length === 0) return Promise.resolve([])
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: LD_LIBRARY_PATH.join(':') }
  return new Promise((done) => {
    // ldd fails for a script, and still answers for the others.
    execFile('ldd', programs, { env, cwd: '/', timeout: TRACE_MS, maxBuffer: Infinity }, (_error, stdout) =>
      done([...stdout.matchAll(/^\t(?:\S+ => )?(\/.*) \(0x/gm)].map(([, file = '']) => resolve(dirname(file)))),
    )
  })
}
