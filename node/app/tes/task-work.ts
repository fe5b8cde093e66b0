/**
 * The node's own work on TES tasks: to make a job of each, and to end it once that job has ended.
 * The database says which tasks wait for either, and both can be done again from the start, so a restart loses nothing.
 */
import type { Logger } from 'pino'
import type { JobId } from '../../../protocols/ids.ts'
import { plainPath } from '../../../protocols/tes-paths.ts'
import { getOrAdd } from '../../../src/model/collections/multimap.ts'
import type { JobProgress } from '../../../src/model/records/home.ts'
import { ActionError } from '../../base/errors.ts'
import { Semaphore } from '../../base/semaphore.ts'
import type { JobWatch } from '../../site/job-watch.ts'
import type { Storage } from '../../site/storage.ts'
import type { TesEnding, TesRecord, TesSummary } from '../../store/tes-tasks.ts'
import type { Call } from '../service/access.ts'
import type { JobService } from '../service/job-service.ts'
import { isoTime } from '../service/lookup.ts'
import { deliver, type EndingComponents } from './ending.ts'
import { inField, isRefusal } from './failures.ts'
import { type ImageComponents, Images } from './images.ts'
import { Inputs } from './inputs.ts'
import { Locations } from './locations.ts'
import { jobOf, type TaskImage } from './task-job.ts'

/** For each user, and for each of the two kinds of work. */
const TASKS_AT_ONCE = 16

export type WorkComponents = EndingComponents &
  ImageComponents & { storage: Pick<Storage, 'tes' | 'write'>; watch: JobWatch; log: Logger }

interface Work {
  controller: AbortController
  /** Never rejects. */
  done: Promise<void>
}

export class TaskWork {
  readonly #site: WorkComponents
  readonly #jobs: JobService
  readonly #stopping = new AbortController()
  readonly #images: Images
  readonly #inputs: Inputs
  readonly #underway = new Map<JobId, Work>()
  readonly #turns = new Map<string, Semaphore>()

  constructor(site: WorkComponents, jobs: JobService) {
    this.#site = site
    this.#jobs = jobs
    this.#images = new Images(site, this.#stopping.signal)
    this.#inputs = new Inputs(site, jobs)
  }

  start(): void {
    this.#site.watch.onEnded((id) => this.takeUp(id))
    this.takeUp()
  }

  async stop(): Promise<void> {
    this.#stopping.abort()
    await Promise.all([...this.#underway.keys()].map((id) => this.interrupt(id)))
    await this.#images.stopped()
  }

  /** Begins what there is to do for this task, or for all. */
  takeUp(id?: JobId): void {
    if (this.#stopping.signal.aborted) return
    for (const task of this.#site.storage.tes.due(id)) {
      if (this.#underway.has(task.id)) continue
      const controller = new AbortController()
      this.#underway.set(task.id, { controller, done: this.#workOn(task, controller.signal) })
    }
  }

  /** The task stays due. */
  async interrupt(id: JobId): Promise<void> {
    const work = this.#underway.get(id)
    work?.controller.abort()
    await work?.done
  }

  end(id: JobId, ending: Omit<TesEnding, 'atMs'>): void {
    const { storage, clock } = this.#site
    storage.write(() => storage.tes.end(id, { ...ending, atMs: clock.nowMs() }))
  }

  async #workOn({ id, user, state }: TesSummary, signal: AbortSignal): Promise<void> {
    const kind = state === 'INITIALIZING' ? 'submit' : 'finish'
    const turns = getOrAdd(this.#turns, `${kind} ${user}`, () => new Semaphore(TASKS_AT_ONCE))
    try {
      await turns.hold(signal, () => this.#advance(id, { caller: { user }, signal }))
      this.#underway.delete(id)
      // Its job may have ended meanwhile.
      if (!signal.aborted) this.takeUp(id)
    } catch (error) {
      this.#underway.delete(id)
      if (!signal.aborted) this.#site.log.error({ err: error, id }, 'a TES task must wait until the node restarts')
    }
  }

  /** Throws if it is interrupted, or cannot even record a failure. */
  async #advance(id: JobId, call: Call): Promise<void> {
    const { storage, log } = this.#site
    const record = storage.tes.record(id)
    const progress = storage.jobs.summary(id)?.progress
    if (!record || (progress && progress.endedMs === undefined)) return
    try {
      await (progress ? this.#finish(id, record, progress, call) : this.#submit(id, record, call))
    } catch (error) {
      call.signal.throwIfAborted()
      if (!isRefusal(error)) log.error({ err: error, id }, 'a TES task failed unexpectedly')
      const remark = isRefusal(error) ? error.message : "the task failed inside the node: the node's log has the cause"
      this.end(id, { state: 'SYSTEM_ERROR', jobEndedMs: progress?.endedMs, outputs: [], remarks: [remark] })
    }
  }

  async #submit(id: JobId, record: TesRecord, call: Call): Promise<void> {
    const { storage } = this.#site
    const { task } = record
    const { inputs = [], executors } = task
    const locations = new Locations(this.#site, call.caller.user)
    const images = new Map<string, TaskImage>()
    for (const [at, { image: name }] of executors.entries()) {
      if (images.has(name)) continue
      const image = await inField(`executors[${at}].image`, async () =>
        this.#images.obtain(name, await locations.ofImage(name), call),
      )
      images.set(name, image)
      record.remarks = [...new Set([...record.remarks, ...image.remarks])]
    }
    const trees = await this.#inputs.read(record, locations, call)
    for (const [at, input] of inputs.entries()) {
      const isOneFile = trees[at]?.[0]?.path === plainPath(input.path)
      input.type = isOneFile ? 'FILE' : 'DIRECTORY'
    }
    const spec = jobOf(
      task,
      executors.map(({ image }) => images.get(image) as TaskImage),
      trees.flat(),
    )
    call.signal.throwIfAborted()
    if (storage.tes.summary(id)?.user !== call.caller.user) throw new ActionError('its user was removed')
    storage.write(() => storage.tes.update(id, record))
    await this.#jobs.submit({ spec: { spec, addresses: [] }, id }, call)
  }

  async #finish(id: JobId, record: TesRecord, progress: JobProgress, call: Call): Promise<void> {
    const { storage } = this.#site
    const ending = await deliver(this.#site, { id, task: record.task, progress }, call)
    if (ending.outputs.length > 0) storage.write(() => storage.tes.update(id, record))
    // From here on, `storage.retention` applies to the job.
    if (ending.state === 'COMPLETE')
      await this.#jobs.markFetched({ jobId: id, endedAt: isoTime(progress.endedMs ?? 0) }, call)
    this.end(id, { ...ending, jobEndedMs: progress.endedMs })
  }
}
