/** What a user may do with jobs. Another user's job or file gets the same answer as one that does not exist. */
import type { JobId } from '../../../protocols/ids.ts'
import { allInputs } from '../../../protocols/job-parts.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import type { SiteConfig } from '../../../protocols/site-config.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { OWNER } from '../../../protocols/users.ts'
import { taskNumberOf } from '../../../src/model/jobs/batch-script.ts'
import { TaskList } from '../../../src/model/jobs/parameters.ts'
import { InputError } from '../../base/errors.ts'
import { deliveryRightsOf } from '../../site/deliveries.ts'
import type { Driver } from '../../site/driver.ts'
import type { Storage } from '../../site/storage.ts'
import type { TesSummary } from '../../store/tes-tasks.ts'
import { ForbiddenError, NotFoundError } from './errors.ts'
import { noSuchJob } from './lookup.ts'

/** Whom a token belongs to. */
export interface Caller {
  user: string
  readOnly?: boolean
}

export interface Call {
  caller: Caller
  /** Aborts when the client goes away or the server closes. */
  signal: AbortSignal
}

/** It refuses by throwing InputError, ActionError, NotFoundError, ForbiddenError or StorageFullError. */
export type Operation<Request, Answer> = (request: Request, call: Call) => Answer | Promise<Answer>

/**
 * Commits the events so far before each request, so that the operation may decide from stored records: until it first
 * awaits, the database and the core agree.
 */
export function onCurrentRecords<Request, Answer>(
  driver: Pick<Driver, 'flush'>,
  operation: Operation<Request, Answer>,
): Operation<Request, Answer> {
  return (request, call) => {
    driver.flush()
    return operation(request, call)
  }
}

export interface AccessComponents {
  config: Pick<SiteConfig, 'name' | 'isolation'>
  storage: Pick<Storage, 'jobs' | 'jobNumbers' | 'users' | 'userFiles' | 'tes'>
}

export function assertMayChange({ user, readOnly }: Caller): void {
  if (!readOnly) return
  const fix = `ask the site's owner to run \`peerbatch user update ${user} --no-read-only\``
  throw new ForbiddenError(`this token only reads: ${fix}`)
}

export function assertOwns(site: AccessComponents, user: string, job: JobId): void {
  assertIsNoTask(site, user, job)
  const task = joblessTesTask(site, user, job)
  if (task) {
    const stage = task.state === 'INITIALIZING' ? 'is not a job yet' : 'never became a job'
    throw new NotFoundError(
      `the TES task ${job} is ${task.state}, and ${stage}: ask TES for /v1/tasks/${job}?view=FULL`,
    )
  }
  if (user !== OWNER && site.storage.jobs.userOf(job) !== user) noSuchJob(site, job)
}

/** Undefined unless the user may see it. */
export function joblessTesTask({ storage }: AccessComponents, user: string, id: JobId): TesSummary | undefined {
  const task = storage.jobs.userOf(id) === undefined ? storage.tes.summary(id) : undefined
  return user === OWNER || user === task?.user ? task : undefined
}

/** Each task of a Slurm array has a number, by which its user may look for the job. */
function assertIsNoTask({ storage: { jobs, jobNumbers } }: AccessComponents, user: string, id: JobId): void {
  const number = taskNumberOf(id, 0)
  if (number === undefined || jobs.userOf(id) !== undefined) return
  const job = jobNumbers.jobBelow(number)
  const spec = job && (user === OWNER || jobs.userOf(job) === user) && jobs.recentSpec(job)
  const list = spec && new TaskList(spec)
  const position = number - Number(job)
  if (!list || position >= list.count) return
  throw new NotFoundError(`${id} is task ${list.indexOf(position)} of job ${job}: give the id of that job`)
}

export function assertMayRun(site: AccessComponents, user: string, spec: JobSpec): void {
  for (const { job } of spec.after ?? []) assertOwns(site, user, job)
  if (user === OWNER) return
  assertHasAccount(site, user, spec)
  assertMayDeliver(site, user, spec)
  assertWithinCap(site, user, spec)
  assertHasProject(site, user, spec)
}

/** A project's pilots run on its allocation, so only those who were granted the project may name it. */
export function assertHasProject({ config, storage }: AccessComponents, user: string, { project }: JobSpec): void {
  const { projects = [] } = storage.users.named(user) ?? {}
  if (user === OWNER || project === undefined || projects.includes(project)) return
  const flags = [...projects, project].map((name) => `--project ${name}`).join(' ')
  throw new ForbiddenError(
    `spec.project: you have not been granted ${project} at ${config.name}: leave it out, ` +
      `or ask the owner to run \`peerbatch user update ${user} ${flags}\``,
  )
}

/** A task that needs more CPUs than its user's cap would wait for ever. */
function assertWithinCap({ config, storage }: AccessComponents, user: string, spec: JobSpec): void {
  const { maxCpus = Infinity } = storage.users.named(user) ?? {}
  for (const step of spec.steps ? Object.values(spec.steps) : [spec]) {
    const { cpus = 1, nodes = 1 } = { ...spec.resources, ...step.resources }
    if (cpus * nodes <= maxCpus) continue
    throw new ForbiddenError(
      `spec.resources: one task needs ${cpus * nodes} CPUs, and your cap at ${config.name} is ${maxCpus}: ` +
        `ask for fewer, or ask the owner to run \`peerbatch user update ${user} --max-cpus N\``,
    )
  }
}

/** A job's files become its user's, so not even an empty folder may name another's. */
export function assertHasInputs({ storage }: AccessComponents, user: string, spec: JobSpec): void {
  if (user === OWNER) return
  const input = allInputs(spec).find(({ sha256 }) => sha256 !== EMPTY_SHA256 && !storage.userFiles.has(user, sha256))
  if (input) throw new InputError(`spec: ${input.path} has not been uploaded: PUT it to /blobs/${input.sha256} first`)
}

/** `workdir` and `batch` reach outside the task's folder, with the rights of whichever account runs it. */
export function mayReachOutside({ config, storage }: AccessComponents, user: string): boolean {
  return user === OWNER || config.isolation.kind === 'none' || Boolean(storage.users.accountOf(user))
}

function assertHasAccount(site: AccessComponents, user: string, spec: JobSpec): void {
  const parts = [spec, ...Object.values(spec.steps ?? {})]
  const field = (['workdir', 'batch'] as const).find((name) => parts.some((part) => part[name] !== undefined))
  if (!field || mayReachOutside(site, user)) return
  throw new ForbiddenError(
    `spec.${field} needs a Unix account of your own at ${site.config.name}: leave it out and send files as inputs, ` +
      `or ask the owner to run \`peerbatch user update ${user} --account ACCOUNT\``,
  )
}

function assertMayDeliver(site: AccessComponents, user: string, spec: JobSpec): void {
  const delivers = [spec, ...Object.values(spec.steps ?? {})].some(({ deliver }) => deliver?.length)
  const refusal = delivers && deliveryRightsOf(site, user).refusal
  if (refusal) throw new ForbiddenError(`spec.deliver: ${refusal}: leave it out, and fetch the outputs`)
}
