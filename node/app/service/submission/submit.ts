/** Takes a new job, and answers only once it is on disk. A plan goes the same way, but only estimates the job. */

import { stat } from 'node:fs/promises'
import { basename } from 'node:path'
import { JobId, type Sha256 } from '../../../../protocols/ids.ts'
import { allInputs, allTrees, countTasks } from '../../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { CheckedParams, Result } from '../../../../protocols/rpc.ts'
import type { SecretValues } from '../../../../protocols/secrets.ts'
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import type { AddressRequest } from '../../../../protocols/submitted-spec.ts'
import { EMPTY_SHA256, isFile } from '../../../../protocols/tree.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { withDefaults } from '../../../../src/model/jobs/defaults.ts'
import { describe } from '../../../../src/model/records/history.ts'
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { ActionError, errorCode, InputError } from '../../../base/errors.ts'
import { sha256Of } from '../../../files/hash-file.ts'
import { aliasesOf } from '../../../net/trust/aliases.ts'
import type { Driver } from '../../../site/driver.ts'
import type { Quotes } from '../../../site/quotes.ts'
import { type Storage, UPLOADS } from '../../../site/storage.ts'
import type { Call } from '../access.ts'
import { type ChangeComponents, summaryOf } from '../lookup.ts'
import { deadlineMsOf, remarksOnBudget } from './deadline-and-budget.ts'
import { assertDeliveryFolders } from './delivery.ts'
import { type HomePathComponents, homePathsOf } from './home-paths.ts'
import { jobIds, ScriptJobIds } from './job-ids.ts'
import type { AdmitJob } from './job-limit.ts'
import { Reuse } from './reuse/reuse.ts'
import { checkedSecrets, type SecretComponents } from './secrets.ts'
import { assertPlaceable, remarksOnUnknownSites, type SiteNameComponents } from './site-names.ts'
import type { SoftwareComponents } from './software.ts'
import { takeSoftware } from './software.ts'
import type { SourceFetches } from './source-fetches.ts'

export type SubmitComponents = ChangeComponents &
  HomePathComponents &
  SecretComponents &
  SoftwareComponents &
  SiteNameComponents & {
    storage: Pick<Storage, 'blobs' | 'jobNumbers' | 'userFiles' | 'sizeFor' | 'pin' | 'unpin'>
    driver: Pick<Driver, 'flush'>
    config: Pick<SiteConfig, 'notify'>
    quotes: Pick<Quotes, 'ask'>
    refreshLoads(): Promise<unknown> | undefined
  }

const STEPS_REMARKED_ON = 3

/** A spec as its user wrote it, and with the site's defaults. */
interface Request {
  written: JobSpec
  spec: JobSpec
  addresses: AddressRequest[]
  secrets: SecretValues | undefined
  reuse: JobId | undefined
  /** From `reserve`, which has counted the job. */
  id: JobId | undefined
  /** For the answer. */
  remarks: string[]
  user: string
  call: Call
}

export class Submissions {
  readonly #site: SubmitComponents
  /** The jobs that the database does not show yet, by user and idempotency key. */
  readonly #committing = new Map<string, Promise<JobRecord>>()
  readonly #admitJob: AdmitJob
  readonly #sources: SourceFetches
  readonly #ids = jobIds()
  readonly #scriptIds: ScriptJobIds

  constructor(site: SubmitComponents, admitJob: AdmitJob, sources: SourceFetches) {
    this.#site = site
    this.#admitJob = admitJob
    this.#sources = sources
    this.#scriptIds = new ScriptJobIds(site.storage.jobNumbers.last())
  }

