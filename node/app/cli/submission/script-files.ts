/** The files of a script that travels. Until script-mounts.ts has placed them, an entry's `path` and `pattern` are absolute. */
import { homedir } from 'node:os'
import { dirname, join, normalize, relative, resolve } from 'node:path'
import picomatch from 'picomatch'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { isWithin, mountedPathOf, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import { barePath, foldersAbove, pathsTakenBy, withFoldersAbove } from '../../../../protocols/tree.ts'
import { firstFew } from '../../../../protocols/units.ts'
import { isFolder, realPathOf, smallTextOf } from '../../../base/optional-files.ts'
import { isHiddenOrInSite, isPrivate, mayBeKey } from '../../../base/private-files.ts'
import { namesAddress } from '../../../documents/drafts/input-listing.ts'
import type { InputRequest } from '../../../documents/drafts/job-draft.ts'
import { withHome } from '../home-path.ts'
import { environmentHolding } from '../script-body/conda-places.ts'
import type { Mention, Obstacle, Place } from '../script-body/findings.ts'
import { isShellScript, knownPartOf, matchesOf, pathsInCode } from '../script-body/home-files.ts'
import { filesLoadedBy, SETTINGS_FILE } from '../script-body/program-needs.ts'
import { isKnown, pathFrom } from '../script-body/shell-state.ts'
import { type ListedInput, listInputs } from './input-listing.ts'
import { COMMON_FOLDERS, contentOf, type NamedFile } from './script-folder.ts'
import { mountsOf, type ScriptMounts } from './script-mounts.ts'
import { isOwnedByUser, ScriptPaths } from './script-paths.ts'

const TEXTS_SEARCHED = 200

export interface ScriptSetting {
  /** The folder in which it starts, free of links. */
  start: string
  mentions: Mention[]
  /** Where it starts programs that may read files which it does not name. */
  programFolders: Map<string, Place>
  /** --inputs and --shared. */
  requests: InputRequest[]
  software: string[]
  spec: JobSpec
  hasImage: boolean
  /** It waits for other jobs, which may yet change its files. */
  waits: boolean
}

export interface ScriptFiles extends ScriptMounts {
  obstacles: Obstacle[]
  remarks: string[]
  /** The first line on which it may read a file that the user has not named as an input. */
  firstUnnamedRead?: Place
}

export function filesOf(setting: ScriptSetting): ScriptFiles {
  const { start, requests, spec, software, hasImage, waits } = setting
  const typed = requests.filter((request) => !namesAddress(request)).flatMap((request) => listDeclared(request, spec))
  const spellings = spellingsOf(start, [...setting.mentions, ...typed], hasImage)
  const realOf = Object.fromEntries(spellings)
  const real = (path: string): string => mountedPathOf(path, realOf) ?? path
  const mentions = setting.mentions.map((mention) => ({ ...mention, path: real(mention.path) }))
  const declared = typed.map((entry) => ({
    ...entry,
    path: real(entry.path),
    pattern: entry.pattern && real(entry.pattern),
  }))

  const given = new Set([
    ...declared.map(barePath),
    ...software,
    ...(spec.datasets ?? []).map((name) => join(start, name)),
  ])
  const declaredPaths = pathsTakenBy(declared)
  const folders = workingFolders(start, mentions, (folder) => given.has(folder) || !!whyNoMountAt(folder, { hasImage }))
  const isArray = Boolean(spec.array ?? spec.sweep)
  const paths = new ScriptPaths({ folders, declared: declaredPaths, software, hasImage, isArray })
  paths.judge(mentions)
  const unnamed = paths.read.filter(({ file }) => !declaredPaths.has(file))
  const inTexts = pathsInFiles(textsAmong(unnamed).filter(({ file }) => !declaredPaths.has(file)))
  paths.judge(inTexts.map((mention) => ({ ...mention, path: real(mention.path) })))

  const isOutput = picomatch(spec.outputs ?? [])
  const contents = folders.map((folder) => {
    const isOwn = (path: string): boolean =>
      isWithin(path, folder) && !folders.some((other) => other.length > folder.length && isWithin(path, other))
    // Naming what would stay behind adds it to the folder, and does not choose among the folder's files.
    const isAddition = (path: string): boolean => isHiddenOrInSite(path, folder) || mayBeKey(path, folder)
    const programs = [...setting.programFolders].filter(
      ([cwd]) => isOwn(real(cwd)) || (folder === start && !cwd.startsWith('/')),
    )
    return contentOf(folder, {
      named: paths.read.filter(({ file }) => isOwn(file) && !withFoldersAbove(file).some((path) => given.has(path))),
      isLeftOut: (path) => given.has(path) || !isOwn(path) || isOutput(relative(start, path)),
      isChosen:
        (waits && requests.length > 0) ||
        declared.some(({ path, request }) => !request.shared && isOwn(path) && !isAddition(path)),
      program: requests.length > 0 ? undefined : programs[0]?.[1],
    })
  })

  const request: InputRequest = { entry: '.', folder: start, place: () => start }
  const needed = [...paths.neededFolders].map((folder) => ({ path: `${folder}/` }))
  const unasked = new Map(
    [...needed, ...contents.flatMap(({ entries }) => entries)].map((entry) => [barePath(entry), entry]),
  )
  for (const entry of declared) if (!entry.pattern) unasked.delete(barePath(entry))
  const entries = [...declared, ...[...unasked.values()].map((entry) => ({ ...entry, request }))]
  const written = [...new Set([...folders, ...paths.outputFolders])]
  return {
    ...mountsOf({ start, folders: written, spellings, declared, entries, mentions, hasImage }),
    obstacles: [...paths.obstacles, ...contents.flatMap(({ obstacle }) => obstacle ?? [])],
    remarks: [...contents.flatMap(({ remarks }) => remarks), `what it writes comes back to ${firstFew(written)}`],
    firstUnnamedRead:
      requests.length > 0
        ? unnamed.find(({ file, use }) => use !== 'append' && !isOutput(relative(start, file)) && !isFolder(file))
            ?.place
        : (paths.firstRead ?? [...setting.programFolders.values()][0]),
  }
}

function listDeclared(request: InputRequest, spec: JobSpec): ListedInput[] {
  const [, above = '', below = ''] =
    /^(\/|(?:\.\.(?:\/|$))*)(.*)$/s.exec(normalize(withHome(String(request.entry)))) ?? []
  const folder = resolve(request.folder, above)
  const listed = listInputs([{ ...request, folder, entry: below || '.' }], spec).map((entry) => ({
    ...entry,
    path: join(folder, entry.path),
    pattern: entry.pattern && join(folder, entry.pattern),
    request,
  }))
  return /^(\.\/?)?$/.test(below) ? [{ path: `${folder}/`, request }, ...listed] : listed
}

/** On clusters /home/ada is often a link. Both paths must then show the same files, or what is written by one is missed by the other. */
function spellingsOf(start: string, named: { path: string }[], hasImage: boolean): Map<string, string> {
  const paths = [process.env.PWD ?? start, homedir(), ...named.map(({ path }) => path)]
  const spellings = new Map<string, string>()
  const seen = new Map<string, string | undefined>()
  for (const path of paths.filter((each) => each.startsWith('/') && !isWithin(each, start))) {
    const known = resolve(knownPartOf(path))
    for (const spelling of [...foldersAbove(known).slice(1), known]) {
      if (!seen.has(spelling)) seen.set(spelling, isFolder(spelling) ? realPathOf(spelling) : undefined)
      const real = seen.get(spelling)
      if (real === undefined || whyNoMountAt(spelling, { hasImage }) || !isWithin(real, start)) continue
      spellings.set(spelling, real)
      break
    }
  }
  return spellings
}

/** Where it starts, and those of the user's own folders that it changes to. With --chdir, also the one that it is submitted from. */
function workingFolders(start: string, mentions: Mention[], isTaken: (folder: string) => boolean): string[] {
  const folders = [start]
  const submitDir = process.cwd()
  for (const { path, use } of mentions) {
    const folder =
      use === 'enter' ? path : use === 'read' && isWithin(path, submitDir) && !isWithin(path, start) && submitDir
    if (!folder || !isKnown(folder) || folders.some((top) => isWithin(folder, top)) || isTaken(folder)) continue
    const isOwn = isFolder(folder) && isOwnedByUser(folder) && !COMMON_FOLDERS.includes(folder)
    if (isOwn && !isPrivate(folder, start)) folders.push(folder)
  }
  return folders
}

/** Those that the script names in full come first. Of a name that it works out, only settings count, as data may be many files. */
function textsAmong(named: NamedFile[]): NamedFile[] {
  const read = named.filter(({ use }) => use === 'read')
  const literal = read.filter(({ path }) => isKnown(path)).slice(0, TEXTS_SEARCHED)
  const loaded = literal.flatMap((each) =>
    filesLoadedBy(each.file, each.cwd ?? dirname(each.file)).map((file) => ({ ...each, file })),
  )
  return [...literal, ...loaded, ...read.filter(({ path }) => !isKnown(path) && SETTINGS_FILE.test(path))]
}

/** A list of samples, a program's settings or its source may name files too. Only those that exist, or whose folder is the user's, count. */
function pathsInFiles(texts: NamedFile[]): Mention[] {
  const files = new Map(texts.map((each) => [each.file, each]))
  const mayBeNew = (path: string, folder = dirname(path)): boolean =>
    dirname(folder) !== '/' && isFolder(folder) && isOwnedByUser(folder)
  const isUsers = (path: string): boolean =>
    knownPartOf(path).lastIndexOf('/') > 0 &&
    (matchesOf(path).length > 0 || mayBeNew(path)) &&
    !environmentHolding(path, '/')
  return [...files].slice(0, TEXTS_SEARCHED).flatMap(
    ([
      file,
      {
        place: { line },
        cwd = dirname(file),
      },
    ]) => {
      const text = smallTextOf(file) ?? ''
      if (isShellScript(file, text)) return []
      return text.split('\n').flatMap((content, at): Mention[] => {
        const place = { line, inner: `${relative('.', file)}:${at + 1}` }
        return pathsInCode(content.replace(/^\s*#.*/, ''))
          .map((path) => pathFrom(cwd, path))
          .filter(isUsers)
          .map((path) => ({ path, use: 'text', place }))
      })
    },
  )
}
