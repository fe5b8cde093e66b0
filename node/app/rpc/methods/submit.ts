/** job.submit. It answers only once the job is on disk. */

import { createHash } from 'node:crypto'
import { stat } from 'node:fs/promises'
import { basename } from 'node:path'
import type { Sha256 } from '../../../../protocols/ids.ts'
import { allInputs, countTasks, type JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import { isFile } from '../../../../protocols/tree.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { withDefaults } from '../../../../src/model/jobs/defaults.ts'
import { describe } from '../../../../src/model/records/history.ts'
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { ActionError, errorCode, InputError } from '../../../base/errors.ts'
import { aliasesOf } from '../../../net/trust/aliases.ts'
import type { Site } from '../../../site/site.ts'
import { UPLOADS } from '../../../site/storage.ts'
import type { Backlog } from './backlog.ts'
import { homePathsOf } from './home-paths.ts'
import { jobIds } from './job-ids.ts'
import { summaryOf } from './lookup.ts'
import { assertPlaceable } from './placement.ts'
import { deadlineMsOf, remarksOnTerms } from './terms.ts'

const STEPS_REMARKED_ON = 3

/** A spec as its user wrote it, and with the site's defaults. */
interface Request {
  written: JobSpec
  spec: JobSpec
  user: string
}

export class Submissions {
  readonly #site: Site
  /** By user and idempotency key, those that the database does not show yet. */
  readonly #committing = new Map<string, Promise<JobRecord>>()
  readonly #backlog: Backlog
  readonly #ids = jobIds()

  constructor(site: Site, backlog: Backlog) {
    this.#site = site
    this.#backlog = backlog
  }

  async submit(
    { spec: written, idempotencyKey: key }: CheckedParams<'job.submit'>,
    user: string,
  ): Promise<Result<'job.submit'>> {
    const { spec, applied } = withDefaults(written, this.#site.config.defaults)
    const request = { written, spec, user }
    const idempotency = key === undefined ? undefined : { key, specHash: hashOf(written) }
    const job = await (idempotency ? this.#storeOnce(request, idempotency) : this.#store(request))
    if (job.idempotency?.specHash !== idempotency?.specHash) {
      throw new ActionError(`this idempotencyKey belongs to job ${job.id}, which has another spec: use a new key`)
    }
    const { config } = this.#site
    if (config.cloud && spec.budgetUsd === undefined) applied.push('no budget')
    const remarks = [...this.#remarksOnHomePaths(job), ...remarksOnTerms(this.#site, job)]
    return { jobId: job.id, taskCount: countTasks(spec), defaults: applied, remarks }
  }

  /** Where peers see the same files, as on a testnet, the job spreads as its user expects. */
  #remarksOnHomePaths({ id, homePath, homePathsOfSteps }: JobRecord): string[] {
    if (!homePath && !homePathsOfSteps) return []
    return this.#site.storage.jobs
      .history(id)
      .flatMap(({ happening }) => (happening.type === 'kept-at-home' && !happening.isShared ? describe(happening) : []))
      .slice(0, STEPS_REMARKED_ON)
  }

  async #storeOnce(request: Request, idempotency: NonNullable<JobRecord['idempotency']>): Promise<JobRecord> {
    const { user } = request
    const name = JSON.stringify([user, idempotency.key])
    const earlier = this.#committing.get(name) ?? this.#site.storage.jobs.recordByKey(user, idempotency.key)
    if (earlier) return earlier
    const storing = this.#store(request, idempotency).finally(() => this.#committing.delete(name))
    this.#committing.set(name, storing)
    return storing
  }

  async #store({ written, spec, user }: Request, idempotency?: JobRecord['idempotency']): Promise<JobRecord> {
    const { storage, driver, clock, config } = this.#site
    assertPlaceable(this.#site, spec)
    await assertWorkdir(spec, config.name)
    await this.#site.refreshLoads()
    const homePaths = await homePathsOf(this.#site, user, written, spec)
    // A slow file system leaves time to remove the user, and that cancels only the jobs that they have by then.
    if (user !== OWNER && !storage.users.named(user)) throw new ActionError(`the user ${user} was removed`)
    this.#backlog.admit(user)
    const hashes = allInputs(spec).map((input) => input.sha256)
    const inputBytes = this.#measureInputs(spec)
    // Any object can stand for the holder of a pin. This one keeps the inputs until the stored job does.
    storage.pin(inputBytes, hashes)
    try {
      storage.blobs.assertRoom(0)
      const name =
        spec.name ?? basename(spec.command?.[0] ?? (spec.steps ? 'workflow' : 'script')).slice(0, LIMITS.nameLength)
      const job: JobRecord = {
        id: this.#ids.next().value,
        user,
        name,
        idempotency,
        spec,
        aliases: aliasesOf(this.#site.overlay.membership.key, user, spec.project),
        inputBytes,
        ...homePaths,
        submittedMs: clock.nowMs(),
      }
      if (spec.deadline !== undefined) job.deadlineMs = deadlineMsOf(spec.deadline, job.submittedMs, 'spec.deadline')
      // The jobs that it comes after must be read as they are when the core gets it.
      if (spec.after) driver.flush()
      for (const awaited of spec.after ?? []) summaryOf(this.#site, awaited.job)
      await driver.commit({ type: 'submit', job, earlier: storage.jobs.awaitedBy(spec) })
      storage.unpin(UPLOADS, hashes)
      return job
    } finally {
      storage.unpin(inputBytes)
    }
  }

  #measureInputs(spec: JobSpec): Record<Sha256, number> {
    const bytes: Record<Sha256, number> = {}
    for (const [at, { path, link, sha256 }] of allInputs(spec).entries()) {
      if (!isFile({ path, link })) continue
      const sizeBytes = this.#site.storage.blobs.sizeOf(sha256)
      if (sizeBytes === undefined) {
        throw new InputError(
          `spec.${at < spec.inputs.length ? `inputs[${at}]` : 'steps'}: ${path} has not been uploaded: PUT it to /blobs/${sha256} first`,
        )
      }
      bytes[sha256] = sizeBytes
    }
    return bytes
  }
}

/** A folder that the node may not look into may still be open to its user. */
async function assertWorkdir(
  { workdir, steps = {} }: Pick<JobSpec, 'workdir' | 'steps'>,
  home: string,
  field = 'spec',
): Promise<void> {
  for (const [name, step] of Object.entries(steps)) await assertWorkdir(step, home, `spec.steps.${name}`)
  if (workdir === undefined) return
  const isFolder = await stat(workdir).then(
    (stats) => stats.isDirectory(),
    (error) => errorCode(error) !== 'ENOENT' && errorCode(error) !== 'ENOTDIR',
  )
  if (isFolder) return
  throw new InputError(
    `${field}.workdir: there is no folder ${workdir} at ${home}: create it, or name another with --chdir`,
  )
}

function hashOf(spec: JobSpec): string {
  return createHash('sha256').update(JSON.stringify(spec)).digest('hex')
}
