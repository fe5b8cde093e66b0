/** From submit's arguments to a canonical spec. Cheap checks come first, and reading files last. */

import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import pMap from 'p-map'
import type { Blob } from '../../../../protocols/files.ts'
import { specOfStep } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { formatSize } from '../../../../protocols/units.ts'
import { append } from '../../../../src/model/collections/multimap.ts'
import { InputError } from '../../../base/errors.ts'
import { hashFile } from '../../../files/hash-file.ts'
import type { Client } from '../../client/index.ts'
import { note } from '../output.ts'
import { type ListedInput, listInputs } from './input-listing.ts'
import { SpecDraft } from './spec-draft.ts'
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
}

/** Software is sent as it is packed, if there is a `client` to send it to. */
export async function prepare(words: Words, flags: SpecFlags, client?: () => Client): Promise<Submission> {
  const draft = new SpecDraft(words, flags)
  const withoutInputs = draft.toSpec([])
  if (flags.dryRun) remarkOnMissingWorkdir(withoutInputs)
  const listed = listInputs(draft.inputs, withoutInputs)
  const byStep = new Map<string | undefined, ListedInput[]>()
  for (const input of listed) append(byStep, input.request.step, input)
  for (const step of withoutInputs.steps ? Object.keys(withoutInputs.steps) : [undefined]) {
    const spec = step === undefined ? withoutInputs : specOfStep(withoutInputs, step)
    remarkOnFilesLeftBehind(
      spec,
      [...new Set([undefined, step])].flatMap((each) => byStep.get(each) ?? []),
    )
  }
  const blobs = new Map<string, Blob>()
  const specSoFar = (): JobSpec => {
    const inputs = listed.map(({ path, source, sha256, pattern, request, ...attributes }) => ({
      request,
      file: {
        path,
        sha256: sha256 ?? blobs.get(source ?? '')?.sha256 ?? EMPTY_SHA256,
        ...attributes,
        ...(pattern && { pattern }),
      },
    }))
    return draft.toSpec(inputs)
  }
  const sources = [...new Set(listed.flatMap(({ source }) => source ?? []))]
  refuseOversized(specSoFar())
  if (draft.software.some(({ software, image }) => software || image)) {
    const { packSoftware } = await import('../software/pack-software.ts')
    for (const [request, packed] of await packSoftware(draft.software, client?.())) draft.setSoftware(request, packed)
  }
  await pMap(sources, async (source) => blobs.set(source, await hashFile(source)), { concurrency: HASHED_AT_ONCE })
  return { spec: specSoFar(), listed, blobs, afterNames: draft.afterNames }
}

/** Only the node can tell for sure, as it may be on another machine. */
function remarkOnMissingWorkdir({ workdir }: JobSpec): void {
  if (workdir && !existsSync(workdir))
    note(`warning: there is no folder ${workdir} here, and a node that lacks it refuses the job`)
}

/** `python3 train.py` works at the prompt, but a task's folder starts empty. The name may be an output's, though. */
function remarkOnFilesLeftBehind({ command = [], workdir, outputs }: JobSpec, listed: ListedInput[]): void {
  if (workdir) return
  const known = new Set([...listed.map(({ path }) => path), ...(outputs ?? [])])
  const paths = command.map((word) => word.replace(/^\.\//, ''))
  const left = paths.find((path) => /^\w[\w./-]*\.\w+$/.test(path) && !known.has(path) && existsSync(resolve(path)))
  if (left) note(`${left} is here, but is not sent along: if the command reads it, add it to the inputs (--inputs)`)
}

function refuseOversized(spec: JobSpec): void {
  const bytes = Buffer.byteLength(JSON.stringify(spec)) + ENVELOPE_BYTES
  if (bytes <= LIMITS.requestBytes) return
  throw new InputError(
    `the job's spec takes ${formatSize(bytes)}, and a node accepts ${formatSize(LIMITS.requestBytes)}: ` +
      'split the job, or send the rows as an input and use --array',
  )
}
