/** A stand-in for the worker process: it outlives its node, starts an attempt at most once, and holds it until told to forget. */

import { sliceEnded } from '../../node/execution/verdict.ts'
import { LaunchQueue } from '../../node/execution/worker/launch-queue.ts'
import type { Checkpoint } from '../../protocols/checkpoint.ts'
import type { AttemptId, Sha256, WorkerId } from '../../protocols/ids.ts'
import { blobsOf, type Outcome } from '../../protocols/outcome.ts'
import { formatDuration } from '../../protocols/units.ts'
import type { Launch, Load, Machine, ToWorker } from '../../protocols/worker.ts'
import type { Timer } from '../../src/model/collections/agenda.ts'
import type { Event } from '../../src/model/events.ts'
import { BatchQueue } from './batch-queue.ts'
import type { Behaviour, Environment } from './environment.ts'

const NO_ROOM: Outcome = { result: 'fault', reason: "the site's disk is full", noRoom: true }

interface Held {
  launch: Launch
  /** Absent while it waits in a batch system. */
  run?: { startedMs: number; ending: Timer; saving?: Timer } & Pick<Behaviour, 'saved' | 'usage'>
  checkpoint?: Checkpoint
  outcome?: Outcome
}

interface WorkerSite {
  readonly world: Environment<WorkerSite, SimulatedWorker>
  readonly isFull: boolean
  readonly files: Set<Sha256>
  dispatch(event: Event): void
}

export class SimulatedWorker {
  readonly id: WorkerId
  readonly machine: Machine
  /** Set on a rented machine. */
  onLease: ((seconds: number) => void) | undefined
  wasCutOff = false
  #isFrozen = false
  /** Set on a batch system. */
  readonly batch: BatchQueue | undefined
  readonly #site: WorkerSite
  readonly #held = new Map<AttemptId, Held>()
  readonly #slots = new LaunchQueue((launch) => this.#run(launch))
  /** Replaced when the link breaks, which loses whatever is on its way in either direction. */
  #link: { toNodeMs: number; toWorkerMs: number } | undefined

