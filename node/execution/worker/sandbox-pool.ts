/**
 * Decides which tasks run in a kept sandbox, and holds those that wait for their next task.
 * A job's first task has a sandbox of its own. Only once one has proved short and small do the next ones share.
 */

import { randomBytes } from 'node:crypto'
import type { TaskUsage } from '../../../protocols/outcome.ts'
import type { Launch } from '../../../protocols/worker.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { canLaunch } from '../isolation/launcher.ts'
import { type LaunchPlan, planLaunch } from '../launch-plan.ts'
import type { OpenLogPipe } from '../processes/log-pipes.ts'
import { totalBytes } from '../task-files/disk-space.ts'
import { KeptSandbox, SMALL_MIB } from './kept-sandbox.ts'
import { type AttemptFolder, keptFolder } from './layout.ts'
import { planLocally } from './local-plan.ts'

/** A sandbox of its own adds only a few hundredths to a longer task. */
const SHORT_MS = 1_000
const IDLE_MS = 250
/** An older one takes no more tasks, so that what it shows and hides of the machine is never long out of date. */
const LIFE_MS = 5_000
/**
 * How long a job has sandboxes of its own after a kept one was of no use to it. That can happen by chance, so the first
 * rest is short, and each is twice the last until a sandbox is used again.
 */
const REST_MS = { first: 100, most: 10_000 }
const MOST_JOBS = 256

/** A sandbox that is one task's until it is given back. */
export interface Lease {
  sandbox: KeptSandbox
  /** Its workspace is the attempt's own folder, from which the task's files are moved into the sandbox. */
  plan: LaunchPlan
  /** `startMs` is absent if the task did not run to its own end. */
  giveBack(startMs?: number): Promise<void>
}

interface Rest {
  untilMs: number
  lengthMs: number
}

const NO_REST: Rest = { untilMs: 0, lengthMs: 0 }

export class SandboxPool {
  readonly #site: SiteFolder
  readonly #openLogPipe: OpenLogPipe
  /** The last rest of each job whose last task was short, by `keyOf`. */
  readonly #shortJobs = new Map<string, Rest>()
  readonly #idle = new Map<KeptSandbox, { key: string; sinceMs: number }>()
  readonly #removals = new Set<Promise<void>>()
  #expiry: NodeJS.Timeout | undefined

  constructor(site: SiteFolder, openLogPipe: OpenLogPipe) {
    this.#site = site
    this.#openLogPipe = openLogPipe
  }

  get isSettled(): boolean {
    return this.#idle.size === 0 && this.#removals.size === 0
  }

