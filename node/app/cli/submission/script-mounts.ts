/** Where a travelling script finds each of its files in its task's folder, and where what it writes goes back to. */
import { lstatSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, normalize, relative } from 'node:path'
import { escape as escapeGlob } from 'glob'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { isWithin, mountedPathOf, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { barePath, isFolder, isLink, pathsTakenBy } from '../../../../protocols/tree.ts'
import { orElse } from '../../../base/errors.ts'
import { withHome } from '../home-path.ts'
import type { Mention } from '../script-body/findings.ts'
import { matchesOf } from '../script-body/home-files.ts'
import { FRESH, isKnown, UNKNOWN } from '../script-body/shell-state.ts'
import type { ListedInput } from './input-listing.ts'
import { COMMON_FOLDERS } from './script-folder.ts'

/** In the task's folder, this holds what lies outside the folder in which the script starts. */
const ELSEWHERE = '.mounts'
/** Any program may write to the home folder. That must not let a host change the user's other work, or add to their PATH. */
const UNNAMED_HOME = { onlyNew: true, except: ['bin/**'] }

/** Every path in it is absolute. */
export interface ScriptLayout {
  start: string
  /** Those that it works in or writes to. */
  folders: string[]
  /** From other paths by which it knows its first folder, or a part of that, to the real ones. */
  spellings: Map<string, string>
  declared: ListedInput[]
  /** All that travels, `declared` included. */
  entries: ListedInput[]
  mentions: Mention[]
  hasImage: boolean
}

export interface ScriptMounts {
  /** By their paths in the task's folder. */
  listed: ListedInput[]
  fields: Pick<JobSpec, 'mounts' | 'cwd' | 'deliver'>
}

export function mountsOf(layout: ScriptLayout): ScriptMounts {
  const { start, entries, spellings, hasImage } = layout
  const places = placesOf(layout)
  const home = homedir()
  const isHomeUnnamed = !(home in places) && !isWithin(home, start) && !spellings.has(home) && isMountable(home, layout)
  if (isHomeUnnamed) places[home] = ELSEWHERE + home
  const staged = (path: string): string => mountedPathOf(path, places) ?? path
  const listed = entries.flatMap((entry) => {
    const path = staged(entry.path)
    return path === '' ? [] : { ...entry, path, pattern: entry.pattern && staged(entry.pattern) }
  })

  const tops = Object.keys(places).filter((path) => !whyNoMountAt(path, { hasImage }))
  const targets = [...new Set([...tops, ...followedLinks(entries, tops)])]
  const appended = appendedPaths(layout.mentions)
  const deliver = targets.map((to) => {
    if (to === home && isHomeUnnamed) return { from: staged(to), to, ...UNNAMED_HOME }
    const isOwn = (path: string): boolean =>
      isWithin(path, to) && !targets.some((other) => other.length > to.length && isWithin(path, other))
    const append = appended.filter((path) => path !== to && isOwn(path)).map((path) => globOf(relative(to, path)))
    return { from: staged(to), to, ...(append.length > 0 && { append }) }
  })

  const mounts = Object.fromEntries(tops.map((path) => [path, staged(path)]))
  for (const [spelling, real] of spellings) mounts[spelling] = staged(real)
  // `find .` would otherwise list what lies elsewhere as if it were in the folder.
  if (tops.some((path) => staged(path).startsWith(ELSEWHERE))) {
    for (const [path, source] of Object.entries(mounts))
      if (source === '.') mounts[join(path, ELSEWHERE)] = `${ELSEWHERE}/.empty`
  }
  return { listed, fields: { mounts, cwd: start, deliver } }
}

/** From each absolute path that the task is shown to its place in the task's folder. */
function placesOf(layout: ScriptLayout): Record<string, string> {
  const { start, folders, declared, spellings } = layout
  const places: Record<string, string> = { [start]: '.' }
  const add = (path: string): void => {
    if (!isWithin(path, start) && !spellings.has(path)) places[path] ??= ELSEWHERE + path
  }
  const all = new Set(declared.map(barePath))
  for (const entry of declared.filter((each) => !all.has(dirname(barePath(each))))) {
    const top = barePath(entry)
    const name = basename(top)
    if (!Object.values(places).includes(name) && goesByLastName(entry, layout)) places[top] = name
    // What is written beside a file, such as its index, comes back too.
    else add((isFolder(entry) && !entry.pattern) || !isMountable(dirname(top), layout) ? top : dirname(top))
  }
  for (const folder of folders) add(folder)
  return places
}

function isMountable(path: string, { hasImage }: ScriptLayout): boolean {
  return !whyNoMountAt(path, { hasImage }) && !COMMON_FOLDERS.includes(path)
}

/** An input that is given by an absolute path or with `..` is staged under its last name, as for any job, unless that is in the way. */
function goesByLastName(entry: ListedInput, { start, mentions, hasImage }: ScriptLayout): boolean {
  const top = barePath(entry)
  const typed = normalize(withHome(String(entry.request.entry)))
  const short = join(start, basename(top))
  const isFromOutside = isAbsolute(typed) || typed.startsWith('..')
  if (!isFromOutside || entry.pattern || isWithin(start, top) || matchesOf(short).length > 0) return false
  const isNamed = (named: string): boolean =>
    mentions.some(({ path }) =>
      isKnown(path)
        ? isWithin(path, named) || (!isWithin(start, path) && isWithin(named, path))
        : isWithin(path, named) || matchesOf(path).includes(named),
    )
  return whyNoMountAt(top, { hasImage }) !== undefined || isNamed(short) || (!isWithin(top, start) && !isNamed(top))
}

/** What a link leads to has travelled in its place, and what is written there must go back through it. */
function followedLinks(entries: ListedInput[], tops: string[]): string[] {
  const paths = pathsTakenBy(entries.filter((entry) => !isLink(entry)))
  const isBelowTop = (path: string): boolean => tops.some((top) => path !== top && isWithin(path, top))
  return [...paths].filter((path) => isBelowTop(path) && orElse(false, () => lstatSync(path).isSymbolicLink()))
}

/**
 * Not among them is a file that the script always starts afresh, or a retry would add it to the first attempt's.
 * Nor is one that it may start afresh, if that is at home now.
 */
function appendedPaths(mentions: Mention[]): string[] {
  const starts = mentions.filter(({ use }) => use === 'write' || use === 'remove')
  const afresh = new Set(starts.map(({ path }) => path))
  const paths = new Set(mentions.flatMap(({ path, use }) => (use === 'append' && path.startsWith('/') ? path : [])))
  for (const { path, isConditional } of starts) if (!isConditional) paths.delete(path)
  return [...paths].filter((path) => (isKnown(path) && !afresh.has(path)) || matchesOf(path).length === 0)
}

function globOf(path: string): string {
  const parts = path.replaceAll(FRESH, UNKNOWN).split(/\0+/)
  return parts.map((part) => escapeGlob(part, { magicalBraces: true })).join('*')
}
