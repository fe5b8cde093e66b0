/**
 * Turns inputs as people write them (files, folders, globs, paths with {NAME}) into single files and their paths
 * in a task's folder. It reads no file's content, so a missing input or a broken limit is refused at once.
 */
import { accessSync, constants, existsSync, lstatSync, readdirSync, realpathSync, type Stats, statSync } from 'node:fs'
import { basename, dirname, isAbsolute, join, normalize, resolve } from 'node:path'
import { escape as escapeGlob, globSync, hasMagic } from 'glob'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { namesIn, placeholdersOf } from '../../../protocols/placeholders.ts'
import { roundsOf } from '../../../protocols/steps.ts'
import { fillIn, type Parameters, TaskList } from '../../../src/jobs/parameters.ts'
import { whyUnreadable } from '../../documents/text-file.ts'
import { InputError } from '../../errors.ts'
import { siteFolder } from '../../site-folder.ts'
import { type InputRequest, withHome } from './draft.ts'

export interface ListedInput {
  path: string
  executable?: boolean
  pattern?: string
  /** Known beforehand only for an input that was written as { path, sha256 }. */
  sha256?: string
  /** The local file. Absent for an empty folder, and for an input given by hash. */
  source?: string
  request: InputRequest
}

type Tasks = Pick<JobSpec, 'array' | 'sweep'> & { rounds?: number }

const WITH_BRACES = { magicalBraces: true }
const SITE_KEY = basename(siteFolder('.').key)

export function listInputs(requests: InputRequest[], spec: JobSpec): ListedInput[] {
  const rounds = roundsOf(spec)
  const listed = new Map<string, ListedInput>()
  const identity = ({ path, source, sha256, pattern, request }: ListedInput): string =>
    JSON.stringify([request.step, path, source ?? sha256, pattern])
  for (const request of requests) {
    const { entry, step } = request
    const tasks = step === undefined ? spec : { ...spec.steps?.[step], rounds: rounds.get(step) }
    if (spec.steps && step === undefined && typeof entry === 'string' && /\{\w+\}/.test(entry)) {
      throw refusal(request, `input ${entry} differs from task to task: move it to the inputs of its step`)
    }
    for (const input of typeof entry === 'string' ? inputsOf(entry, request, tasks) : [{ ...entry, request }]) {
      listed.set(identity(input), input)
      if (listed.size > LIMITS.inputFilesPerJob) {
        throw refusal(request, `a job takes at most ${LIMITS.inputFilesPerJob} files: pack them into an archive`)
      }
    }
  }
  // A file that every task gets needs no second entry for the tasks that name it.
  return [...listed.values()].filter(
    (input) => !input.pattern || !listed.has(identity({ ...input, pattern: undefined })),
  )
}

function refusal(request: InputRequest, message: string): InputError {
  return new InputError(`${request.place()}: ${message}`)
}

function* inputsOf(entry: string, request: InputRequest, tasks: Tasks): Generator<ListedInput> {
  const typed = withHome(entry)
  const pattern = patternOf(typed, request, tasks)
  const seen = new Set<string>()
  for (const [index, parameters] of inEachRound(typed, tasks)) {
    const filled = fillIn(typed, index, parameters)
    if (seen.has(filled)) continue
    seen.add(filled)
    if (filled === '') throw refusal(request, `input ${entry} is empty for a task: give every task a path`)
    for (const match of matchesOf(filled, globOf(typed, index, parameters), request)) {
      const path = stagedPath(match, request.folder)
      if (pattern && !isAtOrBelow(path, fillIn(pattern, index, parameters))) {
        throw refusal(
          request,
          `input ${match} would be staged as ${path}, which ${pattern} does not name: ` +
            'use relative paths without "..", with each {NAME} in a folder above any glob',
        )
      }
      for (const file of walk(resolve(request.folder, match), path, request, [])) yield { ...file, pattern, request }
    }
  }
}

function placeholdersIn(text: string, tasks: Tasks): string[] {
  const names = namesIn(text)
  return placeholdersOf(tasks, tasks.rounds !== undefined).filter((name) => names.includes(name))
}

/** The staged path up to its last part that differs between tasks. Undefined if all tasks get the same. */
function patternOf(typed: string, request: InputRequest, tasks: Tasks): string | undefined {
  const names = placeholdersIn(typed, tasks)
  if (names.length === 0) return undefined
  const staged = stagedPath(typed, request.folder)
  if (placeholdersIn(staged, tasks).length < names.length) {
    throw refusal(
      request,
      `${typed} lies outside ${request.folder}, so each task's file would be staged under the same name, ${staged}: ` +
        'link its folder into this one, and give a relative path',
    )
  }
  const parts = staged.split('/')
  return parts.slice(0, parts.findLastIndex((part) => placeholdersIn(part, tasks).length > 0) + 1).join('/')
}

