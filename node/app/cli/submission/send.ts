/** Hands a prepared job to its home: the files that it lacks, then the spec. One submit never makes two jobs. */

import { randomUUID } from 'node:crypto'
import { stat } from 'node:fs/promises'
import { resolve } from 'node:path'
import pMap from 'p-map'
import picomatch from 'picomatch'
import type { Blob } from '../../../../protocols/files.ts'
import { JobId } from '../../../../protocols/ids.ts'
import type { AwaitedJob } from '../../../../protocols/job-fields.ts'
import { allInputs } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { counted, formatSize } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { hashFile } from '../../../files/hash-file.ts'
import { type Client, type Result, RPC_ERROR, RpcError, UnreachableError } from '../../client/index.ts'
import { hasEnded } from '../../wording/status.ts'
import { withReconnect } from '../connect.ts'
import { note } from '../output.ts'
import { pagesOf } from '../pages.ts'
import { keepPendingDelivery, withoutDelivery } from '../results/pending-delivery.ts'
import type { ListedInput } from './input-listing.ts'
import type { Submission } from './prepare.ts'

const UPLOADS_AT_ONCE = 4
const WORTH_MENTIONING_BYTES = 32 * 2 ** 20

type SubmitParams = Pick<Submission, 'spec' | 'secrets' | 'reuse'> & { idempotencyKey: string }

interface Upload {
  file: string
  blob: Blob
}

/** A caller that may repeat this gives the `idempotencyKey`. */
export async function send(
  client: Client,
  submission: Submission,
  idempotencyKey: string = randomUUID(),
): Promise<Result<'job.submit'>> {
  if (submission.listed.some(({ remote }) => remote)) {
    await (await import('./remote-transfer.ts')).bringToHome(client, submission)
  }
  const uploads = await uploadsFor(client, submission)
  const bytes = uploads.reduce((sum, { blob }) => sum + blob.sizeBytes, 0)
  if (bytes >= WORTH_MENTIONING_BYTES) note(`uploading ${counted(uploads.length, 'file')} (${formatSize(bytes)})`)
  await pMap(uploads, ({ file, blob }) => client.upload(file, blob), { concurrency: UPLOADS_AT_ONCE })

  const spec = await afterNamedJobs(client, submission.spec, submission.afterNames)
  const { secrets, reuse } = submission
  return submitAllowed(client, { spec, secrets, reuse, idempotencyKey }, submission)
}

/** Does without the fields that the node refuses, where the job can. */
async function submitAllowed(
  client: Client,
  params: SubmitParams,
  submission: Submission,
): Promise<Result<'job.submit'>> {
  const { spec } = params
  try {
    return await submitOnce(client, params)
  } catch (error) {
    if (!(error instanceof RpcError)) throw error
    const [, refusal] = /^spec\.deliver: (.*): /.exec(error.message) ?? []
    if (refusal) {
      const accepted = await submitAllowed(client, { ...params, spec: withoutDelivery(spec) }, submission)
      keepPendingDelivery(accepted.jobId, spec, submission.blobs.values())
      const remark = `the node cannot deliver the outputs, as ${refusal}: \`peerbatch wait ${accepted.jobId}\` does, when it is run here`
      return { ...accepted, remarks: [...accepted.remarks, remark] }
    }
    if (!(error.code === RPC_ERROR.forbidden && spec.batchScript && spec.batch && !spec.workdir)) throw error
    note('warning: the kept options are unused at home too, as they need a Unix account of your own there')
    return submitAllowed(client, { ...params, spec: { ...spec, batch: undefined } }, submission)
  }
}

async function submitOnce(client: Client, params: SubmitParams): Promise<Result<'job.submit'>> {
  try {
    return await client.call('job.submit', params)
  } catch (error) {
    if (!(error instanceof UnreachableError && error.maybeDelivered)) throw error
  }
  try {
    return await withReconnect(() => client.call('job.submit', params))
  } catch (error) {
    if (error instanceof UnreachableError)
      note('the job may have been accepted: look at `peerbatch jobs` before you submit again')
    throw error
  }
}

async function uploadsFor(client: Client, { spec, listed, blobs }: Submission): Promise<Upload[]> {
  const sha256s = [...new Set(allInputs(spec).map(({ sha256 }) => sha256))]
  if (sha256s.length === 0) return []
  const missing = new Set((await client.call('blob.missing', { sha256s })).missing)
  const uploads: Upload[] = []
  for (const [file, blob] of blobs) {
    if (missing.delete(blob.sha256)) uploads.push({ file, blob })
  }
  for (const input of listed) {
    if (input.sha256 && missing.delete(input.sha256)) uploads.push(await findByHash(input))
  }
  return uploads
}

/** A dry run uploads nothing, so the files of its spec are looked for where they may have come from. */
async function findByHash({ path, sha256, request }: ListedInput): Promise<Upload> {
  for (const file of new Set([resolve(request.folder, path), resolve(path)])) {
    const stats = await stat(file).catch(() => undefined)
    const blob = stats?.isFile() ? await hashFile(file) : undefined
    if (blob && blob.sha256 === sha256) return { file, blob }
  }
  throw new InputError(
    `${request.place()}: input ${path}: the node has no file with this hash, and none lies at ` +
      `${resolve(request.folder, path)}: put it there, or give the input as a plain path`,
  )
}

/**
 * `-hold_jid NAME` and `--dependency=singleton` wait for jobs by name, and a spec only by id. Each of `names` may also
 * be an id, and may stand in `spec.after` as one. As under qsub, none need match. One that ends in `[]` is waited for
 * task by task.
 */
export async function afterNamedJobs(client: Client, spec: JobSpec, names: string[]): Promise<JobSpec> {
  if (names.length === 0) return spec
  const patterns = names.map((written) => {
    const name = written.replace(/\[\]$/, '')
    const matches = picomatch(name, { dot: true, nonegate: true, noextglob: true, nobrace: true })
    return { name, matches, taskByTask: name !== written }
  })
  const after = spec.after?.filter(({ job }) => !patterns.some(({ name }) => name === job)) ?? []
  // The owner is shown every user's jobs, but a name stands only for one's own.
  const { user } = await client.call('site.status', {})
  const found: AwaitedJob[] = []
  for await (const { jobs } of pagesOf((page) => client.call('job.list', page))) {
    for (const job of jobs.filter((job) => !hasEnded(job))) {
      const named = patterns.filter(
        ({ name, matches }) => name === job.jobId || (job.user === user && matches(job.name)),
      )
      const isByTask = named.every(({ taskByTask }) => taskByTask)
      if (named.length > 0)
        found.push({ job: JobId.parse(job.jobId), when: 'ended', ...(isByTask && { taskByTask: true }) })
    }
  }
  const ids = found.map(({ job }) => job).join(', ')
  note(found.length > 0 ? `those jobs are ${ids}` : 'there is no such job, so it starts at once')
  return { ...spec, after: [...after, ...found] }
}
