/** What another process uses, as Linux's /proc tells it. */
import { readdirSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { sum } from '../statistics.ts'

/** Of its living threads. Unlike the process's own count, theirs are finer than a clock tick. */
export function cpuMs(pid: number): number {
  const nanoseconds = (thread: string): number =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10)
  return sum(readdirSync(`/proc/${pid}/task`).map(nanoseconds)) / 1e6
}

/** Those that its main thread started. */
export function childrenOf(pid: number): number[] {
  return readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g)?.map(Number) ?? []
}

/** The share of one core that each process uses while this one waits. */
export async function cpuPercents(pids: number[], forMs: number, signal: AbortSignal): Promise<number[]> {
  const before = pids.map(cpuMs)
  await sleep(forMs, undefined, { signal })
  return pids.map((pid, at) => (100 * (cpuMs(pid) - (before[at] ?? 0))) / forMs)
}

/** The most resident memory that it has had. */
export function peakMB(pid: number): number {
  const kiB = /^VmHWM:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]
  return (Number(kiB) * 1024) / 1e6
}

/** From files and sockets alike. */
export function bytesRead(pid: number): number {
  return Number(/^rchar: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))?.[1])
}

/** To files and sockets alike. */
export function bytesWritten(pid: number): number {
  return Number(/^wchar: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))?.[1])
}
