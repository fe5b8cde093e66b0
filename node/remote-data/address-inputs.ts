/** Fills in the placeholders of a job's addresses, and says where each goes in a task's folder. It asks no server. */
import { isS3, parseS3Address, parseWebAddress, shown } from '../../protocols/addresses.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { namesIn } from '../../protocols/placeholders.ts'
import { roundsOf } from '../../protocols/steps.ts'
import type { AddressRequest } from '../../protocols/submitted-spec.ts'
import { isInsidePath } from '../../protocols/tree.ts'
import { NotationError } from '../../protocols/units.ts'
import { inEachRound, placeholdersIn, type Tasks } from '../../src/model/jobs/distinct-tasks.ts'
import { fillIn } from '../../src/model/jobs/parameters.ts'
import { InputError, orElse } from '../base/errors.ts'
import { blobOf } from '../files/hash-file.ts'

export interface AddressInput<Request> {
  address: string
  path: string
  /** Set if only some tasks get it. */
  pattern?: string
  request: Request
}

export function expandAddresses<Request extends AddressRequest>(
  requests: Request[],
  spec: JobSpec,
): AddressInput<Request>[] {
  const rounds = roundsOf(spec)
  const inputs: AddressInput<Request>[] = []
  for (const request of requests) {
    const { address, step, place } = request
    const tasks = step === undefined ? spec : { ...spec.steps?.[step], rounds: rounds.get(step) }
    try {
      if (spec.steps && step === undefined && namesIn(address).length > 0) {
        throw new NotationError(`${shown(address)} differs from task to task: move it to the inputs of its step`)
      }
      for (const input of expand(address, tasks)) {
        if (inputs.push({ ...input, request }) > LIMITS.inputFilesPerJob) throw new NotationError(TOO_MANY)
      }
    } catch (error) {
      throw error instanceof NotationError ? new InputError(`${place}: ${error.message}`) : error
    }
  }
  return inputs
}

/** Stands for a source's hash until it has been read, so that clashing paths are refused before any download. */
export const standInHash = (address: string): string => blobOf(Buffer.from(address)).sha256

export const TOO_MANY = `a job takes at most ${LIMITS.inputFilesPerJob} files: pack them into an archive`

function* expand(typed: string, tasks: Tasks): Generator<Omit<AddressInput<never>, 'request'>> {
  const [, source = '', named = ''] = /^(.*?)(?:#([^#]*))?$/s.exec(typed) ?? []
  const names = placeholdersIn(typed, tasks)
  const unknown = namesIn(typed).find((name) => !names.includes(name))
  if (unknown) throw new NotationError(`{${unknown}} in ${shown(typed)} is no parameter of this job: check its name`)
  const staged = named || defaultPath(source, names)
  const lacking = names.find((name) => !namesIn(staged).includes(name))
  if (lacking)
    throw new NotationError(`each task's ${shown(source)} would be ${staged}: put {${lacking}} after the # too`)
  const seen = new Set<string>()
  for (const [index, parameters = {}] of inEachRound(typed, tasks)) {
    const address = isS3(source) ? fillIn(source, index, parameters) : fillInUrl(source, index, parameters)
    const path = fillIn(staged, index, parameters)
    if (seen.size === seen.add(`${path}\0${address}`).size) continue
    if (isS3(address)) parseS3Address(address)
    else parseWebAddress(address)
    if (!isInsidePath(path)) {
      throw new NotationError(`${shown(address)} has no name in a task's folder: give it one, as in ADDRESS#data.csv`)
    }
    yield { address, path, ...(names.length > 0 && { pattern: staged }) }
  }
}

/** The last part, or all from the first part that differs between tasks. A placeholder outside the path is a folder. */
function defaultPath(source: string, names: string[]): string {
  const [, bucket = '', ...typedParts] = (isS3(source) ? source : source.replace(/\?.*/s, '')).split('/').slice(1)
  const parts = isS3(source) ? typedParts : typedParts.map((part) => orElse(part, () => decodeURIComponent(part)))
  if (isS3(source) && parts.at(-1) === '') parts.pop()
  if (isS3(source) && parts.length === 0) return bucket
  const kept = parts.slice(parts.findIndex((part) => namesIn(part).length > 0)).join('/')
  return [...names.filter((name) => !namesIn(kept).includes(name)).map((name) => `{${name}}`), kept].join('/')
}

/** A parameter's value is always literal, but it may hold a path of several parts. */
function fillInUrl(source: string, index: number | undefined, parameters: Record<string, string>): string {
  const encoded = Object.entries(parameters).map(([name, value]) => [
    name,
    encodeURIComponent(Buffer.from(value).toString()).replaceAll('%2F', '/'),
  ])
  return fillIn(source, index, Object.fromEntries(encoded))
}
