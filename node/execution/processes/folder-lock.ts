/**
 * Locks a folder for one live process at a time, with nothing to clean up after a crash.
 * A lock is a symbolic link `claim.N` that names its holder, so it appears whole or not at all. The highest counts.
 * A dead holder's lock is superseded, never replaced: of two processes that both saw it dead, only one can make N + 1.
 */
import { readdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { errorCode, unlessMissing } from '../../base/errors.ts'
import { identify, isAlive, type ProcessIdentity } from './process-table.ts'

interface Holder extends ProcessIdentity {
  /** The version of the worker protocol that it speaks. A lock that names none is of version 1. */
  version: number
}

/** Locks `dir` for this process until it exits. False if a live process of this version holds it. */
export function lockFolder(dir: string, version = 1): boolean {
  const highest = highestNumber(dir)
  if (liveHolder(dir, highest)?.version === version) return false
  try {
    symlinkSync(`${process.pid}@${identify(process.pid)?.start}@${version}`, lockPath(dir, highest + 1))
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return false
    throw error
  }
  // Since this process listed the folder, others may have taken its number and removed it again.
  if (highestNumber(dir) !== highest + 1) return false
  for (const number of lockNumbers(dir)) {
    if (number > highest || (liveHolder(dir, number)?.version ?? version) !== version) continue
    rmSync(lockPath(dir, number), { force: true })
  }
  return true
}

export function lockHolder(dir: string, version = 1): ProcessIdentity | undefined {
  const holder = liveHolder(dir, highestNumber(dir))
  return holder?.version === version ? holder : undefined
}

/** The live processes of other versions that have held `dir`, and may still be finishing their work in it. */
export function holdersOfOtherVersions(dir: string, version: number): ProcessIdentity[] {
  return lockNumbers(dir)
    .flatMap((number) => liveHolder(dir, number) ?? [])
    .filter((holder) => holder.version !== version)
}

function liveHolder(dir: string, number: number): Holder | undefined {
  const [pid, start, version = 1] = unlessMissing(() => readlinkSync(lockPath(dir, number)))?.split('@') ?? []
  if (start === undefined) return undefined
  const holder = { pid: Number(pid), start, version: Number(version) }
  return isAlive(holder) ? holder : undefined
}

function highestNumber(dir: string): number {
  return Math.max(0, ...lockNumbers(dir))
}

function lockNumbers(dir: string): number[] {
  const names = unlessMissing(() => readdirSync(dir)) ?? []
  return names.flatMap((name) => /^claim\.(\d+)$/.exec(name)?.[1] ?? []).map(Number)
}

function lockPath(dir: string, number: number): string {
  return join(dir, `claim.${number}`)
}
