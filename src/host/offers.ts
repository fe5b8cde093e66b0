/** CASA's accept heuristics: a host's answers to requests and informs. An offer shows when tasks would start, never why. */
import type { Member } from '../../protocols/ids.ts'
import { LIMITS } from '../../protocols/limits.ts'
import type { Inform, Offer, Refusal, Request, Wave } from '../../protocols/peer.ts'
import { taskCount } from '../casa/assign.ts'
import { isWorthMoving } from '../casa/reschedule.ts'
import { RULES } from '../settings.ts'
import { demandOf, refusalOf, slotsFor } from './admission.ts'
import { forecastOf } from './outlook.ts'
import { highestSeen } from './seen.ts'
import type { Guest, Host } from './state.ts'

export function onRequest(host: Host, from: Member, request: Request): void {
  const guest = host.guest(from)
  const refusal = refusalOf(host, from.name, request.shape) ?? crowding(host, guest)
  if (refusal) host.context.effects.send(from.id, { type: 'decline', round: request.round, ...refusal })
  else accept(host, guest, from.name, request, () => true)
}

export function onInform(host: Host, from: Member, inform: Inform): void {
  if (refusalOf(host, inform.home, inform.shape)) return
  accept(host, host.guest(from), inform.home, inform, (startMs) => isWorthMoving(inform.shape, inform.waitMs, startMs))
}

export function crowding(host: Host, guest: Guest): Refusal | undefined {
  if (host.isOwn(guest) || guest.queued < RULES.queuedPerGuest) return undefined
  return { reason: 'too-busy', detail: `already holds ${guest.queued} waiting tasks of ${guest.record.home.name}` }
}

function accept(
  host: Host,
  asker: Guest,
  homeName: string,
  question: Request | Inform,
  isWanted: (startMs: number) => boolean,
): void {
  const { nowMs, effects } = host.context
  const { round } = question
  const askerId = asker.record.home.id
  const demand = demandOf(host, homeName, question.shape)
  host.shadow.prune(nowMs, askerId, question.oldestRound)
  const forecast = forecastOf(host).copy()
  for (const promised of host.shadow.likelyTasks()) forecast.book(promised, nowMs)

  const offer: Offer = { waves: [], slots: slotsFor(host, demand), slack: 0 }
  const most = Math.min(question.count, RULES.tasksPerSlot * offer.slots, LIMITS.attemptsPerMessage)
  for (let booked = 0; booked < most; booked++) {
    const { startMs, spareCpus } = forecast.book(demand, nowMs)
    if (!isWanted(startMs - nowMs)) break
    if (booked === 0) offer.slack = Math.ceil(Math.log2(1 + spareCpus))
    extend(offer.waves, startMs - nowMs)
  }
  if (offer.waves.length === 0) return

  const weight = Math.min(taskCount(offer.waves), question.count / question.asked)
  host.shadow.add({ asker: askerId, round, demand, weight, expiresMs: nowMs + 2 * RULES.roundMs })
  effects.send(askerId, { type: 'accept', round, offer, seen: highestSeen(asker.record) })
}

function extend(waves: Wave[], startMs: number): void {
  const last = waves.at(-1)
  if (last?.startMs === startMs) last.count++
  else waves.push({ count: 1, startMs })
}
