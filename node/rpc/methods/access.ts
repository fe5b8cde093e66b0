/**
 * Who may call what. It wraps every handler, so that a new method is guarded without knowing it.
 * Another user's job or file gets the same answer as one that does not exist.
 */
import type { JobId } from '../../../protocols/ids.ts'
import { allInputs, type JobSpec } from '../../../protocols/job-spec.ts'
import { METHODS, type Method } from '../../../protocols/rpc.ts'
import { RPC_ERROR, RpcError } from '../../../protocols/rpc-errors.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { OWNER } from '../../../protocols/users.ts'
import { InputError } from '../../errors.ts'
import type { Site } from '../../site/site.ts'
import { type Handlers, wrapHandlers } from '../handlers.ts'
import { noSuchJob } from './lookup.ts'

export function guarded(site: Site, handlers: Handlers): Handlers {
  return wrapHandlers(handlers, (method, handler) => (params, call) => {
    if (call.caller.user !== OWNER) assertAllowed(site, call.caller.user, method, params)
    return handler(params, call)
  })
}

function assertAllowed(site: Site, user: string, method: Method, params: { jobId?: JobId; spec?: JobSpec }): void {
  if (METHODS[method].access === 'owner') {
    throw new RpcError(RPC_ERROR.forbidden, `only the owner of ${site.config.name} may call ${method}: ask them`)
  }
  const { jobId, spec } = params
  const jobs = [...(jobId ? [jobId] : []), ...(spec?.after?.map(({ job }) => job) ?? [])]
  for (const job of jobs) if (site.storage.jobs.userOf(job) !== user) noSuchJob(site, job)
  if (spec) assertHasAccount(site, user, spec)
  if (spec && method === 'job.submit') assertHasInputs(site, user, spec)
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
