/**
 * The attempts that a worker holds, and its answers to the node. It runs what it is told.
 * An attempt is held from its start to `forget`, and a held attempt is never started again.
 */

import type { Checkpoint } from '../../../protocols/checkpoint.ts'
import type { LogName, LogPage } from '../../../protocols/files.ts'
import type { AttemptId } from '../../../protocols/ids.ts'
import type { Outcome } from '../../../protocols/outcome.ts'
import type { FromWorker, Launch, ToWorker } from '../../../protocols/worker.ts'
import { isDiskFull } from '../../base/errors.ts'
import { holdersOfOtherVersions } from '../processes/folder-lock.ts'
import type { Attempt } from './attempt.ts'
import { inheritAttempt, recoverAttempt, removeKeptSandboxes } from './earlier-attempts.ts'
import { appendJournal, readJournal } from './journal.ts'
import { LaunchQueue } from './launch-queue.ts'
import { LaunchedAttempt, type WorkerContext } from './launched-attempt.ts'
import { attemptFolder, keptFolders, spooledAttempts, WORKER_VERSION, workerFolder } from './layout.ts'

interface Held {
  attempt: Attempt
  started: boolean
  checkpoint?: Checkpoint
  outcome?: Outcome
  /** Whether the journal is as complete as it will get. */
  journaled: boolean
}

export class Worker {
  readonly #context: WorkerContext
  readonly #tell: (message: FromWorker) => void
  readonly #held = new Map<AttemptId, Held>()
  readonly #queue = new LaunchQueue((launch) => this.#start(launch))
  #stopping = false

  /** Takes over what earlier workers left. `tell` may drop messages while there is no node: `greet` repeats them. */
  constructor(context: WorkerContext, tell: (message: FromWorker) => void) {
    this.#context = context
    this.#tell = tell
    const earlier = holdersOfOtherVersions(workerFolder(context.site).root, WORKER_VERSION)
    for (const id of spooledAttempts(context.site)) {
      const folder = attemptFolder(context.site, id)
      const journal = readJournal(folder)
      if (earlier.length > 0 && !journal?.outcome) this.#hold(id, inheritAttempt(folder, earlier), { started: true })
      else if (journal) this.#hold(id, recoverAttempt(folder, journal), { journaled: journal.outcome !== undefined })
      else context.spool.remove(folder)
    }
    const kept = earlier.length > 0 ? [] : keptFolders(context.site)
    void Promise.all([...this.#held.values()].map(({ attempt }) => attempt.outcome))
      .then(() => removeKeptSandboxes(kept))
      .catch(console.error)
  }

  get hasQueuedLaunches(): boolean {
    return !this.#queue.isEmpty
  }

  /** The first messages on each connection. */
  greet(): void {
    this.#tell({ type: 'hello', held: [...this.#held.keys()] })
    for (const [attempt, { started, checkpoint, outcome }] of this.#held) {
      if (outcome) this.#tell({ type: 'ended', attempt, outcome })
      else if (started) this.#tell({ type: 'started', attempt })
      if (checkpoint && !outcome) this.#tell({ type: 'checkpoint', attempt, checkpoint })
    }
  }

  handle(message: ToWorker): void {
    switch (message.type) {
      case 'run':
        this.#run(message.launch)
        break
      case 'kill':
        this.#kill(message.attempt, message.isMove)
        break
      case 'forget':
        this.#forget(message.attempt)
        break
      case 'read-log':
        this.#tell({ type: 'log', query: message.query, page: this.#readLog(message) })
        break
    }
  }

  /**
   * For when there is no node. Drops the launches that wait, writes the outcomes that a full disk refused earlier, and
   * tells whether the worker could exit with no loss.
   */
  settle(): boolean {
    this.#queue.withdrawAll()
    for (const held of this.#held.values()) writeOutcome(held)
    const { spool, sandboxes } = this.#context
    return (
      spool.isSettled &&
      sandboxes?.isSettled !== false &&
      [...this.#held.values()].every((held) => held.outcome && held.journaled)
    )
  }

  /** Ends the running tasks as faults. Later launches are ignored: the node sends them to the next worker. */
  async stop(): Promise<void> {
    this.#stopping = true
    this.#queue.withdrawAll()
    const attempts = [...this.#held.values()].map((held) => held.attempt)
    for (const attempt of attempts) attempt.stop({ result: 'fault', reason: 'the worker was stopped' })
    await Promise.all(attempts.map((attempt) => attempt.outcome))
    await Promise.all([this.#context.spool.settle(), this.#context.sandboxes?.settle()])
  }

  #run(launch: Launch): void {
    const { attempt, ahead } = launch
    if (this.#held.has(attempt) || this.#stopping) return
    this.#queue.enter(launch)
    if (ahead) setTimeout(() => this.#release(attempt), ahead.patienceMs)
  }

  #release(attempt: AttemptId): void {
    if (this.#queue.withdraw(attempt)) this.#tell({ type: 'ended', attempt, outcome: { result: 'released' } })
  }

  #start(launch: Launch): void {
    const id = launch.attempt
    const onStarted = (): void => {
      held.started = true
      this.#tell({ type: 'started', attempt: id })
    }
    const attempt = new LaunchedAttempt(launch, this.#context, onStarted, (checkpoint) => {
      held.checkpoint = checkpoint
      this.#tell({ type: 'checkpoint', attempt: id, checkpoint })
    })
    const held = this.#hold(id, attempt)
    void attempt.outcome.then((outcome) => {
      this.#context.sharedLink?.note(launch.env.PEERBATCH_JOB_ID, outcome)
      this.#queue.leave(launch)
    })
  }

  #hold(id: AttemptId, attempt: Attempt, { started = false, journaled = false } = {}): Held {
    const held: Held = { attempt, started, journaled }
    this.#held.set(id, held)
    void attempt.outcome.then((outcome) => {
      if (this.#held.get(id) !== held) return
      held.outcome = outcome
      writeOutcome(held)
      this.#tell({ type: 'ended', attempt: id, outcome })
    })
    return held
  }

  #kill(id: AttemptId, isMove: boolean | undefined): void {
    this.#queue.withdraw(id)
    const held = this.#held.get(id)
    if (held) held.attempt.stop({ result: 'cancelled' }, { withGrace: true, isMove })
    else this.#tell({ type: 'ended', attempt: id, outcome: { result: 'cancelled' } })
  }

  #forget(id: AttemptId): void {
    this.#queue.withdraw(id)
    const { attempt, outcome } = this.#held.get(id) ?? {}
    if (!attempt) return
    this.#held.delete(id)
    if (!outcome) attempt.stop({ result: 'cancelled' })
    this.#context.spool.remove(attempt.folder, attempt.outcome)
  }

  #readLog({ attempt, log, offset }: { attempt: AttemptId; log: LogName; offset: number }): LogPage | undefined {
    try {
      return this.#held.get(attempt)?.attempt.logs[log].page(offset)
    } catch (error) {
      console.error(`cannot read the ${log} of ${attempt}: ${error}`)
      return undefined
    }
  }
}

function writeOutcome(held: Held): void {
  if (held.journaled || !held.outcome) return
  try {
    appendJournal(held.attempt.folder, { outcome: held.outcome })
  } catch (error) {
    if (isDiskFull(error)) return
    console.error(`cannot record an outcome: ${error}`)
  }
  held.journaled = true
}
