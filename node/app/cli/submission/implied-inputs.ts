/**
 * The inputs of a job that names none. `python train.py` works at the prompt, but a task's folder starts empty, so the
 * files that the command names go along, and the modules that a Python script among them imports.
 */

import { basename, dirname, join, normalize, relative, resolve } from 'node:path'
import { globSync } from 'glob'
import picomatch from 'picomatch'
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { PLACEHOLDER } from '../../../../protocols/placeholders.ts'
import { foldersAbove } from '../../../../protocols/tree.ts'
import { firstFew } from '../../../../protocols/units.ts'
import { getOrAdd } from '../../../../src/model/collections/multimap.ts'
import { inEachRound } from '../../../../src/model/jobs/distinct-tasks.ts'
import { fillIn } from '../../../../src/model/jobs/parameters.ts'
import { isFolder, namesOf, realPathOf, textOf } from '../../../base/optional-files.ts'
import { isPrivate } from '../../../base/private-files.ts'
import type { InputRequest } from '../../../documents/drafts/job-draft.ts'
import { kindOf } from '../../software/environments.ts'
import { note } from '../output.ts'
import { importsIn, modulesUnder } from '../software/python-imports.ts'
import { wordsOf } from './command-words.ts'
import { isFileInside, isImpliable, type ListedInput, remarkOnPrivate } from './input-listing.ts'
import type { SpecDraft } from './spec-draft.ts'

/** A word with a placeholder is taken for a path if it is one in any of the first few tasks. */
const TASKS_TRIED = 20

interface ImpliedRequest extends InputRequest {
  /** Those of its files that listing the inputs will leave out. */
  privateFiles?: string[]
  /** It does not go along, as it may be large, or the place for the command's results. */
  isFolder?: boolean
}

/** Warns of the private files and the folders that the commands name. */
export function impliedInputs(draft: SpecDraft, spec: JobSpec): InputRequest[] {
  const shared = draft.inputs.flatMap(({ shared, entry }) =>
    shared && typeof entry === 'string' ? [entry, basename(entry)] : [],
  )
  const datasets = [spec, ...Object.values(spec.steps ?? {})].flatMap((part) => part.datasets ?? [])
  const given = [...shared, ...datasets].map((path) => normalize(path).replace(/\/$/, ''))
  const isGiven = (path: string): boolean =>
    given.some((top) => `${path}/`.startsWith(`${top}/`) || picomatch.isMatch(path, top))
  const isWanted = (path: string): boolean => !isGiven(normalize(path))
  const named = namedByCommands(draft, spec).filter(({ entry }) => isWanted(String(entry)))
  const withheld = new Set(named.flatMap(({ privateFiles = [] }) => privateFiles).filter(isWanted))
  if (withheld.size > 0) note(`warning: ${remarkOnPrivate([...withheld])}`)
  const folders = new Set(named.flatMap((request) => (request.isFolder ? String(request.entry) : [])))
  if (folders.size > 0) {
    note(`warning: these folders stay behind: ${firstFew([...folders])} (if the job reads one, name it with --shared)`)
  }
  return named.filter((request) => !request.isFolder)
}

function namedByCommands({ inputs, folder, hasLines }: SpecDraft, spec: JobSpec): ImpliedRequest[] {
  const named = new Set(inputs.filter(({ shared }) => !shared).map(({ step }) => step))
  if (named.has(undefined)) return []
  if (hasLines) return requestsOfLines(spec, folder)
  if (!spec.steps) return requestsOf(spec, folder)
  return Object.entries(spec.steps).flatMap(([step, { needs }]) => {
    if (named.has(step)) return []
    const isMadeEarlier = (entry: unknown): boolean => needs.some((need) => `${entry}/`.startsWith(`${need.step}/`))
    const requests = requestsOf(specOfStep(spec, step), folder)
    return requests.flatMap((request) => (isMadeEarlier(request.entry) ? [] : { ...request, step }))
  })
}

/** Each task gets the files that its own line names. */
function requestsOfLines({ sweep, command = [], ...spec }: JobSpec, folder: string): ImpliedRequest[] {
  const lines = (Array.isArray(sweep) ? undefined : sweep?.line) ?? []
  const requests = new Map<unknown, ImpliedRequest & { indexes: number[] }>()
  for (const [index, line] of lines.entries()) {
    const filled = command.map((word) => fillIn(word, index, { line }))
    for (const request of requestsOf({ ...spec, command: filled }, folder)) {
      // A file with a placeholder in its name could not be told from a pattern.
      if (/\{(line|index)\}/.test(String(request.entry))) continue
      getOrAdd(requests, request.entry, () => ({ ...request, indexes: [] as number[] })).indexes.push(index)
    }
  }
  return [...requests.values()].map(({ indexes, ...request }) =>
    indexes.length < lines.length ? { ...request, indexes } : request,
  )
}