  async submit(
    {
      spec: { spec: written, addresses },
      idempotencyKey: key,
      secrets: given = {},
      reuse,
      id,
    }: CheckedParams<'job.submit'> & { id?: JobId },
    call: Call,
  ): Promise<Result<'job.submit'>> {
    const { spec, applied } = withDefaults(written, this.#site.config.defaults)
    const secrets = checkedSecrets(
      spec,
      given,
      (names) => `secrets: give the value of ${names.join(', ')} beside the spec`,
    )
    const request: Request = { written, spec, addresses, secrets, reuse, id, remarks: [], user: call.caller.user, call }
    const idempotency = key === undefined ? undefined : { key, specHash: hashOf(written, addresses, reuse) }
    const job = await (idempotency ? this.#storeOnce(request, idempotency) : this.#store(request))
    if (job.idempotency?.specHash !== idempotency?.specHash) {
      throw new ActionError(`this idempotencyKey belongs to job ${job.id}, which has another spec: use a new key`)
    }
    const { config } = this.#site
    if (config.cloud && spec.budgetUsd === undefined) applied.push('no budget')
    const remarks = [
      ...request.remarks,
      ...this.#remarksOnHomePaths(job),
      ...remarksOnBudget(this.#site, job),
      ...remarksOnUnknownSites(this.#site, job.spec),
    ]
    return { jobId: job.id, taskCount: countTasks(spec), defaults: applied, remarks }
  }

  reserve(spec: JobSpec, user: string): JobId {
    assertPlaceable(this.#site, withDefaults(spec, this.#site.config.defaults).spec)
    this.#site.storage.blobs.assertRoom(0)
    this.#admitJob(user)
    return this.#ids.next().value
  }

  /** Which of these files must be uploaded before a job can name them. The others are kept for that job. */
  missingInputs(hashes: Sha256[], user: string): Sha256[] {
    const { storage } = this.#site
    const present = new Set(
      hashes.filter((sha256) => storage.userFiles.has(user, sha256) && storage.blobs.touch(sha256) !== undefined),
    )
    storage.pin(UPLOADS, present)
    return [...new Set(hashes)].filter((sha256) => !present.has(sha256) && sha256 !== EMPTY_SHA256)
  }

  /** Says why the job stays at home. Where peers see the same files, as on a testnet, it spreads and needs no remark. */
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

  async #store(request: Request, idempotency?: JobRecord['idempotency']): Promise<JobRecord> {
    const { written, addresses, user, call } = request
    const { storage, driver, config } = this.#site
    assertPlaceable(this.#site, request.spec)
    assertCanNotify(config, request.spec)
    const spec = await this.#sources.resolve(request.spec, addresses, call)
    await assertWorkdir(spec, config.name)
    await assertDeliveryFolders(spec, config.name)
    await this.#site.refreshLoads()
    const homePaths = await homePathsOf(this.#site, user, written, spec)
    await takeSoftware(this.#site, user, spec)
    const reuse = request.reuse && new Reuse(this.#site, { user, spec, ...homePaths }, request.reuse)
    await reuse?.match()
    // A slow file system leaves time to remove the user, and that cancels only the jobs that they have by then.
    if (user !== OWNER && !storage.users.named(user)) throw new ActionError(`the user ${user} was removed`)
    if (!request.id) this.#admitJob(user)
    const hashes = [...allInputs(spec), ...allTrees(spec)].map(({ sha256 }) => sha256)
    const inputBytes = this.#measureInputs(spec)
    const id = spec.batchScript
      ? this.#scriptIds.next(countTasks(spec), this.#site.clock.nowMs())
      : (request.id ?? this.#ids.next().value)
    // Any object can stand for the holder of a pin. This one keeps the inputs until the stored job does.
    storage.pin(inputBytes, hashes)
    try {
      storage.blobs.assertRoom(0)
      const name =
        spec.name ?? basename(spec.command?.[0] ?? (spec.steps ? 'workflow' : 'script')).slice(0, LIMITS.nameLength)
      const job = newJobRecord(this.#site, { id, user, name, idempotency, spec, inputBytes, ...homePaths })
      // The jobs that it comes after must be read as they are when the core gets it.
      if (spec.after || reuse) driver.flush()
      for (const awaited of spec.after ?? []) summaryOf(this.#site, awaited.job)
      if (request.secrets) this.#site.secrets.store(id, request.secrets)
      await driver.commit({ type: 'submit', job, earlier: storage.jobs.awaitedBy(spec), reused: reuse?.read() })
      request.remarks.push(...(reuse?.remarks ?? []))
      storage.unpin(UPLOADS, hashes)
      return job
    } finally {
      storage.unpin(inputBytes)
      this.#site.secrets.eraseUnlessNeeded(id)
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

function assertCanNotify({ name, notify }: Pick<SiteConfig, 'name' | 'notify'>, spec: JobSpec): void {
  if (notify || ![spec, ...Object.values(spec.steps ?? {})].some((part) => part.notify)) return
  throw new InputError(
    `spec.notify: ${name} has no notify command: leave it out, or have the site's owner set notify.command in site.yaml`,
  )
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

function hashOf(spec: JobSpec, addresses: AddressRequest[], reuse = ''): string {
  return sha256Of([spec, ...addresses].map((part) => JSON.stringify(part)).join('') + reuse)
}

/** No real job's id has a vowel. */
const NO_JOB = JobId.parse('plannedonly')

/** The core asks for offers as it would for a real job, but stores nothing. */
export async function plan(site: SubmitComponents, written: JobSpec, call: Call): Promise<Result<'job.plan'>> {
  const { user } = call.caller
  const { spec } = withDefaults(written, site.config.defaults)
  assertPlaceable(site, spec)
  await site.refreshLoads()
  const sizes = allInputs(spec).map(({ sha256 }) => [sha256, site.storage.sizeFor(user, sha256) ?? 0])
  const homePaths = await homePathsOf(site, user, written, spec)
  const job = { id: NO_JOB, user, name: spec.name ?? 'plan', spec, inputBytes: Object.fromEntries(sizes), ...homePaths }
  return site.quotes.ask(newJobRecord(site, job), call.signal)
}

function newJobRecord(
  { overlay, clock }: SubmitComponents,
  job: Omit<JobRecord, 'aliases' | 'submittedMs' | 'deadlineMs'>,
): JobRecord {
  const { project, deadline } = job.spec
  const submittedMs = clock.nowMs()
  const deadlineMs = deadline === undefined ? undefined : deadlineMsOf(deadline, submittedMs, 'spec.deadline')
  return { ...job, aliases: aliasesOf(overlay.membership.key, job.user, project), submittedMs, deadlineMs }
}