function isAtOrBelow(path: string, named: string): boolean {
  const parts = named.split('/').filter((part) => part !== '' && part !== '.')
  return `${path}/`.startsWith(`${parts.join('/')}/`)
}

function* inEachRound(typed: string, { rounds, ...tasks }: Tasks): ReturnType<typeof distinctTasks> {
  if (!rounds || !typed.includes('{round}')) return yield* distinctTasks(typed, tasks)
  for (let round = 1; round <= rounds; round++) {
    for (const [index, parameters] of distinctTasks(typed, tasks)) yield [index, { ...parameters, round: `${round}` }]
  }
}

/** Enough tasks to give every value of `typed`: ten folds cost ten steps, in however large a sweep. */
function* distinctTasks(typed: string, tasks: Tasks): Generator<[index?: number, parameters?: Parameters]> {
  const names = placeholdersIn(typed, tasks)
  const all = new TaskList(tasks)
  if (!tasks.array && !tasks.sweep) return yield []
  if (names.length === 0) return yield [all.indexOf(0), all.parametersOf(0)]
  const { sweep } = tasks
  const lists = sweep && !Array.isArray(sweep) && !names.includes('index') ? Object.entries(sweep) : undefined
  const some = lists ? new TaskList({ sweep: Object.fromEntries(lists.filter(([name]) => names.includes(name))) }) : all
  for (let task = 0; task < some.count; task++) yield [some.indexOf(task), some.parametersOf(task)]
}

/** A parameter's value is always literal: only what was typed around it can be a glob. */
function globOf(typed: string, index: number | undefined, parameters: Parameters = {}): string | undefined {
  if (!hasMagic(typed, WITH_BRACES)) return undefined
  const escaped = Object.entries(parameters).map(([name, value]) => [name, escapeGlob(value, WITH_BRACES)])
  return fillIn(typed, index, Object.fromEntries(escaped))
}

function matchesOf(path: string, glob: string | undefined, request: InputRequest): string[] {
  const local = resolve(request.folder, path)
  if (existsSync(local)) return [path]
  if (glob === undefined) {
    const unknown = /\{\w+\}/.exec(path)?.[0]
    if (!unknown) return [path]
    throw refusal(request, `input ${path} does not exist, and ${unknown} is no parameter of this job: check its name`)
  }
  const matches = globSync(glob, { cwd: request.folder }).sort()
  if (matches.length > 0) return matches
  throw refusal(request, `input ${path} matches no file (looked for ${local}): check the pattern`)
}

/** A relative path inside `folder` keeps its shape, and `folder` itself becomes ''. Any other keeps its last part. */
function stagedPath(path: string, folder: string): string {
  const tidy = normalize(path).replace(/(?<=.)\/$/, '')
  if (isAbsolute(tidy) || tidy.split('/')[0] === '..') return basename(resolve(folder, tidy))
  return tidy === '.' ? '' : tidy
}

function* walk(
  source: string,
  path: string,
  request: InputRequest,
  above: string[],
): Generator<Pick<ListedInput, 'path' | 'source' | 'executable'>> {
  const stats = readableStats(source, request)
  if (isSiteKey(source)) {
    throw refusal(
      request,
      `${dirname(source)} is a site's folder, whose keys must not travel: name the inputs without it`,
    )
  }
  if (stats.isFile()) return yield { path, source, executable: (stats.mode & constants.S_IXUSR) !== 0 || undefined }
  if (!stats.isDirectory()) {
    throw refusal(request, `input ${source} is a pipe, socket or device: only files and folders can travel`)
  }
  const real = realpathSync.native(source)
  if (above.includes(real)) {
    throw refusal(request, `input ${source} links back to ${real}, which holds it: remove the link, or list the files`)
  }
  const names = readdirSync(source).sort()
  if (names.length === 0 && path !== '') yield { path: `${path}/` }
  for (const name of names) yield* walk(join(source, name), join(path, name), request, [...above, real])
}

/** A site's folder often lies in the working folder, so that `--inputs .` would take it along. */
function isSiteKey(path: string): boolean {
  return basename(path) === SITE_KEY && existsSync(siteFolder(dirname(path)).config)
}

function readableStats(source: string, request: InputRequest): Stats {
  try {
    accessSync(source, constants.R_OK)
    return statSync(source)
  } catch (error) {
    const why = isLink(source) ? 'it is a link that leads nowhere readable: mend or remove it' : whyUnreadable(error)
    throw refusal(request, `input ${source}: ${why}`)
  }
}

function isLink(path: string): boolean {
  try {
    return lstatSync(path).isSymbolicLink()
  } catch {
    return false
  }
}
