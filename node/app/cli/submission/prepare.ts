/** From submit's arguments to a canonical spec. Cheap checks come first, and reading files last. */

import { existsSync } from 'node:fs'
import pMap from 'p-map'
import type { Blob } from '../../../../protocols/files.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { exposureIn, secretNames } from '../../../../protocols/secret-rules.ts'
import type { SecretValues } from '../../../../protocols/secrets.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { formatSize } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { namesAddress } from '../../../documents/drafts/input-listing.ts'
import { hashFile } from '../../../files/hash-file.ts'
import type { Client } from '../../client/index.ts'
import { note } from '../output.ts'
import { secretValues } from '../secret-values.ts'
import { impliedInputs, locateInEnvironment, remarkOnImplied, withoutInstalled } from './implied-inputs.ts'
import { type ListedInput, listInputs } from './input-listing.ts'
import { softwareRequests } from './job-software.ts'
import { draftOf } from './script-placement.ts'
import type { SpecFlags, Words } from './spec-flags.ts'

const HASHED_AT_ONCE = 4
/** Room for the JSON-RPC call around a spec. */
const ENVELOPE_BYTES = 256

export interface Submission {
  spec: JobSpec
  listed: ListedInput[]
  /** By local path. */
  blobs: Map<string, Blob>
  /** Names of other jobs to wait for. */
  afterNames: string[]
  secrets?: SecretValues
  reuse?: string
}

interface HomeAccess {
  /** A dry run has none. */
  client?: () => Client
  /** Whether software is sent as it is packed. */
  uploads?: boolean
}

export async function prepare(words: Words, flags: SpecFlags, { client, uploads }: HomeAccess): Promise<Submission> {
  secretValues(flags.secret ?? [])
  const { draft, travel } = await draftOf(words, flags, client)
  const withoutInputs = draft.toSpec([])
  const secrets = secretsOf(withoutInputs)
  if (flags.dryRun) remarkOnMissingWorkdir(withoutInputs)
  let listed = travel?.listed ?? listInputs([...draft.inputs, ...impliedInputs(draft, withoutInputs)], withoutInputs)
  draft.relocatePrograms((program) => locateInEnvironment(program, draft.folder, listed))
  const blobs = new Map<string, Blob>()
  const addresses = draft.inputs.filter(namesAddress)
  if (addresses.length > 0) {
    const { listRemoteInputs } = await import('./remote-inputs.ts')
    for (const input of await listRemoteInputs(addresses, withoutInputs)) listed.push(input)
  }
  const specSoFar = (): JobSpec => {
    const inputs = listed.map(({ path, source, sha256, pattern, request, remote: _remote, ...attributes }) => ({
      request,
      file: {
        path,
        sha256: sha256 ?? blobs.get(source ?? '')?.sha256 ?? EMPTY_SHA256,
        ...attributes,
        ...(pattern && { pattern }),
        ...(request.indexes && { indexes: request.indexes }),
        ...(request.shared && { shared: true }),
      },
    }))
    const spec = draft.toSpec(inputs)
    return travel?.complete(spec) ?? spec
  }
  refuseOversized(specSoFar())
  const requests = await softwareRequests(draft, withoutInputs, client)
  if (requests.some(({ software, image }) => software || image)) {
    const software = new (await import('../software/pack-software.ts')).ListedSoftware()
    const setSoftware = (): void => {
      for (const [request, fields] of software.fields()) draft.setSoftware(request, fields)
    }
    for (const request of requests) await software.add(request)
    setSoftware()
    const spec = specSoFar()
    refuseOversized(spec)
    listed = withoutInstalled(listed, spec)
    await software.pack(uploads ? client?.() : undefined, flags.dryRun === true)
    setSoftware()
  }
  remarkOnImplied(listed)
  const sources = new Set(listed.flatMap(({ source }) => source ?? []))
  await pMap(sources, async (source) => blobs.set(source, await hashFile(source)), { concurrency: HASHED_AT_ONCE })
  return { spec: specSoFar(), listed, blobs, afterNames: draft.afterNames, secrets, reuse: flags.reuse }
}

function secretsOf(spec: JobSpec): SecretValues | undefined {
  const names = secretNames(spec)
  const values = secretValues(names)
  const exposure = exposureIn(spec, values)
  if (exposure) throw new InputError(exposure)
  return names.length > 0 ? values : undefined
}

/** Only the node can tell for sure, as it may be on another machine. */
function remarkOnMissingWorkdir({ workdir }: JobSpec): void {
  if (workdir && !existsSync(workdir))
    note(`warning: there is no folder ${workdir} here, and a node that lacks it refuses the job`)
}

function refuseOversized(spec: JobSpec): void {
  const bytes = Buffer.byteLength(JSON.stringify(spec)) + ENVELOPE_BYTES
  if (bytes <= LIMITS.requestBytes) return
  throw new InputError(
    `the job's spec takes ${formatSize(bytes)}, and a node accepts ${formatSize(LIMITS.requestBytes)}: ` +
      'split the job, or send the rows as an input and use --array',
  )
}
