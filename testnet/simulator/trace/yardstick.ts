/**
 * The scenario `central-home`: one all-knowing queue, in order of arrival. It starts a job at its home if the hosts'
 * backfilling rule lets it in there, and otherwise at the site that it fits most tightly.
 */
import TinyQueue from 'tinyqueue'
import type { Machine } from '../../../protocols/worker.ts'
import { firstWhere } from '../../../src/model/collections/sorted.ts'
import { type Demand, dueMsOf, Gate, type Occupant, type PoolView } from '../../../src/policy/estimates/backfill.ts'
import { give, type Room, roomFor, take } from '../../../src/policy/estimates/room.ts'
import type { TraceJob } from '../../traces/swf.ts'

class Site implements PoolView {
  readonly position: number
  readonly machine: Machine
  readonly free: Room
  readonly occupants: Occupant[] = []
  readonly others = []

  constructor(cpus: number, position: number) {
    this.position = position
    this.machine = { cpus, memoryMiB: 0, diskMiB: 0, gpuDevices: [], os: 'linux', arch: 'x64', labels: {} }
    this.free = { cpus, memoryMiB: 0, gpus: 0 }
  }

  takes({ need, only = this }: Demand): boolean {
    return only === this && need.cpus <= this.machine.cpus
  }

  occupy({ shape, need }: Demand, startedMs: number): Occupant {
    const occupant = { shape, need, startedMs, dueMs: dueMsOf(shape, startedMs) }
    const at = firstWhere(this.occupants, ({ dueMs }) => dueMs > occupant.dueMs)
    this.occupants.splice(at, 0, occupant)
    take(this.free, need)
    return occupant
  }

  vacate(occupant: Occupant): void {
    this.occupants.splice(this.occupants.indexOf(occupant), 1)
    give(this.free, occupant.need)
  }
}

interface Waiting {
  position: number
  job: TraceJob
  anywhere: Demand
  atHome: Demand
}

interface Running {
  endMs: number
  site: Site
  occupant: Occupant
}

/** The job and the site are given by their positions. */
type OnStart = (job: number, site: number, startSeconds: number) => void

export function playYardstick(jobs: TraceJob[], sizes: number[], backfills: boolean, onStart: OnStart): void {
  const sites = sizes.map((cpus, position) => new Site(cpus, position))
  const waiting = new Set<Waiting>()
  const running = new TinyQueue<Running>([], (a, b) => a.endMs - b.endMs)

  const startJobs = (nowMs: number): void => {
    if (sites.every(({ free }) => free.cpus === 0)) return
    const gate = new Gate(sites, nowMs, backfills)
    const started = new Map<Waiting, Site>()
    const mostFree = Math.max(...sites.map(({ free }) => free.cpus))
    for (const entry of waiting) {
      if (gate.hasHead && entry.job.cpus > mostFree && backfills) continue
      if (!gate.isOpen) break
      const site = gate.admit(gate.wouldAdmit(entry.atHome) ? entry.atHome : entry.anywhere)
      if (site) started.set(entry, site)
    }
    for (const [entry, site] of started) {
      waiting.delete(entry)
      onStart(entry.position, site.position, nowMs / 1000)
      running.push({ endMs: nowMs + inMs(entry.job.runSeconds), site, occupant: site.occupy(entry.anywhere, nowMs) })
    }
  }
  const runUntil = (untilMs: number): void => {
    for (let next = running.peek(); next && next.endMs <= untilMs; next = running.peek()) {
      running.pop()
      next.site.vacate(next.occupant)
      if (running.peek()?.endMs !== next.endMs) startJobs(next.endMs)
    }
  }

  for (const [position, job] of jobs.entries()) {
    const shape = { cpus: job.cpus, memoryMiB: 0, gpus: 0, limitMs: inMs(job.limitSeconds) }
    const anywhere = { shape, need: roomFor(shape), home: '', isGuest: false }
    runUntil(inMs(job.submitSeconds))
    waiting.add({ position, job, anywhere, atHome: { ...anywhere, only: sites[job.home] } })
    startJobs(inMs(job.submitSeconds))
  }
  runUntil(Infinity)
}

function inMs(seconds: number): number {
  return Math.round(seconds * 1000)
}
