/** Amounts of what tasks compete for. */
import type { Shape } from '../../../protocols/peer.ts'
import type { Amounts } from '../../../protocols/worker.ts'

export interface Room extends Amounts {
  /** Only on a machine that runs at most so many tasks at once, however small they are. */
  tasks?: number
}

/** A shape's sizes are those on each of its machines. */
export function roomFor({ cpus, memoryMiB, gpus, nodes = 1 }: Shape): Room {
  return { cpus: cpus * nodes, memoryMiB: memoryMiB * nodes, gpus: gpus * nodes }
}

/** Not a spread, whose copies get hidden classes of their own. With over four of those, forecasts take twice as long. */
export function copyOf({ cpus, memoryMiB, gpus, tasks }: Room): Room {
  return { cpus, memoryMiB, gpus, tasks }
}

export function fits(need: Room, room: Room): boolean {
  return (
    need.cpus <= room.cpus &&
    (room.tasks ?? 1) > 0 &&
    (need.memoryMiB === 0 || need.memoryMiB <= room.memoryMiB) &&
    (need.gpus === 0 || need.gpus <= room.gpus)
  )
}

export function timesFitting(need: Room, room: Room): number {
  const times = (part: keyof Amounts): number => (need[part] === 0 ? Infinity : Math.floor(room[part] / need[part]))
  return Math.max(0, Math.min(times('cpus'), times('memoryMiB'), times('gpus'), room.tasks ?? Infinity))
}

/** `amount` is what one task needs. */
export function give(room: Room, amount: Room, times = 1): void {
  room.cpus += amount.cpus * times
  room.memoryMiB += amount.memoryMiB * times
  room.gpus += amount.gpus * times
  if (room.tasks !== undefined) room.tasks += times
}

export function take(room: Room, amount: Room): void {
  give(room, amount, -1)
}
