/** Amounts of what tasks compete for. */
import type { Shape } from '../../protocols/peer.ts'

export interface Room {
  cpus: number
  memoryMiB: number
  gpus: number
  /** The CPUs that a site lends. A guest's task needs these as well as `cpus`. */
  guestCpus: number
}

export function roomFor({ cpus, memoryMiB, gpus }: Shape, isGuest: boolean): Room {
  return { cpus, memoryMiB, gpus, guestCpus: isGuest ? cpus : 0 }
}

export function fits(need: Room, room: Room): boolean {
  return (
    need.cpus <= room.cpus &&
    (need.memoryMiB === 0 || need.memoryMiB <= room.memoryMiB) &&
    (need.gpus === 0 || need.gpus <= room.gpus) &&
    (need.guestCpus === 0 || need.guestCpus <= room.guestCpus)
  )
}

export function timesFitting(need: Room, room: Room): number {
  const times = (part: keyof Room): number => (need[part] === 0 ? Infinity : Math.floor(room[part] / need[part]))
  return Math.min(times('cpus'), times('memoryMiB'), times('gpus'), times('guestCpus'))
}

export function give(room: Room, amount: Room, times = 1): void {
  room.cpus += amount.cpus * times
  room.memoryMiB += amount.memoryMiB * times
  room.gpus += amount.gpus * times
  room.guestCpus += amount.guestCpus * times
}

export function take(room: Room, amount: Room): void {
  give(room, amount, -1)
}
