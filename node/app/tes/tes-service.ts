/** The operations of TES, over the job service. As there, a user sees only their own tasks, and the site's owner all. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import { LIMITS } from '../../../protocols/limits.ts'
import type { ListQuery, TesTask, TesView } from '../../../protocols/tes.ts'
import type { ShownTask, TaskPage } from '../../../protocols/tes-replies.ts'
import { OWNER } from '../../../protocols/users.ts'
import { shorten } from '../../documents/issues.ts'
import type { TesSummary } from '../../store/tes-tasks.ts'
import { assertMayChange, type Call } from '../service/access.ts'
import type { Audited } from '../service/audit.ts'
import { NotFoundError } from '../service/errors.ts'
import type { JobService } from '../service/job-service.ts'
import { storeContents } from './inline-content.ts'
import { Locations } from './locations.ts'
import { assertReachable, outlineOfJob } from './new-task.ts'
import { withKnownParameters } from './settings.ts'
import type { TaskWork, WorkComponents } from './task-work.ts'
import { type ViewComponents, viewOf } from './views.ts'

/** The specification's. */
const DEFAULT_PAGE_SIZE = 256

export type TesService = ReturnType<typeof createTesService>

export function createTesService(
  site: WorkComponents & ViewComponents,
  jobs: JobService,
  work: TaskWork,
  audited: Audited,
) {
  const { storage, clock } = site

  function find(id: string, { caller }: Call): TesSummary {
    const task = storage.tes.summary(id)
    if (task && (caller.user === OWNER || caller.user === task.user)) return task
    throw new NotFoundError(`${site.config.name} has no task ${shorten(id, LIMITS.nameLength)}`)
  }

  /** For a task that has no job yet, or whose outputs are being written. */
  const cancelAtHome = audited('job.cancel', ({ jobId }: { jobId: TesSummary['id'] }) => {
    const jobEndedMs = storage.jobs.summary(jobId)?.progress.endedMs
    work.end(jobId, { state: 'CANCELED', jobEndedMs, outputs: [], remarks: [] })
  })

  return {
    /** Answers once the task is on disk. Its image and inputs are read afterwards. */
    async create(given: TesTask, call: Call): Promise<{ id: string }> {
      const { user } = call.caller
      assertMayChange(call.caller)
      const { task, remarks } = withKnownParameters(given)
      const outline = outlineOfJob(task)
      await assertReachable(task, new Locations(site, user))
      const id = jobs.reserve(outline, call)
      const record = { ...(await storeContents(site, task, call)), remarks }
      call.signal.throwIfAborted()
      storage.write(() => storage.tes.add(id, user, record, clock.nowMs()))
      work.takeUp(id)
      return { id }
    },

    get: (id: string, view: TesView, call: Call): Promise<ShownTask> => viewOf(site, find(id, call), view),

    /** A page of large tasks ends early. */
    async list(query: ListQuery, call: Call): Promise<TaskPage> {
      const { user } = call.caller
      const pageSize = query.page_size || DEFAULT_PAGE_SIZE
      const filter = {
        user: user === OWNER ? undefined : user,
        namePrefix: query.name_prefix,
        state: query.state,
        tags: query.tag_key.map((key, at): [string, string] => [key, query.tag_value[at] ?? '']),
      }
      const found = storage.tes.before(Number(query.page_token || Number.MAX_SAFE_INTEGER), filter, pageSize + 1)
      const tasks: ShownTask[] = []
      let length = 0
      for (const summary of found) {
        if (tasks.length === pageSize || length > LIMITS.requestBytes) {
          return { tasks, next_page_token: String(summary.position + 1) }
        }
        const task = await viewOf(site, summary, query.view)
        tasks.push(task)
        if (query.view === 'MINIMAL') continue
        length += JSON.stringify(task).length
        await nextTurn(undefined, { signal: call.signal })
      }
      return { tasks }
    },

    /** A task that has ended stays as it is. */
    async cancel(given: string, call: Call): Promise<object> {
      assertMayChange(call.caller)
      const { id: jobId } = find(given, call)
      await work.interrupt(jobId)
      if (storage.tes.due(jobId).length > 0) await cancelAtHome({ jobId }, call)
      else if (!storage.tes.ending(jobId)) await jobs.cancel({ jobId }, call)
      return {}
    },
  }
}
