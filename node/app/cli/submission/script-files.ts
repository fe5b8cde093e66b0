/** The files of a script that travels: what goes along, where the task finds it, and where what it writes comes back to. */
import { lstatSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, isAbsolute, join, normalize, relative, resolve } from 'node:path'
import { escape as escapeGlob } from 'glob'
import picomatch from 'picomatch'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { isWithin, mountedPathOf, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { barePath, foldersAbove, isFolder as isFolderEntry, isLink } from '../../../../protocols/tree.ts'
import { counted, formatSize } from '../../../../protocols/units.ts'
import { pathsIn } from '../../../../src/model/jobs/named-paths.ts'
import { orElse } from '../../../base/errors.ts'
import { isFile, isFolder, textOf } from '../../software/optional-files.ts'
import { firstFew } from '../../wording/text.ts'
import { withHome } from '../home-path.ts'
import { environmentHolding } from '../script-body/conda-places.ts'
import { matchesOf, smallTextOf } from '../script-body/home-files.ts'
import type { ScriptNeeds } from '../script-body/script-needs.ts'
import type { Mention, Obstacle } from '../script-body/script-reader.ts'
import { FRESH, isKnown, UNKNOWN } from '../script-body/shell-state.ts'
import { importsIn, modulesUnder } from '../software/python-imports.ts'
import { type ListedInput, listInputs, namesAddress } from './input-listing.ts'
import type { LocalEntry } from './local-tree.ts'
import { COMMON_FOLDERS, isPrivate, listUnasked, whyNeverWhole } from './script-folder.ts'
import { isOwnedByUser, ScriptPaths } from './script-paths.ts'
import type { InputRequest } from './spec-draft.ts'

/** In the task's folder, this holds what lies outside the folder in which the script starts. */
const ELSEWHERE = '.mounts'
const TEXTS_SEARCHED = 200
const NAMES_SHOWN = 5

export interface ScriptSetting {
  /** The folder in which it starts. */
  start: string
  needs: Pick<ScriptNeeds, 'mentions' | 'programFolders'>
  /** --inputs and --shared. */
  requests: InputRequest[]
  software: string[]
  spec: JobSpec
  hasImage: boolean
  /** It waits for other jobs, which may yet write what it reads. */
  waits: boolean
}

export interface ScriptFiles {
  obstacles: Obstacle[]
  remarks: string[]
  listed: ListedInput[]
  fields: Pick<JobSpec, 'mounts' | 'cwd' | 'deliver'>
}

/** Until the mounts are known, an entry's `path` and `pattern` are absolute. */
export function filesOf(setting: ScriptSetting): ScriptFiles {
  const { start, needs, requests, spec, software, hasImage } = setting
  const declared = requests
    .filter((request) => !namesAddress(request))
    .flatMap((request) => listDeclared(request, spec))
  const declaredPaths = new Set(declared.flatMap((entry) => [...foldersAbove(entry.path), barePath(entry)]))
  const folders = workingFolders(setting, new Set(declared.map(barePath)))
  const paths = new ScriptPaths({ folders, declared: declaredPaths, software, hasImage })
  paths.judge(needs.mentions)
  paths.judge(pathsInFiles(paths.read.filter(({ file }) => !declaredPaths.has(file))))

  const { obstacles } = paths
  const remarks: string[] = []
  const unasked = folders.flatMap((folder) => {
    const { entries, remark, obstacle } = contentOf(folder, { ...setting, folders, declared, read: paths.read })
    if (remark) remarks.push(remark)
    if (obstacle) obstacles.push(obstacle)
    return entries
  })
  const request: InputRequest = { entry: '.', folder: start, place: () => start }
  const needed = [...paths.neededFolders].map((folder) => ({ path: `${folder}/` }))
  const taken = new Set(declared.filter(({ pattern }) => !pattern).map(barePath))
  const entries: ListedInput[] = [
    ...declared,
    ...[...unasked, ...needed].flatMap((entry) => {
      if (taken.has(barePath(entry))) return []
      taken.add(barePath(entry))
      return { ...entry, request }
    }),
  ]

  const places = placesOf(setting, declared, [...folders, ...paths.outputFolders])
  const staged = (path: string): string => mountedPathOf(path, places) ?? path
  const listed = entries.flatMap((entry) => {
    const path = staged(entry.path)
    return path === '' ? [] : { ...entry, path, pattern: entry.pattern && staged(entry.pattern) }
  })
  const mounts = Object.fromEntries(Object.entries(places).filter(([path]) => !whyNoMountAt(path, { hasImage })))
  const targets = new Set([...Object.keys(mounts), ...followedLinks(entries, Object.keys(mounts))])
  const appended = appendedPaths(needs.mentions)
  const deliver = [...targets].map((to) => {
    const isOwn = (path: string): boolean =>
      isWithin(path, to) && ![...targets].some((other) => other.length > to.length && isWithin(path, other))
    const append = appended.filter((path) => path !== to && isOwn(path)).map((path) => globOf(relative(to, path)))
    return { from: staged(to), to, ...(append.length > 0 && { append }) }
  })
  const outputs = [...paths.outputFolders].filter((folder) => !folders.includes(folder))
  remarks.push(`what it writes comes back to ${firstFew([...folders, ...outputs], NAMES_SHOWN)}`)
  return { obstacles, remarks, listed, fields: { mounts, cwd: start, deliver } }
}

function listDeclared(request: InputRequest, spec: JobSpec): ListedInput[] {
  const typed = normalize(withHome(String(request.entry)))
  const [, above = '', below] = /^(\/|(?:\.\.(?:\/|$))*)(.*)$/s.exec(typed) ?? []
  const folder = resolve(request.folder, above)
  const listed = listInputs([{ ...request, folder, entry: below || '.' }], spec)
  const top: ListedInput[] = below && below !== '.' && below !== './' ? [] : [{ path: `${folder}/`, request }]
  return [
    ...top,
    ...listed.map((entry) => ({
      ...entry,
      path: join(folder, entry.path),
      pattern: entry.pattern && join(folder, entry.pattern),
      request,
    })),
  ]
}

/** Where it starts, and those of the user's own folders that it changes to. */
function workingFolders({ start, needs, hasImage }: ScriptSetting, declared: Set<string>): string[] {
  const folders = [start]
  for (const { path, use } of needs.mentions) {
    if (use !== 'enter' && !(use === 'read' && path !== start && isWithin(path, process.cwd()))) continue
    const folder = use === 'enter' ? path : process.cwd()
    const isNew = isKnown(folder) && !folders.some((top) => isWithin(folder, top)) && !declared.has(folder)
    const isOwn = isNew && isFolder(folder) && isOwnedByUser(folder) && !COMMON_FOLDERS.includes(folder)
    if (isOwn && !whyNoMountAt(folder, { hasImage }) && ![...foldersAbove(folder), folder].some(isPrivateHere))
      folders.push(folder)
  }
  return folders

  function isPrivateHere(path: string): boolean {
    return isPrivate(path) && !isWithin(start, path)
  }
}

/** A list of samples, a program's settings or its source may name files too. Only those that exist count. */
function pathsInFiles(read: ScriptPaths['read']): Mention[] {
  const files = new Map(
    read.filter(({ path, use }) => isKnown(path) && use === 'read').map((each) => [each.file, each]),
  )
  return [...files.values()].slice(0, TEXTS_SEARCHED).flatMap(({ file, place }) => {
    const text = smallTextOf(file) ?? ''
    // A shell script has been followed.
    if (/\.(ba)?sh$/.test(file) || /^#!.*\b(ba|da)?sh\b/.test(text)) return []
    return text.split('\n').flatMap((line, at): Mention[] =>
      [...pathsIn(line.replace(/^\s*#.*/, ''))]
        .filter(
          (path) => path.lastIndexOf('/') > 0 && (isFile(path) || isFolder(path)) && !environmentHolding(path, '/'),
        )
        .map((path) => ({
          path: resolve(path),
          use: 'text',
          place: { line: place.line, inner: `${relative('.', file)}:${at + 1}` },
        })),
    )
  })
}

interface FolderSetting extends ScriptSetting {
  folders: string[]
  declared: ListedInput[]
  read: ScriptPaths['read']
}

interface FolderContent {
  entries: LocalEntry[]
  remark?: string
  obstacle?: Obstacle
}

/** All of a folder travels if it can. If --inputs chooses among its files, or if it cannot, those that the script names do. */
function contentOf(folder: string, setting: FolderSetting): FolderContent {
  const { start, folders, declared, needs, software, spec, waits } = setting
  const isOwn = (path: string): boolean =>
    isWithin(path, folder) && !folders.some((other) => other.length > folder.length && isWithin(path, other))
  const isVisible = (path: string): boolean =>
    !relative(folder, path)
      .split('/')
      .some((name) => name.startsWith('.'))
  const isChosen = declared.some(({ path, request }) => !request.shared && isOwn(path) && isVisible(path))
  const given = new Set([
    ...declared.map(barePath),
    ...software,
    ...(spec.datasets ?? []).map((name) => join(start, name)),
  ])
  const isOutput = picomatch(spec.outputs ?? [])
  const isLeftOut = (path: string): boolean => given.has(path) || !isOwn(path) || isOutput(relative(start, path))
  const read = setting.read.filter(
    ({ file }) => isOwn(file) && ![...foldersAbove(file), file].some((path) => given.has(path)),
  )
  const program = [...needs.programFolders].find(
    ([cwd]) => isOwn(cwd) || (folder === start && !cwd.startsWith('/')),
  )?.[1]

  const unforeseen = needs.mentions.find(({ path, use }) => use === 'read' && isOwn(path) && !given.has(path))?.place
  const early = waits && (isChosen ? read[0]?.place : (unforeseen ?? program))
  if (early) {
    const reason = 'it waits for other jobs, and its files would be sent now, before those have written them'
    return { entries: [], obstacle: { place: early, reason } }
  }
  const never = whyNeverWhole(folder)
  const whole = isChosen || never ? { why: never } : listUnasked([folder], isLeftOut)
  const isLiteral = ({ path, use, file }: (typeof read)[number]): boolean =>
    isKnown(path) && use !== 'test' && isFile(file)
  const named = read.filter((each) => (isChosen ? isLiteral(each) : each.file !== folder)).map(({ file }) => file)
  const imported = named.flatMap((file) =>
    file.endsWith('.py') ? modulesUnder(dirname(file), importsIn(textOf(file))) : [],
  )
  if ('entries' in whole) {
    const count = whole.entries.filter(({ source }) => source).length
    const listed = new Set(whole.entries.map(barePath))
    const logs = listUnasked(
      named.filter((file) => isFile(file) && !listed.has(file) && !isLeftOut(file)),
      isLeftOut,
    )
    return {
      entries: [...whole.entries, ...('entries' in logs ? logs.entries : [])],
      remark: `${folder} travels, without hidden files and keys: ${counted(count, 'file')}, ${formatSize(whole.bytes)} (--inputs chooses among them)`,
    }
  }
  const files = [...new Set([...named, ...imported.filter((file) => isOwn(file) && !given.has(file))])]
  const some = listUnasked(files, isLeftOut)
  const place = 'why' in some ? read[0]?.place : !isChosen && program
  if (place || 'why' in some) {
    const why = whole.why
      ? `${folder} ${whole.why}, so it does not travel unasked`
      : `what it reads in ${folder} is too much to send unasked`
    return {
      entries: [],
      obstacle: { place: place || { line: 1 }, reason: `${why}: name what the script reads with --inputs or --shared` },
    }
  }
  const list = firstFew(
    files.map((file) => relative(folder, file)),
    NAMES_SHOWN,
  )
  const remark = isChosen
    ? `of ${folder}, only the --inputs travel${list && `, and what the script names: ${list}`}`
    : `${folder} ${whole.why}, so only what the script names travels: ${list || 'nothing'}`
  return { entries: some.entries, remark }
}

/** From each absolute path that the task is shown to its place in the task's folder. */
function placesOf(
  { start, needs, hasImage }: ScriptSetting,
  declared: ListedInput[],
  folders: string[],
): Record<string, string> {
  const places: Record<string, string> = { [start]: '.' }
  const add = (path: string): void => {
    if (!isWithin(path, start)) places[path] ??= ELSEWHERE + path
  }
  const all = new Set(declared.map(barePath))
  const isNamed = (top: string): boolean =>
    needs.mentions.some(
      ({ path }) =>
        isWithin(path, top) ||
        (path !== start && isWithin(top, path)) ||
        (!isKnown(path) && matchesOf(path).includes(top)),
    )
  for (const entry of declared.filter((entry) => !all.has(dirname(barePath(entry))))) {
    const top = barePath(entry)
    const name = basename(top)
    const typed = normalize(withHome(String(entry.request.entry)))
    // An input from outside the folder has always been staged under its last name, and scripts were written for that.
    const short = join(start, name)
    const hasShortName =
      (isAbsolute(typed) || typed.startsWith('..')) && !entry.pattern && matchesOf(short).length === 0
    const isFree = !Object.values(places).includes(name) && !isWithin(start, top)
    const isMountable = !whyNoMountAt(top, { hasImage })
    if (hasShortName && isFree && (!isMountable || isNamed(short) || (!isWithin(top, start) && !isNamed(top))))
      places[top] = name
    else {
      // What is written beside a file, such as its index, comes back too.
      const beside = dirname(top)
      const isAlone = isFolderEntry(entry) && !entry.pattern
      add(isAlone || COMMON_FOLDERS.includes(beside) || whyNoMountAt(beside, { hasImage }) ? top : beside)
    }
  }
  for (const folder of folders) add(folder)
  if (!whyNoMountAt(homedir(), { hasImage }) && !COMMON_FOLDERS.includes(homedir())) add(homedir())
  return places
}

/** What a link leads to has travelled in its place, and what is written there must go back through it. */
function followedLinks(entries: LocalEntry[], tops: string[]): string[] {
  const paths = new Set(
    entries.filter((entry) => !isLink(entry)).flatMap((entry) => [...foldersAbove(entry.path), barePath(entry)]),
  )
  const isBelowTop = (path: string): boolean => tops.some((top) => path !== top && isWithin(path, top))
  return [...paths].filter((path) => isBelowTop(path) && orElse(false, () => lstatSync(path).isSymbolicLink()))
}

/** A file that is at home now, and that the script may also start afresh, is not among them. */
function appendedPaths(mentions: Mention[]): string[] {
  const afresh = new Set(mentions.flatMap(({ path, use }) => (use === 'write' || use === 'remove' ? path : [])))
  const paths = new Set(mentions.flatMap(({ path, use }) => (use === 'append' && path.startsWith('/') ? path : [])))
  return [...paths].filter((path) => (isKnown(path) && !afresh.has(path)) || matchesOf(path).length === 0)
}

function globOf(path: string): string {
  return path
    .replaceAll(FRESH, UNKNOWN)
    .split(/\0+/)
    .map((part) => escapeGlob(part, { magicalBraces: true }))
    .join('*')
}
