/**
 * Who may call what. It wraps every handler, so that a new method is guarded without knowing it.
 * Another user's job or file gets the same answer as one that does not exist.
 */
import type { JobId } from '../../../../protocols/ids.ts'
import { allInputs, type JobSpec } from '../../../../protocols/job-spec.ts'
import { METHODS, type Method } from '../../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../../protocols/rpc-errors.ts'
import { EMPTY_SHA256 } from '../../../../protocols/tree.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { InputError } from '../../../base/errors.ts'
import type { Site } from '../../../site/site.ts'
import { type Caller, type Handlers, wrapHandlers } from '../handlers.ts'
import { assertMayChange } from '../tokens.ts'
import { noSuchJob } from './lookup.ts'

/** All that a read-only token may call. A method is closed to it until it is named here. */
const READS = new Set<Method>([
  ...(['job.get', 'job.wait', 'job.list', 'job.steps', 'job.tasks', 'job.outputs', 'job.plan', 'job.explain'] as const),
  ...(['job.timeline', 'task.explain', 'task.logs', 'site.status', 'site.usage', 'cloud.status'] as const),
  ...(['peer.list', 'member.list'] as const),
  // It is the last step of `peerbatch fetch`.
  'job.markFetched',
])

export function guarded(site: Site, handlers: Handlers): Handlers {
  return wrapHandlers(handlers, (method, handler) => (params, call) => {
    if (call.caller.user !== OWNER) assertAllowed(site, call.caller, method, params)
    return handler(params, call)
  })
}

function assertAllowed(site: Site, caller: Caller, method: Method, params: { jobId?: JobId; spec?: JobSpec }): void {
  const { user } = caller
  if (METHODS[method].access === 'owner') {
    throw new RpcError(RPC_ERROR.forbidden, `only the owner of ${site.config.name} may call ${method}: ask them`)
  }
  if (!READS.has(method)) assertMayChange(caller)
  const { jobId, spec } = params
  const jobs = [...(jobId ? [jobId] : []), ...(spec?.after?.map(({ job }) => job) ?? [])]
  for (const job of jobs) if (site.storage.jobs.userOf(job) !== user) noSuchJob(site, job)
  if (spec) assertHasAccount(site, user, spec)
  if (spec) assertWithinCap(site, user, spec)
  const toRun = jobId && method === 'job.retry' ? site.storage.jobs.record(jobId)?.spec : spec
  if (toRun) assertHasProject(site, user, toRun)
  if (spec && method === 'job.submit') assertHasInputs(site, user, spec)
}

/** A project's pilots run on its allocation. */
function assertHasProject({ config, storage }: Site, user: string, { project }: JobSpec): void {
  const { projects = [] } = storage.users.named(user) ?? {}
  if (project === undefined || projects.includes(project)) return
  const flags = [...projects, project].map((name) => `--project ${name}`).join(' ')
  throw new RpcError(
    RPC_ERROR.forbidden,
    `spec.project: you have not been granted ${project} at ${config.name}: leave it out, ` +
      `or ask the owner to run \`peerbatch user update ${user} ${flags}\``,
  )
}

/** Such a task would wait for ever. */
function assertWithinCap({ config, storage }: Site, user: string, spec: JobSpec): void {
  const { maxCpus = Infinity } = storage.users.named(user) ?? {}
  for (const step of spec.steps ? Object.values(spec.steps) : [spec]) {
    const { cpus = 1, nodes = 1 } = { ...spec.resources, ...step.resources }
    if (cpus * nodes <= maxCpus) continue
    throw new RpcError(
      RPC_ERROR.forbidden,
      `spec.resources: one task needs ${cpus * nodes} CPUs, and your cap at ${config.name} is ${maxCpus}: ` +
        `ask for fewer, or ask the owner to run \`peerbatch user update ${user} --max-cpus N\``,
    )
  }
}

/** A job's files become its user's, so not even an empty folder may name another's. */
function assertHasInputs({ storage }: Site, user: string, spec: JobSpec): void {
  const input = allInputs(spec).find(({ sha256 }) => sha256 !== EMPTY_SHA256 && !storage.userFiles.has(user, sha256))
  if (input) throw new InputError(`spec: ${input.path} has not been uploaded: PUT it to /blobs/${input.sha256} first`)
}

/** These reach outside the task's folder, with the rights of whichever account runs it. */
function assertHasAccount({ config, storage }: Site, user: string, spec: JobSpec): void {
  const parts = [spec, ...Object.values(spec.steps ?? {})]
  const field = (['workdir', 'batch'] as const).find((name) => parts.some((part) => part[name] !== undefined))
  if (!field || config.isolation.kind === 'none' || storage.users.accountOf(user)) return
  throw new RpcError(
    RPC_ERROR.forbidden,
    `spec.${field} needs a Unix account of your own at ${config.name}: leave it out and send files as inputs, ` +
      `or ask the owner to run \`peerbatch user update ${user} --account ACCOUNT\``,
  )
}
