/**
 * Turns inputs as people write them (files, folders, globs, paths with {NAME}) into a tree, with its paths
 * in a task's folder. It reads no file's content, so a missing input or a broken limit is refused at once.
 */

import { basename, isAbsolute, normalize, resolve } from 'node:path'
import { escape as escapeGlob, hasMagic } from 'glob'
import { isAddress } from '../../../protocols/addresses.ts'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { roundsOf } from '../../../protocols/steps.ts'
import { excessOfInputs, isFile } from '../../../protocols/tree.ts'
import { inEachRound, placeholdersIn, type Tasks } from '../../../src/model/jobs/distinct-tasks.ts'
import { fillIn, type Parameters } from '../../../src/model/jobs/parameters.ts'
import { InputError } from '../../base/errors.ts'
import type { InputRequest } from './job-draft.ts'

/** An entry of a tree, with where its content lies or else its hash. */
export interface FoundInput extends Omit<SpecInput, 'sha256'> {
  source?: string
  sha256?: string
}

export interface ListedInput extends FoundInput {
  request: InputRequest
}

/** The files that inputs are chosen from: a machine's own, or those that were uploaded with a form. */
export interface InputFiles {
  /** A path as it was typed, with `~` expanded. */
  expand(path: string): string
  has(path: string): boolean
  matching(glob: string, folder: string): string[]
  /** Whether a file may travel without being asked for. */
  isImpliable(path: string, folder: string): boolean
  /** `path` is where `source` goes in the task's folder, which is itself ''. */
  treeAt(source: string, path: string, refuse: (message: string) => Error): Iterable<FoundInput>
}

const WITH_BRACES = { magicalBraces: true }

/** Such a request is left out of the list. */
export const namesAddress = ({ entry }: InputRequest): boolean => typeof entry === 'string' && isAddress(entry)

export function listInputsAmong(available: InputFiles, requests: InputRequest[], spec: JobSpec): ListedInput[] {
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
    for (const input of typeof entry === 'string'
      ? inputsOf(available, entry, request, tasks)
      : [{ ...entry, request }]) {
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

function* inputsOf(available: InputFiles, entry: string, request: InputRequest, tasks: Tasks): Generator<ListedInput> {
  const typed = available.expand(entry)
  const pattern = patternOf(typed, request, tasks)
  const seen = new Set<string>()
  for (const [index, parameters] of inEachRound(typed, tasks)) {
    const filled = fillIn(typed, index, parameters)
    if (seen.has(filled)) continue
    seen.add(filled)
    if (request.implied && !available.isImpliable(filled, request.folder)) continue
    if (filled === '') throw refusal(request, `input ${entry} is empty for a task: give every task a path`)
    for (const match of matchesOf(available, filled, globOf(typed, index, parameters), request)) {
      const path = stagedPath(match, request.folder)
      if (pattern && !isAtOrBelow(path, fillIn(pattern, index, parameters))) {
        throw refusal(
          request,
          `input ${match} would be staged as ${path}, which ${pattern} does not name: ` +
            'use relative paths without "..", with each {NAME} in a folder above any glob',
        )
      }
      const refuse = (message: string): InputError => refusal(request, message)
      for (const found of available.treeAt(resolve(request.folder, match), path, refuse))
        yield { ...found, pattern, request }
    }
  }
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

function matchesOf(available: InputFiles, path: string, glob: string | undefined, request: InputRequest): string[] {
  const local = resolve(request.folder, path)
  if (available.has(local)) return [path]
  if (glob === undefined) {
    const unknown = /\{\w+\}/.exec(path)?.[0]
    if (!unknown) return [path]
    throw refusal(request, `input ${path} does not exist, and ${unknown} is no parameter of this job: check its name`)
  }
  const matches = available.matching(glob, request.folder).sort()
  if (matches.length > 0) return matches
  throw refusal(request, `input ${path} matches no file (looked for ${local}): check the pattern`)
}

/** A relative path inside `folder` keeps its shape, and `folder` itself becomes ''. Any other keeps its last part. */
function stagedPath(path: string, folder: string): string {
  const tidy = normalize(path).replace(/(?<=.)\/$/, '')
  if (isAbsolute(tidy) || tidy.split('/')[0] === '..') return basename(resolve(folder, tidy))
  return tidy === '.' ? '' : tidy
}
