/** Gives tasks to a host. Each assignment is a numbered placement, stored before it is sent. */
import type { Member, WorkerId } from '../../../protocols/ids.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Assign, AssignedTask, Shape, Wave } from '../../../protocols/peer.ts'
import { listingBytes, pages } from '../../model/collections/paging.ts'
import { describeBatchScript } from '../../model/jobs/batch-script.ts'
import { textsToFillIn } from '../../model/jobs/parameters.ts'
import type { OpenAttempt, TaskRecord } from '../../model/records/home.ts'
import { RULES } from '../../model/rules.ts'
import type { Home, Link } from '../state/home.ts'
import { heldIn, type Job } from '../state/job.ts'
import { open } from '../state/task-states.ts'
import { headroom } from './objectives.ts'
import { Allotment } from './site-caps.ts'
import { mustYield } from './stage-order.ts'
import { noteSent } from './transfer-times.ts'
import { roomOrWait } from './user-caps.ts'

/** What a parameter weighs beyond its text. It is generous, as a frame is also limited in how many values it holds. */
const FIELD_BYTES = 16

/** The offer that an assignment takes up. A top-up has none. */
export interface Terms {
  offer: NonNullable<Assign['offer']>
  waves: Wave[]
  /** Whether the host should refuse what it cannot start as offered. */
  isBinding: boolean
}

/** How many of the job's tasks may be placed now. */
export function placeable(home: Home, job: Job): number {
  if ((job.predatesBoot && home.bootGrace) || job.placeable === 0 || mustYield(job)) return 0
  return Math.min(job.placeable, leftInChunk(home, job), roomOrWait(home, job))
}

function leftInChunk(home: Home, job: Job): number {
  const { nowMs, settings } = home.context
  const { pacing } = settings.bags
  if (!pacing || !job.paces) return Infinity
  if (nowMs - job.chunk.sinceMs >= pacing.everyMs) job.chunk = { sinceMs: nowMs, placed: 0 }
  return pacing.tasks - job.chunk.placed
}

export function assign(home: Home, job: Job, host: Member, tasks: TaskRecord[], terms?: Terms): void {
  const { effects, settings, nowMs } = home.context
  const link = home.link(host)
  const share = job.share(host, nowMs)
  if (heldIn(share) === 0) share.activeMs = nowMs
  job.progress.obstacle = undefined
  job.chunk.placed += tasks.length

  const startsMs = terms?.waves.flatMap(({ count, startMs }) => Array<number>(count).fill(startMs)) ?? []
  const allotment = Allotment.at(home, job, host)
  const entries = tasks.map((task, at) => ({
    task,
    startMs: startsMs[at],
    sent: describeTask(job, task, { number: task.started + 1, allowedMs: allotment && (allotment.take(task) ?? 1) }),
  }))
  if (job.workflow)
    noteSent(home, job, host, [job.inputs.shared, ...entries.map(({ sent }) => sent.inputs ?? [])].flat())
  for (const page of pages(entries, ({ sent }) => taskBytes(sent))) {
    const placement = ++link.record.issued
    for (const { task, startMs, sent } of page) {
      const expectedStartMs = startMs === undefined ? undefined : nowMs + startMs
      open(home, job, task, {
        host,
        placement,
        number: sent.attempt,
        phase: 'assigned',
        standing: 'current',
        expectedStartMs,
        allowedMs: sent.allowedMs,
      })
    }
    const message = assignment(
      home,
      job,
      link,
      placement,
      page.map(({ sent }) => sent),
    )
    const promisedMs = terms?.isBinding ? page.at(-1)?.startMs : undefined
    message.offer = terms?.offer
    message.startWithinMs = promisedMs === undefined ? undefined : settings.casa.toleratedStartMs(promisedMs)
    effects.write({ kind: 'link', record: link.record })
    effects.send(host.id, message)
  }
}

/** Gives a task to the home's own host, for the one instance that `shape` fits. */
export function assignToInstance(home: Home, job: Job, task: TaskRecord, fedTo: WorkerId, shape: Shape): void {
  const { effects, self, nowMs } = home.context
  const link = home.link(self)
  const placement = ++link.record.issued
  const number = task.started + 1
  job.share(self, nowMs)
  job.progress.obstacle = undefined
  open(home, job, task, {
    host: self,
    placement,
    number,
    phase: 'assigned',
    standing: 'current',
    isRented: true,
    fedTo,
  })
  const sent = { ...describeTask(job, task, { number }), pinned: true }
  effects.write({ kind: 'link', record: link.record })
  effects.send(self.id, { ...assignment(home, job, link, placement, [sent]), shape, sites: { only: [self.name] } })
}

export function assignment(home: Home, job: Job, link: Link, placement: number, tasks: AssignedTask[]): Assign {
  const spec = { ...job.record.spec, ...textsToFillIn(job.record.spec) }
  const { command, script, env, outputs, workdir, batch, whenUnreachable } = spec
  const { only, except = [], needs } = job.sites(home.context.self)
  // The host is spared looking for a sooner start where the home would not agree to one.
  const unwanted = [...job.shares.values()]
    .filter((share) => share.setAside || job.cappedSites.has(share.host.name) || headroom(share) <= 0)
    .map((share) => share.host.name)
  return {
    type: 'assign',
    placement,
    floor: floorOf(link),
    job: job.record.id,
    user: job.record.user,
    shape: job.shape,
    template: {
      command,
      script,
      env,
      outputs,
      workdir,
      batch: home.isOwn(link.record.host) ? batch : undefined,
      batchScript: describeBatchScript(spec, job.record.name, job.list),
      inputs: job.inputs.shared,
      patient: whenUnreachable === 'wait' || undefined,
    },
    tasks,
    sites: { only, except: [...except, ...unwanted].slice(0, LIMITS.sitesNamed), needs },
  }
}

export function describeTask(
  job: Job,
  { task, moves }: TaskRecord,
  { number: attempt, allowedMs }: Pick<OpenAttempt, 'number' | 'allowedMs'>,
): AssignedTask {
  const index = job.list.indexOf(task)
  const parameters = job.parametersOf(task)
  const inputs = job.inputsOf(task)
  const feeds = (job.stage && job.stage.dependents.length + job.stage.followers.length > 0) || undefined
  const pinned = moves >= RULES.movesPerTask || undefined
  return { task, index, attempt, parameters, inputs: inputs.length > 0 ? inputs : undefined, feeds, pinned, allowedMs }
}

/** The lowest placement that is still open at the host. */
export function floorOf({ placements, record }: Link): number {
  const [lowest = record.issued + 1] = placements.keys()
  return lowest
}

function taskBytes({ parameters = {}, inputs }: AssignedTask): number {
  return Object.entries(parameters).reduce(
    (sum, [name, value]) => sum + name.length + value.length + FIELD_BYTES,
    listingBytes(inputs),
  )
}
