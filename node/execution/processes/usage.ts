/** Measures what a task uses, where the kernel does not keep count. A process that ends meanwhile counts for nothing. */
import { readdirSync, readFileSync, type Stats, statfsSync, statSync } from 'node:fs'
import { orElse } from '../../base/errors.ts'
import { walkPinned } from '../../files/pinned-walk.ts'

/** Threads count, as they do for the kernel. */
export function countProcesses(pids: number[]): number {
  return sum(pids, (pid) => field(readProc(pid, 'status'), 'Threads'))
}

/**
 * Whether these processes hold more memory than the kernel could take back from them: files that they map or have read
 * do not count. What lies in their own /dev/shm does, mapped or not.
 */
export function exceedsMemory(pids: number[], limitBytes: number): boolean {
  const sharedBytes = sharedMemoryBytes(pids)
  const exceeds = (usages: { own: number; shared: number }[]): boolean => {
    const mapped = sum(usages, ({ shared }) => shared)
    return 1024 * sum(usages, ({ own }) => own) + Math.max(1024 * mapped, sharedBytes) > limitBytes
  }
  // The cheap figure counts a page once for each process that shares it, as all do after a fork.
  return exceeds(pids.map(residentKiB)) && exceeds(pids.map(proportionalKiB))
}

/** The most that any one of these processes has held. */
export function largestKiB(pids: number[]): number {
  return pids.reduce((most, pid) => Math.max(most, field(readProc(pid, 'status'), 'VmHWM')), 0)
}

/** What they hold together, as the limit counts it, or `leastKiB` if that is more. It takes long for large processes. */
export function heldTogetherKiB(pids: number[], leastKiB: number): number {
  const sharedKiB = sharedMemoryBytes(pids) / 1024
  const total = (usages: { own: number; shared: number }[]): number => {
    const mapped = sum(usages, ({ shared }) => shared)
    return sum(usages, ({ own }) => own) + Math.max(mapped, sharedKiB)
  }
  return total(pids.map(residentKiB)) > leastKiB ? Math.max(leastKiB, total(pids.map(proportionalKiB))) : leastKiB
}

/** With the descendants that their main threads have started, which is far cheaper to find out than all of them. */
export function withChildren(pids: number[]): number[] {
  const found = new Set(pids)
  // A set's iteration takes in what is added on the way.
  for (const pid of found)
    for (const child of readProc(pid, `task/${pid}/children`).match(/\d+/g) ?? []) found.add(Number(child))
  return [...found]
}

/** Of these processes and the children that they have waited for. Linux counts it in hundredths of a second. */
export function cpuSeconds(pids: number[]): number {
  const ticksOf = (stat: string): string[] =>
    stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .slice(11, 15)
  return (
    sum(
      pids.flatMap((pid) => ticksOf(readProc(pid, 'stat'))),
      Number,
    ) / 100
  )
}

/** What lies in the /dev/shm that these processes see, if it is not the machine's. */
function sharedMemoryBytes(pids: number[]): number {
  for (const pid of pids.toReversed()) {
    const folder = `/proc/${pid}/root/dev/shm`
    const bytes = orElse(0, () => {
      const { blocks, bfree, bsize } = statfsSync(folder)
      return statSync(folder).dev === statSync('/dev/shm').dev ? 0 : (blocks - bfree) * bsize
    })
    if (bytes > 0) return bytes
  }
  return 0
}

/** What lies in the folders, and what the processes have deleted from that disk but hold open. */
export async function diskBytes(folders: string[], pids: number[]): Promise<number> {
  const seen = new Set<number>()
  const disks = new Set(folders.map((folder) => orElse(0, () => statSync(folder).dev)))
  const sizeOnce = ({ nlink, ino, size, blocks }: Stats): number => {
    if (seen.has(ino)) return 0
    if (nlink !== 1) seen.add(ino)
    return Math.max(size, blocks * 512)
  }
  const unnamed = pids.flatMap(openFiles).filter(({ nlink, dev }) => nlink === 0 && disks.has(dev))
  let bytes = sum(unnamed, sizeOnce)
  for (const folder of folders) {
    for await (const { stats } of walkPinned(folder, { relocks: true })) bytes += sizeOnce(stats)
  }
  return bytes
}

function residentKiB(pid: number): { own: number; shared: number } {
  const status = readProc(pid, 'status')
  return { own: field(status, 'RssAnon') + field(status, 'VmSwap'), shared: field(status, 'RssShmem') }
}

function proportionalKiB(pid: number): { own: number; shared: number } {
  const maps = readProc(pid, 'smaps_rollup')
  if (!maps.includes('Pss_Anon')) return residentKiB(pid)
  return { own: field(maps, 'Pss_Anon') + field(maps, 'SwapPss'), shared: field(maps, 'Pss_Shmem') }
}

function openFiles(pid: number): Stats[] {
  const fds = orElse([], () => readdirSync(`/proc/${pid}/fd`))
  return fds.flatMap((fd) => orElse([], () => [statSync(`/proc/${pid}/fd/${fd}`)]))
}

export function readProc(pid: number, file: string): string {
  return orElse('', () => readFileSync(`/proc/${pid}/${file}`, 'latin1'))
}

function field(text: string, name: string): number {
  return Number(new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(text)?.[1] ?? 0)
}

function sum<T>(items: T[], amount: (item: T) => number): number {
  return items.reduce((total, item) => total + amount(item), 0)
}
