/** Turns the addresses among a job's inputs into entries of its tree. Every source is asked for, and none is read. */
import pMap from 'p-map'
import { shown } from '../../../../protocols/addresses.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { InputError } from '../../../base/errors.ts'
import { namesAddress } from '../../../documents/drafts/input-listing.ts'
import type { InputRequest } from '../../../documents/drafts/job-draft.ts'
import { expandAddresses, standInHash } from '../../../remote-data/address-inputs.ts'
import { Finder } from '../../../remote-data/finder.ts'
import type { ListedInput } from './input-listing.ts'

const ASKED_AT_ONCE = 8

export async function listRemoteInputs(requests: InputRequest[], spec: JobSpec): Promise<ListedInput[]> {
  const written = requests.map((request) => ({
    ...request,
    address: String(request.entry),
    place: request.place(),
    request,
  }))
  const finder = new Finder()
  const listed = await pMap(
    expandAddresses(written, spec),
    async ({ address, path, pattern, request: { request } }) => {
      const found = await finder.find(address).catch((error: unknown) => {
        throw placed(error, request)
      })
      return found.map(({ address, inner, file }): ListedInput => {
        const sha256 = file ? standInHash(address) : EMPTY_SHA256
        return { path: path + inner, sha256, pattern, request, remote: file }
      })
    },
    { concurrency: ASKED_AT_ONCE },
  ).finally(() => finder.stop())
  return listed.flat()
}

/** For a dry run, which reads no source: the spec with its addresses in place of their entries. */
export function withAddresses(spec: JobSpec, inputs: ListedInput[]): object {
  const listed = inputs.filter(({ request }) => namesAddress(request))
  const remote = new Set(listed.map(({ request, path }) => `${request.step}/${path}`))
  const requests = [...new Set(listed.map(({ request }) => request))]
  const rewritten = (part: Pick<JobSpec, 'inputs'>, step?: string): object => {
    const addresses = (isShared: boolean): string[] =>
      requests.flatMap((each) => (each.step === step && !!each.shared === isShared ? shown(String(each.entry)) : []))
    const files = part.inputs.filter(({ path }) => !remote.has(`${step}/${path}`))
    return {
      ...part,
      inputs: [...files, ...addresses(false)],
      ...(addresses(true).length > 0 && { shared: addresses(true) }),
    }
  }
  const steps = Object.entries(spec.steps ?? {}).map(([name, step]) => [name, rewritten(step, name)])
  return { ...rewritten(spec), ...(spec.steps && { steps: Object.fromEntries(steps) }) }
}

/** Adds to an error where its input was written. */
export function placed(error: unknown, request: InputRequest): unknown {
  return error instanceof InputError ? new InputError(`${request.place()}: ${error.message}`) : error
}
