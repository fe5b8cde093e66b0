/**
 * A task that cannot start at a site, as when its program is missing there, has done nothing wrong and has not run.
 * It goes to another site at no cost, and fails once none is left that might start it.
 */
import type { Outcome } from '../../../protocols/outcome.ts'
import { PLACEHOLDER } from '../../../protocols/placeholders.ts'
import { RENTED, type StartFailure, type TaskRecord } from '../../model/records/home.ts'
import type { Home } from '../state/home.ts'
import type { LiveAttempt } from '../state/host-link.ts'
import type { Job } from '../state/job.ts'
import { conclude, refresh } from '../state/task-states.ts'
import { recall } from './failing-hosts.ts'

const NOT_FOUND = 127
/** A job may have a million tasks, and a turn must stay short. */
const FAILED_PER_TURN = 1_000
const SITES_NAMED = 8

/** Hosts of every release say it with these words. */
export function couldNotStart({ result, reason }: Outcome): boolean {
  return result === 'failed' && reason?.startsWith('cannot start') === true
}

/** For a current attempt, once it is closed. */
export function startElsewhere(home: Home, live: LiveAttempt, { reason = '', exitCode }: Outcome): void {
  const { job, attempt } = live
  const share = job.share(attempt.host, home.context.nowMs)
  const site = placeOf(live)
  const known = job.progress.cannotStart ?? []
  // The home's instances are all alike, but a site's machines may differ, and one that has run some tasks stays in use.
  const concernsAll = needsTheSame(job, exitCode) && (attempt.isRented || share.tally.succeeded === 0)
  if (!concernsAll) return passOver(home, live, reason, exitCode)
  if (!known.some((failure) => failure.site === site)) {
    job.progress.cannotStart = [...known, { site, reason, exitCode }]
    home.note(job, { type: 'cannot-start', site, reason })
    recall(home, job, share)
  }
  searchAgain(home, live, reason)
}

/** This one task does not go to the attempt's site again. It fails once no other site is left for it. */
export function passOver(home: Home, live: LiveAttempt, reason: string, exitCode?: number): void {
  const { job, task, attempt } = live
  task.cannotStart = [...(task.cannotStart ?? []), { site: attempt.host.name, reason, exitCode }]
  home.note(job, { type: 'cannot-start', site: placeOf(live), index: job.list.indexOf(task.task), reason })
  searchAgain(home, live, reason)
}

function searchAgain(home: Home, live: LiveAttempt, reason: string): void {
  const { job, task } = live
  task.reason = `at ${placeOf(live)}: ${reason}`
  task.avoid = undefined
  refresh(home, job, task)
  home.wake(job)
}

/** A success shows that the site can start the job's tasks after all. */
export function noteAble(live: LiveAttempt): void {
  const { progress } = live.job
  progress.cannotStart &&= progress.cannotStart.filter(({ site }) => site !== placeOf(live))
}

/** Fails the tasks that none of the `hopeful` sites is left for. Returns whether there were any. */
export function failUnstartable(home: Home, job: Job, hopeful: string[]): boolean {
  const ofJob = job.progress.cannotStart ?? []
  // An attempt that is still out may yet succeed.
  const areAllLost = ofJob.length > 0 && hopeful.length === 0 && job.inFlight === 0
  const lost = areAllLost ? job.waiting.pick(FAILED_PER_TURN) : job.waiting.unstartableAtAll(hopeful)
  while (areAllLost && job.untouched > 0 && lost.length < FAILED_PER_TURN) lost.push(job.touchNext())
  for (const task of lost) fail(home, job, task, [...(task.cannotStart ?? []), ...ofJob])
  return lost.length > 0
}

function fail(home: Home, job: Job, task: TaskRecord, failures: StartFailure[]): void {
  const { site, reason, exitCode } = failures[0] as StartFailure
  const sites = [...new Set(failures.map((failure) => failure.site))]
  if (sites.length > SITES_NAMED) sites.splice(SITES_NAMED, Infinity, 'and more')
  const first = task.firstCause ? `; first: ${task.firstCause}` : ''
  task.reason = `${reason} (tried at ${sites.join(', ')}, and no other site that it may use can run it${first})`
  task.exitCode = exitCode
  conclude(home, job, task, 'failed', site.replace(RENTED, ''))
}

function placeOf({ attempt }: LiveAttempt): string {
  return attempt.isRented ? `${attempt.host.name}${RENTED}` : attempt.host.name
}

/** Whether what was missing for one of the job's tasks is missing for all. */
function needsTheSame(job: Job, exitCode: number | undefined): boolean {
  const { list, record, inputs } = job
  if (list.count === 1) return true
  const { command: [program = ''] = [], env } = record.spec
  const isInput = program.includes('/') && !program.startsWith('/')
  if (exitCode !== NOT_FOUND || (isInput && (inputs.differByTask || (job.kind === 'stage' && job.taskNeeds))))
    return false
  return `${program} ${env.PATH ?? ''}`.search(PLACEHOLDER) < 0
}
