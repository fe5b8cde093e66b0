/** Looks at files that may or may not be there. One that cannot be read counts as absent. */
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { basename, join } from 'node:path'
import { orElse } from './errors.ts'
import { siteFolder } from './site-folder.ts'

export const SITE_KEY = basename(siteFolder('.').key)
const SMALL_BYTES = 256 * 1024

export function textOf(file: string): string {
  return orElse('', () => readFileSync(file, 'utf8'))
}

/** Undefined for a program, or for what is too large to be a script or a list. */
export function smallTextOf(file: string, mostBytes = SMALL_BYTES): string | undefined {
  const text = orElse(undefined, () => {
    const stats = statSync(file)
    return stats.isFile() && stats.size <= mostBytes ? readFileSync(file, 'utf8') : undefined
  })
  return text?.includes('\0') ? undefined : text
}

export function namesOf(folder: string): string[] {
  return orElse([], () => readdirSync(folder).sort())
}

export function realPathOf(path: string): string | undefined {
  return orElse(undefined, () => realpathSync.native(path))
}

export function isFolder(path: string): boolean {
  return orElse(false, () => statSync(path, { throwIfNoEntry: false })?.isDirectory() === true)
}

export function isFile(path: string): boolean {
  return orElse(false, () => statSync(path, { throwIfNoEntry: false })?.isFile() === true)
}

export function isSiteFolder(path: string): boolean {
  return isFile(join(path, SITE_KEY)) && isFile(siteFolder(path).config)
}
