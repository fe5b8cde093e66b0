/** Does for a task in a kept sandbox what `TaskSetup` does for one that has its own. */

import { writeFileSync } from 'node:fs'
import { isRoot } from '../isolation/accounts.ts'
import type { LaunchPlan } from '../launch-plan.ts'
import type { Program } from '../processes/program.ts'
import { noteStats, type Staged } from '../task-files/inputs.ts'
import type { Verdict } from '../verdict.ts'
import type { Logs } from './attempt.ts'
import { appendJournal } from './journal.ts'
import type { KeptSandbox } from './kept-sandbox.ts'
import type { AttemptFolder } from './layout.ts'
import type { Lease } from './sandbox-pool.ts'
import type { TaskLog } from './task-log.ts'
import type { TaskSetup } from './task-setup.ts'
import type { RunningTask, Watchers } from './task-start.ts'

export class KeptTaskSetup {
  readonly plan: LaunchPlan
  readonly #lease: Lease
  readonly #sandbox: KeptSandbox
  readonly #folder: AttemptFolder
  #startMs = 0
  #isFitForReuse = false

  constructor(lease: Lease, folder: AttemptFolder) {
    this.plan = lease.plan
    this.#lease = lease
    this.#sandbox = lease.sandbox
    this.#folder = folder
  }

  create(_name: string, logs: Logs): void {
    const { workspace, script, limits } = this.plan
    if (script !== undefined) writeFileSync(workspace.script, script, { mode: 0o700 })
    this.#sandbox.setup.limits?.passTo(limits, logs)
  }

  async complete(staged: Staged): Promise<Program> {
    const { workspace, setup } = this.#sandbox
    await workspace.fill({
      from: this.plan.workspace,
      hasInputs: staged.size > 0,
      hasScript: this.plan.script !== undefined,
      uid: isRoot() ? setup.ids?.uid : undefined,
    })
    if (isRoot()) noteStats(setup.plan.workspace.task, staged)
    return this.plan
  }

  start(program: Program, watchers: Watchers): RunningTask {
    const sandbox = this.#sandbox
    appendJournal(this.#folder, { ...sandbox.traits, startedAtMs: Date.now() })
    this.#startMs = performance.now()
    const exit = sandbox.run(program, watchers)
    const all = sandbox.processes()
    const processes = {
      pids: () => all.pids(),
      end: () => all.end().then(() => sandbox.kill()),
      endLeftovers: async () => (sandbox.isAlone ? undefined : all.endLeftovers().then(() => sandbox.kill())),
    }
    const lastCounts = (): ReturnType<KeptSandbox['lastCounts']> => sandbox.lastCounts()
    return { bornMs: this.#startMs, exit, processes, lastCounts, closeLogs: () => sandbox.closeLogs() }
  }

  async trueCause(own: Verdict, stderr: TaskLog): Promise<Verdict> {
    const { setup, workspace } = this.#sandbox
    const isEmpty = workspace.isUntouchedSince(this.#startMs)
    const broken = (await setup.limits?.checkNow({ isEmpty })) ?? this.#sandbox.verdict
    this.#isFitForReuse = !broken
    return broken ?? setup.explain(own, stderr)
  }

  outputSource(signal: AbortSignal): ReturnType<TaskSetup['outputSource']> {
    return this.#sandbox.setup.outputSource(signal, this.#folder)
  }

  remove(): Promise<void> {
    return this.#lease.giveBack(this.#isFitForReuse ? this.#startMs : undefined)
  }
}
