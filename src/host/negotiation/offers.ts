/** CASA's accept heuristics: a host's answers to requests and informs. An offer shows when tasks would start, never why. */
import type { Member } from '../../../protocols/ids.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { Inform, Offer, Refusal, Request, Wave } from '../../../protocols/peer.ts'
import { formatDuration } from '../../../protocols/units.ts'
import { RULES } from '../../model/rules.ts'
import { taskCount } from '../../policy/casa/assign.ts'
import { assumedStagingMs } from '../../policy/casa/default-policy.ts'
import { type Demand, slackOf } from '../../policy/estimates/backfill.ts'
import { highestSeen } from '../attempts/placement-numbers.ts'
import { isRoomHeldFor } from '../queue/held-room.ts'
import { rememberWaiter } from '../queue/vacancies.ts'
import { estimateWaits } from '../queue/wait-estimates.ts'
import type { Guest } from '../state/attempt.ts'
import type { Host } from '../state/host.ts'
import { demandOf, refusalOf, slotsFor } from './admission.ts'

export function onRequest(host: Host, from: Member, request: Request): void {
  const guest = host.guestOf(from)
  const demand = demandOf(host, from.name, request.shape)
  const refusal = refusalOf(host, demand) ?? queueRefusal(host, guest)
  const isWanted = (startMs: number): boolean => (request.onlyNow ? startMs === 0 : Number.isFinite(startMs))
  if (refusal) host.context.effects.send(from.id, { type: 'decline', round: request.round, ...refusal })
  else if (accept(host, guest, demand, request, isWanted).length === 0) {
    host.context.effects.send(from.id, { type: 'decline', round: request.round, ...lateRefusal(host, demand) })
  }
}

export function onInform(host: Host, from: Member, inform: Inform): void {
  const { home, shape, waitMs, count, topic } = inform
  const demand = demandOf(host, home, shape)
  if (refusalOf(host, demand)) return
  const { casa } = host.context.settings
  const stagingMs = fetchMs(host, demand, shape.inputBytes ?? 0)
  const isWanted = (startMs: number): boolean => casa.isWorthMoving(waitMs, startMs, stagingMs)
  const softwareMs = fetchMs(host, demand, host.software.lackingBytes(demand))
  const asker = host.guestOf(from)
  const [first] =
    isRoomHeldFor(host, demand, inform.waitedMs) && softwareMs === 0 && isWanted(0)
      ? offerHeldRoom(host, asker, demand, inform, stagingMs)
      : accept(host, asker, demand, inform, isWanted, stagingMs)
  const startsAllNow = first?.startMs === 0 && first.count >= count
  // Where not even a free slot repays moving the files, each call would only bring the same inform again.
  // A site of an earlier release judges that by the assumed speed, whatever the offer says.
  const couldGain = casa.isWorthMoving(
    Math.max(waitMs, 2 * RULES.leastGainMs),
    softwareMs,
    Math.max(stagingMs, assumedStagingMs(shape)),
  )
  if (topic !== undefined && !startsAllNow && couldGain) rememberWaiter(host, from.id, topic, demand, inform.waitedMs)
}

export function queueRefusal(host: Host, guest: Guest): Refusal | undefined {
  if (host.isOwn(guest) || guest.queued < RULES.queuedPerGuest) return undefined
  return { reason: 'too-busy', detail: `already holds ${guest.queued} waiting tasks of ${guest.record.home.name}` }
}

function longestWaitMs(host: Host, { isGuest }: Demand): number {
  return (isGuest ? host.context.settings.lending.maxWaitMs : undefined) ?? Infinity
}

function lateRefusal(host: Host, demand: Demand): Refusal {
  const waitMs = longestWaitMs(host, demand)
  const detail =
    waitMs < Infinity
      ? `cannot start it within ${formatDuration(waitMs / 1000)}`
      : 'has no machine that stays long enough for it'
  return { reason: 'too-busy', detail }
}

/** Sends an offer of the starts that are wanted, if there are any, and returns them. */
function accept(
  host: Host,
  asker: Guest,
  demand: Demand,
  question: Request | Inform,
  isWanted: (startMs: number) => boolean,
  stagingMs?: number,
): Wave[] {
  const { nowMs, effects } = host.context
  const { round } = question
  const askerId = asker.record.home.id
  const estimate = estimateWaits(host, demand)
  host.shadow.close(askerId, question.oldestRound)
  for (const promised of host.shadow.likelyTasks(nowMs)) estimate.suppose(promised)

  const offer: Offer = { waves: [], slots: slotsFor(host, demand), slack: 0, stagingMs }
  const most = Math.min(question.count, RULES.tasksPerSlot * offer.slots, LIMITS.attemptsPerMessage)
  const softwareMs = fetchMs(host, demand, host.software.lackingBytes(demand))
  for (let supposed = 0; supposed < most; supposed++) {
    const { waitMs, pool } = estimate.suppose(demand)
    const startMs = Math.max(waitMs, softwareMs)
    if (!isWanted(startMs) || waitMs > longestWaitMs(host, demand)) break
    if (supposed === 0 && pool && question.asked > 1) offer.slack = slackOf(pool, demand, nowMs)
    extend(offer.waves, startMs)
  }
  if (offer.waves.length > 0) {
    // Each site that was asked expects an equal part of the tasks, as in the simulator of CASA's first author.
    const weight = Math.min(taskCount(offer.waves), question.count / question.asked)
    host.shadow.add({
      asker: askerId,
      round,
      demand,
      weight,
      expiresMs: nowMs + 2 * host.context.neighbours.roundMs(askerId),
    })
    effects.send(askerId, { type: 'accept', round, offer, seen: highestSeen(asker.record) })
  }
  return offer.waves
}

function offerHeldRoom(host: Host, asker: Guest, demand: Demand, { round }: Inform, stagingMs: number): Wave[] {
  const offer = { waves: [{ count: 1, startMs: 0 }], slots: slotsFor(host, demand), slack: 0, stagingMs }
  host.context.effects.send(asker.record.home.id, { type: 'accept', round, offer, seen: highestSeen(asker.record) })
  return offer.waves
}

/** How long so many bytes would take to come from the task's home, which need not be the site that asks. */
function fetchMs({ context: { neighbours, settings } }: Host, { home, isGuest }: Demand, bytes: number): number {
  if (!isGuest || bytes === 0) return 0
  const [site] = neighbours.permittedBy({ only: [home] })
  return bytes / (site ? neighbours.bytesPerMsFrom(site.id) : (settings.bytesPerMs ?? RULES.bytesPerMs))
}

function extend(waves: Wave[], startMs: number): void {
  const last = waves.at(-1)
  if (last?.startMs === startMs) last.count++
  else waves.push({ count: 1, startMs })
}
