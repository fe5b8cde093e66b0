/** Takes up an assignment, or as much of it as can still start in the promised time, and fetches its inputs. */

import type { AttemptId, Member } from '../../../protocols/ids.ts'
import type { Assign, AssignedTask, Refusal } from '../../../protocols/peer.ts'
import { PEER_LIMITS } from '../../../protocols/peer-limits.ts'
import { treesOf } from '../../../protocols/software-rules.ts'
import { isFile } from '../../../protocols/tree.ts'
import type { AttemptRecord, PlacementRecord } from '../../model/records/host.ts'
import type { Demand } from '../../policy/estimates/backfill.ts'
import { end, holdAttempt, holdPlacement } from '../attempts/attempt-states.ts'
import { hasSeen, markSeen, markSeenBelow } from '../attempts/placement-numbers.ts'
import { remindLater, reportOn } from '../attempts/reconcile.ts'
import { report, sendReport } from '../attempts/reports.ts'
import { isRoomHeldFor } from '../queue/held-room.ts'
import { limitWait } from '../queue/lending.ts'
import { estimateWaits } from '../queue/wait-estimates.ts'
import { type Guest, lodgingOf, type Placement } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import { demandOf, refusalOf } from './admission.ts'
import { barOnAssignment } from './barred-guests.ts'
import { countHeld, measureFilled, sizeRefusal } from './guest-limits.ts'
import { queueRefusal } from './offers.ts'

const OVERTAKEN: Refusal = { reason: 'too-busy', detail: 'can no longer start it when it offered to' }
const BUSY: Refusal = { reason: 'too-busy', detail: 'cannot start it at once' }
const NOT_IN_PLACE: Refusal = { reason: 'not-lending', detail: "does not run a guest's task in place" }
const TOO_LONG = 'cannot start: its command and variables are too long once its parameters are filled in'

export function onAssign(host: Host, from: Member, assign: Assign): void {
  const guest = host.guestOf(from)
  const { job, placement } = assign
  markSeenBelow(host, guest, assign.floor)
  if (hasSeen(guest.record, placement)) {
    for (const { task } of assign.tasks) reportOn(host, guest, { job, placement, task })
    return
  }
  markSeen(host, guest, placement)
  if (assign.offer) host.shadow.redeem(assign.offer.asker, assign.offer.round)

  const demand = demandOf(host, from.name, assign.shape)
  const refusal =
    refusalOf(host, demand) ??
    barOnAssignment(host, demand, assign) ??
    queueRefusal(host, guest) ??
    sizeRefusal(host, guest) ??
    (assign.template.workdir !== undefined && !host.isOwn(guest) ? NOT_IN_PLACE : undefined)
  const taken = refusal ? 0 : startingInTime(host, demand, assign)
  if (taken > 0) take(host, guest, assign, assign.tasks.slice(0, taken))
  for (const { task } of assign.tasks.slice(taken)) {
    sendReport(host, guest, {
      job,
      placement,
      task,
      phase: 'gone',
      refusal: refusal ?? (assign.offer ? OVERTAKEN : BUSY),
    })
  }
}

function startingInTime(host: Host, demand: Demand, { tasks, startWithinMs }: Assign): number {
  if (startWithinMs === undefined) return tasks.length
  if (tasks.length === 1 && isRoomHeldFor(host, demand, tasks[0]?.waitedMs)) return 1
  const estimate = estimateWaits(host, demand)
  const late = tasks.findIndex(() => estimate.suppose(demand).waitMs > startWithinMs)
  return late < 0 ? tasks.length : late
}

function take(host: Host, guest: Guest, assign: Assign, tasks: AssignedTask[]): void {
  const { effects, nowMs } = host.context
  const { home } = guest.record
  const { placement: number, job, user, template, sites } = assign
  const { shape } = demandOf(host, home.name, assign.shape)
  const record: PlacementRecord = { home: home.id, number, job, user, shape, template, sites, acceptedMs: nowMs }
  const placement = holdPlacement(host, guest, record)
  effects.write({ kind: 'placement', record })

  const filledLength = measureFilled(template)
  for (const task of tasks) {
    if (placement.attempts.has(task.task)) continue
    const id = host.context.newId() as AttemptId
    const queued: AttemptRecord = { id, home: home.id, placement: number, task, state: { phase: 'queued' } }
    effects.write({ kind: 'attempt', record: queued })
    const attempt = holdAttempt(host, placement, queued)
    if (filledLength(task) <= PEER_LIMITS.filledLength) report(host, attempt)
    else end(host, attempt, { result: 'failed', reason: TOO_LONG })
  }
  countHeld(placement)
  stage(host, placement)
  limitWait(host, placement)
  remindLater(host, guest)
}

/** Attempts take no slot until their inputs are here. */
export function stage(host: Host, placement: Placement): void {
  const { home, job, template } = placement.record
  const waiting = [...placement.attempts.values()].filter((attempt) => host.queue.has(attempt) && !lodgingOf(attempt))
  const files = [...template.inputs, ...waiting.flatMap(({ record }) => record.task.inputs ?? [])]
  const blobs = files.filter(isFile)
  const trees = treesOf(template)
  if (host.isOwn(placement.guest) || waiting.length === 0 || (blobs.length + trees.length === 0 && !template.secrets))
    return
  host.software.add(placement.home, trees)

  const fail = (message: string, noRoom?: true): void => {
    host.transfers.cancel(placement.staging)
    placement.staging = undefined
    for (const attempt of waiting) {
      if (host.queue.has(attempt))
        end(host, attempt, { result: 'fault', reason: `could not get the inputs: ${message}`, noRoom })
    }
  }
  const onArrived = (): void => {
    placement.staging = undefined
    host.mayStart = true
  }
  placement.staging = host.transfers.start({
    from: home,
    job,
    blobs,
    trees: trees.length > 0 ? trees : undefined,
    areInputs: true,
    secretsOf: template.secrets && placement.record.number,
    onArrived,
    onUnavailable: fail,
    onNoSpace: (message) => fail(message, true),
  })
}
