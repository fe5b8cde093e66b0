/** Whether the disk has the space that a task needs, and whether a full disk is to blame for a task's end. */
import { statfsSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import { formatSize } from '../../../protocols/units.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { isDiskFull, orElse } from '../../base/errors.ts'
import type { Verdict } from '../verdict.ts'

const MiB = 2 ** 20
/** With less than this free, a disk is as good as full. */
const FULL_BYTES = 8 * MiB
const RETRY_MS = 1_000
/** The end of a log, where a program says why it stopped. */
export const LAST_WORDS_BYTES = 2_000

/** Infinity where the file system does not say. */
export function freeBytes(folder: string): number {
  const disk = orElse(undefined, () => statfsSync(folder))
  return disk?.blocks ? disk.bavail * disk.bsize : Infinity
}

export function totalBytes(files: { sizeBytes: number }[]): number {
  return files.reduce((sum, file) => sum + file.sizeBytes, 0)
}

/** Throws as a full disk does, unless it has room for the task's inputs and for what the task asked for. */
export function assertFreeSpace(folder: string, { inputs, resources, workdir }: Launch): void {
  const askedBytes = workdir ? 0 : resources.diskMiB * MiB
  const neededBytes = totalBytes(inputs.filter(({ shared }) => !shared)) + Math.max(askedBytes, FULL_BYTES)
  const free = freeBytes(folder)
  if (free >= neededBytes) return
  const message = `the site's disk has ${formatSize(free)} free, and the task needs ${formatSize(neededBytes)}`
  throw Object.assign(new Error(message), { code: 'ENOSPC' })
}

/**
 * Turns a task's own exit into a fault of the site if the task met a full disk. The task may have freed space as it
 * ended, or have gone on with a truncated file, so the end of its standard error counts as evidence too.
 */
export function blameFullDisk(verdict: Verdict, folder: string, lastWords: string): Verdict {
  const complains = /No space left on device|Disk quota exceeded/.test(lastWords)
  const isFull = (): boolean => freeBytes(folder) < FULL_BYTES
  const hasMetIt = verdict.result === 'succeeded' ? complains && isFull() : complains || isFull()
  if (!hasMetIt) return verdict
  const reason = `the site's disk was full, and the task ended with ${verdict.reason ?? 'a complaint of that'}`
  return { result: 'fault', reason, noRoom: true }
}

/** For writing the results of a finished task, which must not be thrown away. Gives up only once `signal` aborts. */
export async function retryWhileDiskFull<T>(write: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await write()
    } catch (error) {
      if (!isDiskFull(error) || signal?.aborted) throw error
    }
    await delay(RETRY_MS)
  }
}
