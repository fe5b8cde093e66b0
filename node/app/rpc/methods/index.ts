/** Every JSON-RPC method, bound to one site. */
import type { Site } from '../../../site/site.ts'
import type { Handlers } from '../handlers.ts'
import { listAudit } from './audit.ts'
import { Backlog } from './backlog.ts'
import { cloudStatus, resumeCloud, stopCloud } from './cloud.ts'
import { allowGuest, barGuest, listGuests, stopGuest } from './guests.ts'
import { cancel, remove, retry } from './job-changes.ts'
import { explain, list, statusOf, wait } from './job-status.ts'
import { update } from './job-update.ts'
import { drain, resume } from './lending.ts'
import { memberHandlers } from './members.ts'
import { Plans } from './plan.ts'
import { missingBlobs, status } from './site.ts'
import { steps } from './steps.ts'
import { Submissions } from './submit.ts'
import { explainTask } from './task-explanation.ts'
import { readLog } from './task-logs.ts'
import { markFetched, outputs, tasks } from './tasks.ts'
import { timeline } from './timeline.ts'
import { usage } from './usage.ts'
import { addUser, listUsers, removeUser, replaceToken, updateUser } from './users.ts'

export function handlersFor(site: Site): Handlers {
  const backlog = new Backlog(site)
  const submissions = new Submissions(site, backlog)
  const plans = new Plans(site)
  return {
    'job.submit': (params, { caller }) => submissions.submit(params, caller.user),
    'job.get': ({ jobId }) => statusOf(site, jobId),
    'job.wait': (params, { signal }) => wait(site, params, signal),
    'job.list': (params, { caller }) => list(site, params, caller.user),
    'job.steps': ({ jobId }) => steps(site, jobId),
    'job.tasks': (params) => tasks(site, params),
    'job.outputs': (params) => outputs(site, params),
    'job.markFetched': (params) => markFetched(site, params),
    'job.cancel': ({ jobId }, { signal }) => cancel(site, jobId, signal),
    'job.retry': (params) => retry(site, backlog, params),
    'job.update': (params) => update(site, params),
    'job.plan': (params, call) => plans.plan(params, call),
    'job.delete': ({ jobId }) => remove(site, jobId),
    'job.explain': ({ jobId }) => explain(site, jobId),
    'job.timeline': ({ jobId }) => timeline(site, jobId),
    'task.explain': (params) => explainTask(site, params),
    'task.logs': (params, { signal }) => readLog(site, params, signal),
    'blob.missing': ({ sha256s }, { caller }) => missingBlobs(site, sha256s, caller.user),
    ...memberHandlers(site.overlay),
    'site.status': (_params, { caller }) => ({ ...status(site), user: caller.user }),
    'site.drain': (params) => drain(site, params),
    'site.resume': () => resume(site),
    'user.add': (params) => addUser(site, params),
    'user.list': () => listUsers(site),
    'user.update': (params) => updateUser(site, params),
    'user.token': ({ name }) => replaceToken(site, name),
    'user.remove': ({ name }) => removeUser(site, name),
    'site.usage': (params, { caller }) => usage(site, params, caller.user),
    'guest.list': () => listGuests(site),
    'guest.stop': ({ guestJobId }) => stopGuest(site, guestJobId),
    'guest.bar': (params) => barGuest(site, params),
    'guest.allow': (params) => allowGuest(site, params),
    'audit.list': (params) => listAudit(site, params),
    'cloud.status': (_params, { caller }) => cloudStatus(site, caller.user),
    'cloud.stop': () => stopCloud(site),
    'cloud.resume': ({ spentUsd }) => resumeCloud(site, spentUsd),
    'worker.token': () => site.workers.issueToken(),
  }
}
