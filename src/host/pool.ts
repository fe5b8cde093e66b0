/** The slots of one worker, and the attempts in them. */
import type { WorkerId } from '../../protocols/ids.ts'
import type { Tenanted } from '../casa/matching.ts'
import { dueMsOf, type Occupant, type PoolView } from '../estimates/backfill.ts'
import { give, type Room, take } from '../estimates/room.ts'
import { firstWhere } from '../sorted.ts'
import type { Attempt } from './state.ts'

interface Seat extends Occupant {
  attempt: Attempt
}

export class Pool implements PoolView {
  readonly worker: WorkerId
  readonly machine: Tenanted
  readonly capacity: Room
  readonly free: Room
  /** In order of `dueMs`. */
  readonly occupants: Seat[] = []
  connected = true
  untilMs: number
  reservedFor: number | undefined

  constructor(worker: WorkerId, machine: Tenanted, lentCpus: number | undefined) {
    const { cpus, memoryMiB, gpuDevices } = machine
    const guestCpus = machine.tenancies ? 0 : Math.min(cpus, lentCpus ?? cpus)
    this.worker = worker
    this.machine = machine
    this.capacity = { cpus, memoryMiB, gpus: gpuDevices.length, guestCpus }
    // The fleet opens a rented pool once it has seen what can be paid for.
    this.untilMs = machine.tenancies ? -Infinity : Infinity
    this.free = { ...this.capacity }
  }

  occupy(attempt: Attempt, startedMs: number): void {
    const { shape, need } = attempt.placement
    const dueMs = dueMsOf(shape, startedMs)
    this.occupants.splice(this.#firstDueFrom(dueMs), 0, { attempt, shape, need, startedMs, dueMs })
    take(this.free, need)
  }

  vacate(attempt: Attempt, startedMs: number): void {
    for (let at = this.#firstDueFrom(dueMsOf(attempt.placement.shape, startedMs)); at < this.occupants.length; at++) {
      if (this.occupants[at]?.attempt !== attempt) continue
      this.occupants.splice(at, 1)
      give(this.free, attempt.placement.need)
      return
    }
  }

  freeGpus(): string[] {
    const busy = this.occupants.flatMap(({ attempt: { record } }) =>
      'gpuDevices' in record.state ? record.state.gpuDevices : [],
    )
    return this.machine.gpuDevices.filter((device) => !busy.includes(device))
  }

  #firstDueFrom(dueMs: number): number {
    return firstWhere(this.occupants, (seat) => seat.dueMs >= dueMs)
  }
}
