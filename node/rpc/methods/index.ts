/** Every JSON-RPC method, bound to one site. */
import type { Site } from '../../site/site.ts'
import type { Handlers } from '../handlers.ts'
import { cloudStatus, resumeCloud, stopCloud } from './cloud.ts'
import { cancel, remove, retry } from './job-changes.ts'
import { explain, list, statusOf, wait } from './job-status.ts'
import { update } from './job-update.ts'
import { memberHandlers } from './members.ts'
import { Plans } from './plan.ts'
import { missingBlobs, status } from './site.ts'
import { Submissions } from './submit.ts'
import { readLog } from './task-logs.ts'
import { outputs, tasks } from './tasks.ts'

export function handlersFor(site: Site): Handlers {
  const submissions = new Submissions(site)
  const plans = new Plans(site)
  return {
    'job.submit': (params, { caller }) => submissions.submit(params, caller.user),
    'job.get': ({ jobId }) => statusOf(site, jobId),
    'job.wait': (params, { signal }) => wait(site, params, signal),
    'job.list': (params) => list(site, params),
    'job.tasks': (params) => tasks(site, params),
    'job.outputs': (params) => outputs(site, params),
    'job.cancel': ({ jobId }, { signal }) => cancel(site, jobId, signal),
    'job.retry': (params) => retry(site, params),
    'job.update': (params) => update(site, params),
    'job.plan': (params, call) => plans.plan(params, call),
    'job.delete': ({ jobId }) => remove(site, jobId),
    'job.explain': ({ jobId }) => explain(site, jobId),
    'task.logs': (params, { signal }) => readLog(site, params, signal),
    'blob.missing': ({ sha256s }) => missingBlobs(site, sha256s),
    ...memberHandlers(site.overlay),
    'site.status': () => status(site),
    'cloud.status': () => cloudStatus(site),
    'cloud.stop': () => stopCloud(site),
    'cloud.resume': () => resumeCloud(site),
    'worker.token': () => site.workers.issueToken(),
  }
}
