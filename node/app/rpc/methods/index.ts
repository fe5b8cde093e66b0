/** Every JSON-RPC method. Those on jobs are the job service's, and the others administer or describe the site. */

import type { Methods } from '../../../../protocols/rpc/method.ts'
import { METHODS, type Method } from '../../../../protocols/rpc.ts'
import { OWNER } from '../../../../protocols/users.ts'
import type { Overlay } from '../../../net/overlay/overlay.ts'
import { assertMayChange, type Operation, onCurrentRecords } from '../../service/access.ts'
import type { Audited } from '../../service/audit.ts'
import { ForbiddenError } from '../../service/errors.ts'
import type { JobService } from '../../service/job-service.ts'
import type { Handlers } from '../json-rpc.ts'
import { type CloudComponents, cloudHandlers } from './cloud.ts'
import { type GuestComponents, guestHandlers } from './guests.ts'
import { memberHandlers } from './members.ts'
import { type SiteComponents, siteHandlers } from './site.ts'
import { type TransferComponents, transferHandlers } from './transfers.ts'
import { type UserComponents, userHandlers } from './users.ts'

type Components = CloudComponents &
  GuestComponents &
  SiteComponents &
  TransferComponents &
  UserComponents & { overlay: Overlay }

/** The site's methods that a read-only token may call. A new one is closed to it until it is named here. */
const READS = new Set<Method>([
  'site.status',
  'site.usage',
  'cloud.status',
  'peer.list',
  'member.list',
  'transfer.list',
])

export function handlersFor(site: Components, jobs: JobService, audited: Audited): Handlers {
  const ofSite = {
    ...siteHandlers(site),
    ...memberHandlers(site.overlay),
    ...transferHandlers(site),
    ...userHandlers(site),
    ...guestHandlers(site),
    ...cloudHandlers(site),
  }
  return {
    'blob.missing': jobs.missingInputs,
    'blob.fetch': jobs.fetchInput,
    'job.submit': jobs.submit,
    'job.plan': jobs.plan,
    'job.cancel': jobs.cancel,
    'job.retry': jobs.retry,
    'job.update': jobs.update,
    'job.delete': jobs.delete,
    'job.list': jobs.list,
    'job.get': jobs.status,
    'job.wait': jobs.wait,
    'job.explain': jobs.explain,
    'job.steps': jobs.steps,
    'job.usage': jobs.usage,
    'job.checkpoints': jobs.checkpoints,
    'job.timeline': jobs.timeline,
    'job.tasks': jobs.tasks,
    'job.outputs': jobs.outputs,
    'job.markFetched': jobs.markFetched,
    'job.submitted': jobs.submitted,
    'job.files': jobs.files,
    'blob.preview': jobs.preview,
    'form.submit': jobs.submitForm,
    'form.fill': jobs.fillForm,
    'form.read': jobs.readIntoForm,
    'task.explain': jobs.explainTask,
    'task.logs': jobs.readLog,
    ...guarded(ofSite, site, audited),
  }
}

/** Restricts and audits each method as its declaration says, so that a new one is guarded without knowing it. */
function guarded<Some extends Partial<Handlers>>(
  handlers: Some,
  { config, driver }: Components,
  audited: Audited,
): Some {
  const entries = (Object.entries(handlers) as [Method, Operation<object, unknown>][]).map(([method, handler]) => {
    const { access, audited: isAudited = access === 'owner' }: Methods[string] = METHODS[method]
    const checked: typeof handler = (params, call) => {
      if (access === 'owner' && call.caller.user !== OWNER) {
        throw new ForbiddenError(`only the owner of ${config.name} may call ${method}: ask them`)
      }
      if (!READS.has(method)) assertMayChange(call.caller)
      return onCurrentRecords(driver, handler)(params, call)
    }
    return [method, isAudited ? audited(method, checked) : checked]
  })
  return Object.fromEntries(entries)
}
