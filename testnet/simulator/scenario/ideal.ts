/**
 * The yardstick for a bag: the makespan of a scheduler that knows every speed and every outside job in advance,
 * loses no time to messages, and has each input staged ahead. Each task goes where it would end first, which is
 * optimal for equal tasks. Unequal tasks are taken at their mean.
 */
import TinyQueue from 'tinyqueue'
import type { ScenarioSite } from './schema.ts'
import { endOfWork } from './speed.ts'

interface Slot {
  site: ScenarioSite
  /** Outside jobs take it for a while. */
  isShared: boolean
  /** When its next task would end. */
  endSeconds: number
}

export function idealMakespanSeconds(sites: ScenarioSite[], tasks: number, meanWorkSeconds: number): number {
  const nextEnd = ({ site, isShared }: Omit<Slot, 'endSeconds'>, freeSeconds: number): number => {
    const { from = Infinity, until = Infinity } = (isShared && site.outside) || {}
    const startSeconds = freeSeconds >= from && freeSeconds < until ? until : freeSeconds
    return startSeconds === Infinity ? Infinity : endOfWork(site, startSeconds, meanWorkSeconds)
  }
  const slots = new TinyQueue<Slot>([], (a, b) => a.endSeconds - b.endSeconds)
  for (const site of sites) {
    for (let cpu = Math.max(0, site.cpus - tasks); cpu < site.cpus; cpu++) {
      const slot = { site, isShared: cpu < (site.outside?.cpus ?? 0) }
      const endSeconds = nextEnd(slot, site === sites[0] ? 0 : site.staging)
      if (endSeconds < Infinity) slots.push({ ...slot, endSeconds })
    }
  }
  let makespanSeconds = 0
  for (let task = 0; task < tasks; task++) {
    const slot = slots.pop()
    if (!slot) return Infinity
    makespanSeconds = slot.endSeconds
    const endSeconds = nextEnd(slot, slot.endSeconds)
    if (endSeconds < Infinity) slots.push({ ...slot, endSeconds })
  }
  return makespanSeconds
}
