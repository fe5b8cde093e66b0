/** Looks at files that may or may not be there. One that cannot be read counts as absent. */
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { basename, join } from 'node:path'
import { orElse } from './errors.ts'
import { siteFolder } from './site-folder.ts'

export const SITE_KEY = basename(siteFolder('.').key)

export function textOf(file: string): string {
  return orElse('', () => readFileSync(file, 'utf8'))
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
