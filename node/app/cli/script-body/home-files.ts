/** Looks at the files that a script's words may name. */
import { lstatSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname } from 'node:path'
import { escape as escapeGlob, globSync } from 'glob'
import { isWithin } from '../../../../protocols/mount-rules.ts'
import { pathsIn } from '../../../../src/model/jobs/named-paths.ts'
import { orElse } from '../../../base/errors.ts'
import { isFolder } from '../../../base/optional-files.ts'
import { isKnown, pathFrom, type ShellState, UNKNOWN, WILDCARD } from './shell-state.ts'

const UPWARD_PATH = /(?<=^|[\s=:,"'])(\.\.\/)+[^\s"'`=:,;|&<>()\\/.][^\s"'`=:,;|&<>()\\]*/g

/** What exists of an absolute path, whose unknown parts may be any text within one name. */
export function matchesOf(path: string): string[] {
  if (isKnown(path)) return orElse([], () => (lstatSync(path) ? [path] : []))
  const parts = path.split(/\0+/).map((part) => escapeGlob(part, { magicalBraces: true }))
  return path.startsWith('/') ? globSync(parts.join('*')).sort() : []
}

/** The path itself if all of it is known, and otherwise the folder above its first unknown part. */
export function knownPartOf(path: string): string {
  return isKnown(path) ? path : dirname(`${path.slice(0, path.indexOf(UNKNOWN))}x`)
}

/** The path, or the nearest folder above it, that is a folder now. */
export function nearestFolderOf(path: string): string {
  return isFolder(path) ? path : nearestFolderOf(dirname(path))
}

/** It lies in the home folder, or in one that the script is submitted from or works in. */
export function isUsersOwn(word: string, { cwd }: ShellState): boolean {
  return [homedir(), cwd, process.cwd()].some((top) => top !== '/' && isWithin(pathFrom(cwd, word), top))
}

export function isShellScript(file: string, text: string): boolean {
  return text.startsWith('#!') ? /^#!.*\b(ba|da)?sh\b/.test(text) : /\.(ba)?sh$/.test(file)
}

/** Those in a program's source or settings that may lead out of its folder. A wildcard or a format's field is an unknown part. */
export function pathsInCode(line: string): string[] {
  const paths = [...pathsInText(line), ...(line.match(UPWARD_PATH) ?? [])]
  return paths.map((path) => path.replace(/\*+|\$?\{[^}]*\}?|%\d*[sd]/g, WILDCARD))
}

export function pathsInText(text: string): string[] {
  return [...pathsIn(text.replace(/(?<![\w/])~(?=\/)/g, homedir))]
}

/** For a message. */
export function nameOf(file: string): string {
  return isWithin(file, process.cwd()) ? file.slice(process.cwd().length + 1) : file
}