  constructor(site: WorkerSite, machine: Machine, id: WorkerId) {
    this.id = id
    this.#site = site
    this.machine = machine
    this.batch =
      machine.cluster && new BatchQueue(site.world, machine.cluster.total.cpus, (launch) => this.#run(launch))
  }

  get heldCount(): number {
    return this.#held.size
  }

  get isConnected(): boolean {
    return this.#link !== undefined
  }

  get isBusy(): boolean {
    return [...this.#held.values()].some(({ outcome }) => !outcome)
  }

  /** A machine of its own has a disk of its own. */
  get #isOutOfRoom(): boolean {
    return this.#site.isFull && !this.machine.remote
  }

  connect(): void {
    if (this.#link || this.#isFrozen) return
    this.#link = { toNodeMs: 0, toWorkerMs: 0 }
    this.#tell({ type: 'worker-up', worker: this.id, machine: this.machine, held: [...this.#held.keys()] })
    for (const [attempt, { run, checkpoint, outcome }] of this.#held) {
      if (outcome) this.#tell({ type: 'attempt-ended', attempt, outcome })
      else if (run) this.#tell({ type: 'attempt-started', attempt })
      if (checkpoint && !outcome) this.#tell({ type: 'attempt-checkpointed', attempt, checkpoint })
    }
  }

  /** Gives a batch system other people's jobs. */
  bear(load: Load): void {
    this.batch?.setOthers(load)
    this.#tell({ type: 'worker-load', worker: this.id, load })
  }

  disconnect(): void {
    this.#link = undefined
    this.wasCutOff = true
    this.#slots.withdrawAll()
    this.#site.dispatch({ type: 'worker-down', worker: this.id })
  }

  /** It falls silent for good, and its node is not told. */
  freeze(): void {
    this.#isFrozen = this.wasCutOff = true
    this.#link = undefined
    this.#slots.withdrawAll()
    for (const { run } of this.#held.values()) for (const timer of [run?.ending, run?.saving]) timer?.cancel()
  }

  /** Its tasks die with it. Its successor finds them in the same folder. */
  die(): void {
    this.disconnect()
    for (const held of this.#held.values()) this.#end(held, { result: 'fault', reason: 'its worker died' })
  }

  send(orders: ToWorker[]): void {
    this.#carry('toWorkerMs', () => {
      for (const order of orders) this.#obey(order)
    })
  }

  #obey(order: ToWorker): void {
    if (order.type === 'run') return this.#accept(order.launch)
    if (order.type === 'lease') return this.onLease?.(order.seconds)
    const held = this.#held.get(order.attempt)
    if (order.type === 'read-log') return
    if (this.#slots.withdraw(order.attempt) && order.type === 'kill') this.#endUnstarted(order.attempt, 'cancelled')
    if (!held) return
    if (order.type === 'kill' && !this.#isFrozen) this.#save(held)
    if (order.type !== 'withdraw') this.#end(held, { result: 'cancelled' })
    else if (!held.run) this.#end(held, { result: 'released' })
    if (order.type === 'forget') this.#held.delete(order.attempt)
  }

  #accept(launch: Launch): void {
    const { attempt, ahead } = launch
    if (this.#held.has(attempt)) return
    if (this.batch) {
      this.#held.set(attempt, { launch })
      return this.batch.submit(launch)
    }
    this.#slots.enter(launch)
    if (!ahead) return
    this.#site.world.after(
      ahead.patienceMs,
      () => this.#slots.withdraw(attempt) && this.#endUnstarted(attempt, 'released'),
    )
  }

  #endUnstarted(attempt: AttemptId, result: Outcome['result']): void {
    this.#tell({ type: 'attempt-ended', attempt, outcome: { result } })
  }

  #run(launch: Launch): void {
    const held: Held = { launch }
    this.#held.set(launch.attempt, held)
    if (this.#isOutOfRoom) return void this.#site.world.after(0, () => this.#end(held, NO_ROOM))
    const { world } = this.#site
    const { runMs, outcome, saved, usage } = world.physics.behave(this.#site, launch, this)
    // Seconds and milliseconds do not always convert exactly, and a task that takes just its limit succeeds.
    const limitMs = (launch.timeSeconds ?? Infinity) * 1000 + 1e-3
    const ending = world.after(Math.min(runMs, limitMs), () => {
      if (runMs <= limitMs) return this.#end(held, this.#isOutOfRoom ? NO_ROOM : outcome)
      this.#save(held)
      const isSlice = launch.checkpoint?.isSlice
      this.#end(
        held,
        isSlice ? sliceEnded(formatDuration(limitMs / 1000)) : { result: 'failed', reason: 'time limit reached' },
      )
    })
    held.run = { startedMs: world.nowMs, ending, saved, usage }
    this.#saveLater(held)
    world.observer.onStart?.(this.#site, launch, this)
    this.#tell({ type: 'attempt-started', attempt: launch.attempt })
  }

  #saveLater(held: Held): void {
    const { launch, run } = held
    if (!launch.checkpoint || !run) return
    run.saving = this.#site.world.after(launch.checkpoint.everyMs, () => {
      const checkpoint = this.#save(held)
      if (checkpoint) this.#tell({ type: 'attempt-checkpointed', attempt: launch.attempt, checkpoint })
      this.#saveLater(held)
    })
  }

  #save(held: Held): Checkpoint | undefined {
    const { launch, run, outcome } = held
    if (!launch.checkpoint || !run || outcome || this.#isOutOfRoom) return undefined
    const ranMs = this.#site.world.nowMs - run.startedMs
    const tree = run.saved?.(ranMs)
    if (tree) held.checkpoint = { number: (held.checkpoint?.number ?? 0) + 1, ranMs, tree }
    return tree && held.checkpoint
  }

  #end(held: Held, ending: Outcome): void {
    if (held.outcome) return
    const { world } = this.#site
    const { run } = held
    run?.ending.cancel()
    run?.saving?.cancel()
    this.batch?.remove(held.launch.attempt)
    held.outcome = Object.assign({ ranMs: run && world.nowMs - run.startedMs }, ending)
    if (run?.usage) held.outcome.usage = run.usage
    if (held.checkpoint && ending.result !== 'succeeded') held.outcome.checkpoint = held.checkpoint
    if (run) world.observer.onEnd?.(this.#site, held.launch, held.outcome, this)
    else if (ending.result === 'fault' && !ending.noRoom) world.observer.onLoss?.(held.launch)
    const event = { type: 'attempt-ended', attempt: held.launch.attempt, outcome: held.outcome } as const
    if (world.physics.endsSeenAfterMs) world.after(world.physics.endsSeenAfterMs, () => this.#tell(event))
    else this.#tell(event)
    if (!this.batch) this.#slots.leave(held.launch)
  }

  #tell(event: Event): void {
    this.#carry('toNodeMs', () => {
      if (event.type === 'attempt-ended') for (const { sha256 } of blobsOf(event.outcome)) this.#site.files.add(sha256)
      if (event.type === 'attempt-checkpointed')
        for (const { sha256 } of event.checkpoint.tree) this.#site.files.add(sha256)
      this.#site.dispatch(event)
    })
  }

  /** In order, and only while the link lasts. */
  #carry(direction: 'toNodeMs' | 'toWorkerMs', deliver: () => void): void {
    const link = this.#link
    const { world } = this.#site
    if (!link) return
    if (!world.physics.workerDelayMs) return deliver()
    link[direction] = Math.max(link[direction], world.nowMs + world.physics.workerDelayMs())
    world.at(link[direction], () => {
      if (this.#link === link) deliver()
    })
  }
}