  async settle(): Promise<void> {
    for (const sandbox of this.#idle.keys()) void this.#remove(sandbox)
    await Promise.all(this.#removals)
  }

  /** Call when a task has ended in a sandbox of its own. */
  noteOwnSandbox(
    launch: Launch,
    plan: LaunchPlan,
    { ranMs = Infinity, peakMemoryMiB = 0 }: TaskUsage & { ranMs?: number },
  ): void {
    const key = plan.account.kind === 'sandboxed' && canLaunch(plan) ? keyOf(launch) : undefined
    if (key === undefined) return
    const rest = this.#shortJobs.get(key) ?? NO_REST
    this.#shortJobs.delete(key)
    if (ranMs < SHORT_MS && peakMemoryMiB < SMALL_MIB) this.#shortJobs.set(key, rest)
    const [oldest = ''] = this.#shortJobs.keys()
    if (this.#shortJobs.size > MOST_JOBS) this.#shortJobs.delete(oldest)
  }

  /** Undefined if the task is to have a sandbox of its own, or none. */
  async lease(launch: Launch, folder: AttemptFolder): Promise<Lease | undefined> {
    const key = this.#shortJobs.size > 0 ? keyOf(launch) : undefined
    if (key === undefined || performance.now() < (this.#shortJobs.get(key)?.untilMs ?? Infinity)) return undefined
    const sandbox = this.#takeIdle(key) ?? (await this.#start(key, launch))
    if (!sandbox) return undefined
    let lease: Lease | undefined
    try {
      const plan = planLaunch(launch, { ...sandbox.setup.plan.host, workspace: folder.root })
      if (canLaunch(plan)) lease = { sandbox, plan, giveBack: (startMs) => this.#takeBack(key, sandbox, startMs) }
      return lease
    } finally {
      if (!lease) this.#keep(key, sandbox)
    }
  }

  #takeIdle(key: string): KeptSandbox | undefined {
    for (const [sandbox, idle] of this.#idle) {
      if (idle.key !== key || !sandbox.isAlive || sandbox.setup.limits?.cpuSet?.takeAgain() === false) continue
      this.#idle.delete(sandbox)
      return sandbox
    }
    return undefined
  }

  async #start(key: string, launch: Launch): Promise<KeptSandbox | undefined> {
    const name = randomBytes(8).toString('hex')
    const folder = keptFolder(this.#site, name)
    const plan = await planLocally(launch, folder, this.#site.software)
    if (!plan.sandbox || plan.account.kind !== 'sandboxed') return undefined
    const sandbox = new KeptSandbox({ ...plan, sandbox: plan.sandbox }, folder)
    try {
      await sandbox.start(name, this.#openLogPipe)
      return sandbox
    } catch (error) {
      console.error(`cannot keep a sandbox, so each task gets its own: ${errorMessage(error)}`)
      this.#rest(key)
      await this.#remove(sandbox)
      return undefined
    }
  }

  async #takeBack(key: string, sandbox: KeptSandbox, startMs: number | undefined): Promise<void> {
    const nowMs = performance.now()
    if (startMs !== undefined && nowMs - startMs >= SHORT_MS) this.#shortJobs.delete(key)
    else if (startMs !== undefined && sandbox.clear(startMs)) {
      if (this.#shortJobs.has(key)) this.#shortJobs.set(key, NO_REST)
      return nowMs - sandbox.bornMs < LIFE_MS ? this.#keep(key, sandbox) : this.#remove(sandbox)
    } else if (sandbox.tasks === 1) this.#rest(key)
    await this.#remove(sandbox)
  }

  #rest(key: string): void {
    const last = this.#shortJobs.get(key)
    if (!last) return
    const lengthMs = Math.min(Math.max(2 * last.lengthMs, REST_MS.first), REST_MS.most)
    this.#shortJobs.set(key, { untilMs: performance.now() + lengthMs, lengthMs })
  }

  #keep(key: string, sandbox: KeptSandbox): void {
    sandbox.setup.limits?.cpuSet?.giveBack()
    this.#idle.set(sandbox, { key, sinceMs: performance.now() })
    this.#expiry ??= setInterval(() => this.#removeExpired(), IDLE_MS / 2).unref()
  }

  #removeExpired(): void {
    for (const [sandbox, { sinceMs }] of this.#idle) {
      if (performance.now() - sinceMs >= IDLE_MS) void this.#remove(sandbox)
    }
    if (this.#idle.size > 0) return
    clearInterval(this.#expiry)
    this.#expiry = undefined
  }

  #remove(sandbox: KeptSandbox): Promise<void> {
    this.#idle.delete(sandbox)
    const removal: Promise<void> = sandbox.remove().then(() => void this.#removals.delete(removal))
    this.#removals.add(removal)
    return removal
  }
}

/**
 * Tasks share a sandbox only if they have the same key: one job of one user, and all that a sandbox is made from.
 * Undefined for a task that needs a sandbox of its own.
 */
function keyOf(launch: Launch): string | undefined {
  const { origin, env, resources, isolation, software, image, modules, inputs, datasets = [] } = launch
  const job = env.PEERBATCH_JOB_ID
  // A mount would go on showing the folder of the task before, and a launcher starts every task in that.
  const hasOwnMounts = launch.mounts || launch.cwd || datasets.length > 0 || inputs.some(({ shared }) => shared)
  if (!job || !isolation || hasOwnMounts || resources.gpus > 0 || launch.gpuDevices.length > 0) return undefined
  if (launch.checkpoint || launch.graceMs !== undefined) return undefined
  // The cap on a file's size lies a MiB above the first task's limit, which counts its inputs.
  const inputMiB = Math.floor(totalBytes(inputs) / 2 ** 20)
  return JSON.stringify([origin, job, resources, inputMiB, isolation, software, image, modules, launch.workdir])
}
