/**
 * Turns inputs as people write them (files, folders, globs, paths with {NAME}) into a tree, with its paths
 * in a task's folder. It reads no file's content, so a missing input or a broken limit is refused at once.
 */

import { existsSync } from 'node:fs'
import { basename, dirname, isAbsolute, normalize, resolve } from 'node:path'
import { escape as escapeGlob, globSync, hasMagic } from 'glob'
import { isAddress } from '../../../../protocols/addresses.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { roundsOf } from '../../../../protocols/steps.ts'
import { excessOfInputs, isFile } from '../../../../protocols/tree.ts'
import { inEachRound, placeholdersIn, type Tasks } from '../../../../src/model/jobs/distinct-tasks.ts'
import { fillIn, type Parameters } from '../../../../src/model/jobs/parameters.ts'
import { InputError } from '../../../base/errors.ts'
import type { RemoteFile } from '../../../remote-data/downloader.ts'
import { withHome } from '../home-path.ts'
import { isFile as isRegularFile, isSiteFolder } from '../software/optional-files.ts'
import { type LocalEntry, localTree } from './local-tree.ts'
import type { InputRequest } from './spec-draft.ts'

export interface ListedInput extends LocalEntry {
  pattern?: string
  /** Known beforehand only for an input that was written as { path, sha256 }. */
  sha256?: string
  /** Where the content lies, if at an address. `sha256` then only stands in for its hash. */
  remote?: RemoteFile
  request: InputRequest
}

const WITH_BRACES = { magicalBraces: true }

/** Such a request is listed by remote-inputs.ts. */
export const namesAddress = ({ entry }: InputRequest): boolean => typeof entry === 'string' && isAddress(entry)

export function listInputs(requests: InputRequest[], spec: JobSpec): ListedInput[] {
  const rounds = roundsOf(spec)
  const listed = new Map<string, ListedInput>()
  const identity = ({ path, source, sha256, link, pattern, request }: ListedInput): string =>
    JSON.stringify([request.step, path, source ?? sha256 ?? link, pattern])
  let files = 0
  for (const request of requests.filter((each) => !namesAddress(each))) {
    const { entry, step } = request
    const tasks = step === undefined ? spec : { ...spec.steps?.[step], rounds: rounds.get(step) }
    if (spec.steps && step === undefined && typeof entry === 'string' && /\{\w+\}/.test(entry)) {
      throw refusal(request, `input ${entry} differs from task to task: move it to the inputs of its step`)
    }
    for (const input of typeof entry === 'string' ? inputsOf(entry, request, tasks) : [{ ...entry, request }]) {
      if (isFile(input) && !listed.has(identity(input))) files++
      listed.set(identity(input), input)
      if (files > LIMITS.inputFilesPerJob || listed.size > LIMITS.entriesPerTree) {
        throw refusal(request, `a job takes at most ${excessOfInputs([...listed.values()])}: pack them into an archive`)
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
    if (request.implied && !isImpliable(filled, request.folder)) continue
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
      const refuse = (message: string): InputError => refusal(request, message)
      for (const found of localTree(resolve(request.folder, match), path, refuse)) yield { ...found, pattern, request }
    }
  }
}

/** Only a file inside the folder travels without being asked for, and none that is hidden or a site's, as keys are. */
export function isImpliable(path: string, folder: string): boolean {
  const file = resolve(folder, path)
  return !/^[/~]|(^|\/)\.(?!\/)/.test(path) && isRegularFile(file) && !isSiteFolder(dirname(file))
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
