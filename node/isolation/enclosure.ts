/**
 * All that stands around one attempt's program: its confinement and its limits, in the order of their use.
 * For the owner's task without limits there is nothing, and each step costs nothing.
 */
import { closeSync, fstatSync, openSync, type Stats } from 'node:fs'
import { constants } from 'node:os'
import type { Launch } from '../../protocols/worker.ts'
import type { Verdict } from '../worker/attempt.ts'
import type { BoundedLog } from '../worker/bounded-log.ts'
import type { StagedInput } from '../worker/inputs.ts'
import type { AttemptFolder } from '../worker/layout.ts'
import { type Program, prepareProgram, workersView } from '../worker/program.ts'
import type { Traits } from '../worker/task-processes.ts'
import { removeArea } from './area.ts'
import { type Confinement, confine, furnish, release } from './confinement.ts'
import { exportOutputs } from './export-outputs.ts'
import { TaskLimits } from './task-limits.ts'
import { isOwners } from './terms.ts'
import { wrap } from './wrapping.ts'

export class Enclosure {
  limits: TaskLimits | undefined
  readonly #launch: Launch
  readonly #folder: AttemptFolder
  #confinement: Confinement | undefined
  /** Of a file that stays empty unless the task gets as far as its own program. */
  #enteredFd: number | undefined

  constructor(launch: Launch, folder: AttemptFolder) {
    this.#launch = launch
    this.#folder = folder
  }

  /** Whom an isolated task runs as. */
  get uid(): number | undefined {
    return this.#confinement?.uid
  }

  get traits(): Omit<Traits, 'mark'> {
    return { uid: this.#confinement?.hasOwnUid ? this.uid : undefined, cgroup: this.limits?.cgroup?.paths }
  }

  /** Resolves to where the inputs go. */
  async build(): Promise<string> {
    this.#confinement = await confine(this.#launch, this.#folder)
    const area = this.#confinement?.area
    const { task, home, tmp } = this.#folder
    this.limits = TaskLimits.of(this.#launch, area !== undefined, area ? [area.root] : [task, home, tmp])
    return area?.task ?? task
  }

  /** Call once the inputs are staged. Resolves to what is to be started. */
  async admit(staged: Map<string, StagedInput>): Promise<Program> {
    const confinement = this.#confinement
    const program = prepareProgram(this.#launch, confinement?.view ?? workersView(this.#folder))
    const prefix = [...(this.limits?.cgroup?.prefix ?? [])]
    if (confinement) {
      await furnish(confinement, staged)
      prefix.push(...confinement.prefix, ...(confinement.isPerson ? [] : (this.limits?.caps ?? [])))
    }
    return this.#isWrapped ? wrap(program, prefix, confinement !== undefined) : program
  }

  /** Call once the traits are in the journal. Returns the descriptors that the program needs after its logs. */
  arm(): number[] {
    this.limits?.arm()
    if (!this.#isWrapped) return []
    this.#enteredFd = openSync(`${this.#folder.root}/entered`, 'w', 0o600)
    return [this.#enteredFd]
  }

  /** Why a task that exited with `own` really ended. Call once its processes are gone. */
  async trueCause(own: Verdict, stderr: BoundedLog): Promise<Verdict> {
    const broken = await this.limits?.checkLast()
    if (broken) return { result: 'failed', reason: broken }
    if (this.#enteredFd === undefined || fstatSync(this.#enteredFd).size > 0) {
      return this.#confinement?.isSandbox ? withLikelySignal(own) : own
    }
    const complaint = Buffer.from(stderr.page(0).base64, 'base64').toString().trim()
    return { result: 'fault', reason: `cannot confine the task: ${complaint || 'no cause was given'}` }
  }

  /** Brings the outputs into the attempt's own `task` folder. Resolves to what the task did wrong, if anything. */
  async exportOutputs(staged: Map<string, StagedInput>): Promise<string | undefined> {
    if (!this.#confinement) return undefined
    const { area, uid } = this.#confinement
    const [patterns, maxBytes] = [this.#launch.outputs, this.limits?.maxBytes]
    const isOwn = (stats: Stats): boolean => stats.uid === uid
    return exportOutputs({ from: area.task, to: this.#folder.task, patterns, staged, isOwn, maxBytes })
  }

  /** Never rejects. */
  async remove(): Promise<void> {
    if (this.#enteredFd !== undefined) closeSync(this.#enteredFd)
    this.limits?.disarm()
    if (!isOwners(this.#launch.origin)) await removeArea(this.#folder)
    if (this.#confinement) release(this.#confinement)
  }

  get #isWrapped(): boolean {
    return this.#confinement !== undefined || this.limits?.cgroup !== undefined
  }
}

/** As a shell does, bubblewrap turns a signal into an exit code, which a program can also choose. */
function withLikelySignal(verdict: Verdict): Verdict {
  const [signal] = Object.entries(constants.signals).find(([, number]) => 128 + number === verdict.exitCode) ?? []
  return signal ? { ...verdict, reason: `${verdict.reason} (signal ${signal}, most likely)` } : verdict
}