function requestsOf(spec: JobSpec, folder: string): ImpliedRequest[] {
  if (spec.workdir || !spec.command) return []
  const { paths, globs, modules, code } = wordsOf(spec.command)
  const outputs = (spec.outputs ?? []).flatMap((output) => {
    const pattern = output.replace(/^\.\/|\/$/g, '').replace(PLACEHOLDER, '*')
    return pattern ? [pattern, `${pattern}/**`] : []
  })
  const isOutput = picomatch(outputs)
  const matches = globs.flatMap((glob) => (/^[/~.]|\*\*/.test(glob) ? [] : globSync(glob, { cwd: folder }).sort()))
  const requests = new Map<string, ImpliedRequest>()
  const request = (entry: string, files: string[], importedFrom?: string): void => {
    const privateFiles = files.filter((file) => !isImpliable(file, folder))
    if (!requests.has(entry))
      requests.set(entry, { entry, folder, implied: { importedFrom }, privateFiles, place: () => 'the command' })
  }
  const sources = [
    { root: folder, imports: [...modules.map((name) => `${name}.__main__`), ...code.flatMap(importsIn)] },
  ]
  for (const path of new Set([...paths, ...matches])) {
    if (isOutput(path.replace(/\/$/, ''))) continue
    const values = valuesOf(path, spec)
    const files = values.filter((value) => isFileInside(value, folder) && !isInEnvironment(value, folder))
    if (files.length > 0) request(path, files)
    else if (values.some((value) => isDataFolder(value, folder)))
      requests.set(path, { entry: path, folder, isFolder: true, place: () => 'the command' })
    for (const script of files.filter((file) => file.endsWith('.py')).map((file) => resolve(folder, file))) {
      sources.push({ root: dirname(script), imports: importsIn(textOf(script)) })
    }
  }
  for (const { root, imports } of sources) {
    for (const file of modulesUnder(root, imports)) {
      const [top = ''] = relative(root, file).split('/')
      const path = relative(folder, file)
      if (isFileInside(path, folder)) request(path, [path], realPathOf(join(root, top)))
    }
  }
  return [...requests.values()]
}

/** A task finds an environment at its whole path, and not in its own folder, unless that was sent as an input. */
export function locateInEnvironment(program: string, folder: string, listed: ListedInput[]): string {
  const path = normalize(program)
  const isOutside = !program.startsWith('/') && !listed.some((input) => input.path === path)
  return isOutside && isInEnvironment(path, folder) ? resolve(folder, path) : program
}

/** A copy of `venv/bin/python` would run, but without the venv's packages. */
function isInEnvironment(path: string, folder: string): boolean {
  return foldersAbove(path).some((above) => kindOf(join(folder, above)) !== 'folder')
}

function isDataFolder(path: string, folder: string): boolean {
  const full = resolve(folder, path)
  if (!/^[^/~.]/.test(path) || !isFolder(full) || isInEnvironment(path, folder)) return false
  return namesOf(full).length > 0 && kindOf(full) === 'folder' && !isPrivate(full, folder)
}

function valuesOf(word: string, spec: JobSpec): string[] {
  if (!word.includes('{')) return [word]
  const values: string[] = []
  for (const [index, parameters] of inEachRound(word, spec)) {
    if (values.push(fillIn(word, index, parameters)) === TASKS_TRIED) break
  }
  return values
}

/** A package that is installed in editable mode travels whole. A part of it in the task's folder would hide that. */
export function withoutInstalled(listed: ListedInput[], spec: JobSpec): ListedInput[] {
  return listed.filter(({ request: { implied, step } }) => {
    const software = (step === undefined ? undefined : spec.steps?.[step]?.software) ?? spec.software
    return !software?.some(({ path }) => path === implied?.importedFrom)
  })
}

export function remarkOnImplied(listed: ListedInput[]): void {
  const paths = [...new Set(listed.flatMap(({ path, request }) => (request.implied ? path : [])))]
  if (paths.length === 0) return
  note(`inputs taken from the command: ${firstFew(paths)} (--inputs names others)`)
}
