/** Finds the shared libraries that travelling programs load from this machine, and that a host may lack. */
import { execFileSync } from 'node:child_process'
import { lstatSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { append } from '../../../../src/model/collections/multimap.ts'
import { orElse } from '../../../base/errors.ts'
import { isFile, realPathOf } from '../../../base/optional-files.ts'
import type { SourceEntry } from '../../../files/packs/pack-tree.ts'
import { fileEntry } from '../../software/folder-entries.ts'
import type { Selection } from '../../software/selection.ts'
import { readElf } from './elf.ts'
import type { Listing } from './listing.ts'
import type { Program } from './programs.ts'

/** At the top of the tree that needs them. */
export const LIBRARY_FOLDER = '.peerbatch-libraries'

/** These must match the host's own loader and kernel. */
const C_LIBRARY =
  /^(ld[-.\d]|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|thread_db|BrokenLocale|nss_\w+)\.(so|musl)|libnsl\.so\.1)/
const GPU_DRIVER = /^lib(cuda\.|cudadebugger|nvidia-|nvcuvid|nvoptix|\w+_nvidia\.)/
/** conda's Python always has Tk, which no task can use. Its X11 would tie every environment to this machine's glibc. */
const CONDA_TK = /\/(lib(tcl\d+)?tk[\d.]+\.so|_tkinter\.[^/]+|wish[\d.]*)$/
const DEFAULT_FOLDERS = ['/lib64', '/usr/lib64', '/lib', '/usr/lib', '/usr/local/lib']

export interface Library extends Program {
  /** As programs ask for it. */
  name: string
}

/** The entries of the shell's LD_LIBRARY_PATH. */
export function shellLibraryFolders(): string[] {
  return (process.env.LD_LIBRARY_PATH ?? '').split(':').filter((folder) => folder.startsWith('/'))
}

/** Looks where the loader would. A library that this machine lacks is not loaded at home either. */
export function librariesFor(
  programs: Program[],
  listings: Listing[],
  selection: Selection,
  isConda: boolean,
): Library[] {
  // A program may find one of these by the run path of another that loads it, and a second copy would displace it.
  const settled = new Set(listings.flatMap(({ libraryNames }) => libraryNames))
  const libraries: Library[] = []
  const pending = programs.filter(({ path }) => !(isConda && CONDA_TK.test(path)))
  let installed: Map<string, string[]> | undefined
  for (const { file, arch, needed, runPaths } of pending) {
    for (const name of needed) {
      if (settled.has(name) || name.includes('/') || C_LIBRARY.test(name) || GPU_DRIVER.test(name)) continue
      installed ??= installedLibraries()
      const own = runPaths.map((folder) => folder.replace(/\$ORIGIN|\$\{ORIGIN\}/g, () => dirname(file)))
      const candidates = [
        ...[...own, ...shellLibraryFolders()].flatMap((folder) =>
          folder.startsWith('/') ? resolve(folder, name) : [],
        ),
        ...(installed.get(name) ?? DEFAULT_FOLDERS.map((folder) => `${folder}/${name}`)),
      ]
      const found = candidates.find((candidate) => isFile(candidate) && readElf(candidate)?.arch === arch)
      const real = found && realPathOf(found)
      const elf = real && readElf(real)
      if (!elf) continue
      settled.add(name)
      if (selection.travels(real) && selection.travels(found)) continue
      libraries.push({ ...elf, name, file: real, path: found })
      pending.push({ ...elf, file: found, path: found })
    }
  }
  return libraries.sort((a, b) => (a.name < b.name ? -1 : 1))
}

export function libraryEntries(libraries: Library[]): SourceEntry[] {
  return [
    { entry: { path: LIBRARY_FOLDER, kind: 'folder', modifiedMs: 0 } },
    ...libraries.map(({ name, file }) => fileEntry(`${LIBRARY_FOLDER}/${name}`, file, lstatSync(file))),
  ]
}

/** The loader's cache, without the builds for newer processors, which a host may not have. */
function installedLibraries(): Map<string, string[]> {
  const printed = orElse('', () => execFileSync('/sbin/ldconfig', ['-p'], { encoding: 'utf8', stdio: 'pipe' }))
  const installed = new Map<string, string[]>()
  for (const [, name = '', kind = '', file = ''] of printed.matchAll(/^\t(\S+) \((.*)\) => (.+)$/gm)) {
    if (!kind.includes('hwcap')) append(installed, name, file)
  }
  return installed
}
