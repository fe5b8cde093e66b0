/**
 * Finds and ends the processes of one attempt: those with its mark, user id or cgroup, those in its session, and their descendants.
 * Each of these can only be had by descent from the task, so no other process is ever touched.
 */

import { readFileSync } from 'node:fs'
import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises'
import { orElse } from '../../base/errors.ts'
import { Cgroup, type CgroupPaths } from './cgroup.ts'
import {
  listProcesses,
  listProcessesSince,
  ownerOf,
  type ProcessEntry,
  type ProcessIdentity,
  signalProcess,
} from './process-table.ts'
import type { StartedProcess } from './program.ts'
import { settlesWithin } from './settles-within.ts'

/** Lets a `tee` or `gzip` at the end of a script's pipe finish after the script has. */
const LINGER_MS = 500
/** Between SIGTERM and SIGKILL. */
const GRACE_MS = 2_000
/** A process stuck in the kernel, or one that became another user's, must not hold its slot for ever. */
const GIVE_UP_MS = 10_000
const POLL_MS = 25
/** Too short a time for pids to go full circle. */
const YOUNG_MS = 1_000

/** What tells an attempt's processes from all others. A task can shed its mark, but neither of the others. */
export interface Traits {
  mark: number
  /** Only one that the attempt has to itself. */
  uid?: number
  cgroup?: CgroupPaths
}

/** A task's first process. One that has exited already has an empty `start`, and still names its session. */
export interface Leader extends ProcessIdentity, Pick<StartedProcess, 'isSibling'> {
  /** The monotonic time just before it was spawned. */
  bornMs?: number
  /** It is the launcher of a kept sandbox, or a reaper: the task's processes descend from it, and it is not one of them. */
  isLauncher?: boolean
  /** Settles once a reaper has seen the last of them end. */
  allEnded?: Promise<void>
}

let nextScan: Promise<ProcessEntry[]> | undefined

/** Attempts that end in the same turn of the event loop share one scan. */
function scanSoon(): Promise<ProcessEntry[]> {
  nextScan ??= nextTurn().then(() => {
    nextScan = undefined
    return listProcesses()
  })
  return nextScan
}

export class TaskProcesses {
  readonly #traits: Traits
  readonly #leader: Leader | undefined
  /** The start of each process found so far, by pid. An unmarked process stays known after the parent through which it was found has died. */
  readonly #known = new Map<number, string>()

  constructor(traits: Traits, leader: Leader | undefined) {
    this.#traits = traits
    this.#leader = leader
  }

  async pids(): Promise<number[]> {
    return (await this.#find()).map(({ pid }) => pid)
  }

  /** Ends what the task's first process left behind. */
  async endLeftovers(): Promise<void> {
    const allEnded = this.#leader?.allEnded
    if (allEnded && (await settlesWithin(allEnded, POLL_MS))) return
    if (!(await this.#goneWithin(LINGER_MS))) await this.end()
  }

  async end(): Promise<void> {
    await this.signal('SIGTERM')
    if (!(await this.#goneWithin(GRACE_MS))) await this.kill()
  }

  /** bubblewrap is spared, as it would die of the signal and not tell how the task took it. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    for (const entry of await this.#find()) if (!isBubblewrap(entry.pid)) signalProcess(entry, signal)
  }

  async kill(): Promise<void> {
    if (await this.#goneWithin(GIVE_UP_MS, 'SIGKILL')) return
    console.error(`could not end processes ${(await this.pids()).join(', ')}`)
  }

  async #goneWithin(ms: number, signal?: NodeJS.Signals): Promise<boolean> {
    for (const until = performance.now() + ms; ; await delay(POLL_MS)) {
      const left = await this.#find()
      if (left.length === 0) return true
      if (signal) for (const entry of left) signalProcess(entry, signal)
      if (performance.now() >= until) return false
    }
  }

  async #find(): Promise<ProcessEntry[]> {
    const leader = this.#leader
    const table = this.#listIfYoung() ?? (await scanSoon())
    if (table.length === 0) return []

    const recycled = table.some(({ pid, start }) => pid === leader?.pid && start !== leader.start)
    const session = recycled ? undefined : leader?.pid
    const { mark, uid, cgroup } = this.#traits
    const members = new Set(cgroup && new Cgroup(cgroup).members())
    const hasTrait = (entry: ProcessEntry): boolean =>
      entry.mark === mark || members.has(entry.pid) || (uid !== undefined && ownerOf(entry.pid) === uid)
    const found = new Set(
      table.filter(
        (entry) => hasTrait(entry) || entry.leader === session || this.#known.get(entry.pid) === entry.start,
      ),
    )
    // A set's iteration takes in what is added on the way, so this reaches every generation.
    for (const { pid, start } of found) {
      this.#known.set(pid, start)
      for (const entry of table) if (entry.parent === pid) found.add(entry)
    }
    return [...found].filter(({ pid }) => !(leader?.isLauncher && pid === leader.pid))
  }

  /** The few processes that can be the attempt's, if there is a cheap way to tell. */
  #listIfYoung(): ProcessEntry[] | undefined {
    const { pid, bornMs = Number.NEGATIVE_INFINITY, isSibling } = this.#leader ?? {}
    if (pid === undefined || performance.now() - bornMs >= YOUNG_MS) return undefined
    return listProcessesSince(pid, (other) => !isSibling?.(other))
  }
}

function isBubblewrap(pid: number): boolean {
  return orElse('', () => readFileSync(`/proc/${pid}/comm`, 'latin1')) === 'bwrap\n'
}
