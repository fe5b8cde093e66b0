/**
 * All that stands around one attempt's program: its confinement and its limits, in the order of their use.
 * For the owner's task without limits there is nothing, and each step costs nothing.
 */

import { closeSync, fstatSync, openSync } from 'node:fs'
import { constants } from 'node:os'
import { normalize } from 'node:path'
import type { Launch } from '../../../protocols/worker.ts'
import { isOwnersTask } from '../isolation/rules.ts'
import type { Traits } from '../processes/task-processes.ts'
import type { Staged } from '../task-files/inputs.ts'
import { keepCopies, keepInPlace } from '../task-files/output-keeper.ts'
import type { Collection } from '../task-files/outputs.ts'
import { ShortPath } from '../task-files/tmp-link.ts'
import { removeArea } from '../task-files/workspace.ts'
import type { Verdict } from '../verdict.ts'
import type { Logs } from './attempt.ts'
import type { AttemptFolder } from './layout.ts'
import { type Confinement, confine, furnish, release } from './plan-here.ts'
import { NOWHERE, notShown, type Program, prepareProgram, type View, workersView } from './program-check.ts'
import { TaskLimits } from './task-limits.ts'
import type { TaskLog } from './task-log.ts'
import { wrap } from './wrapped-program.ts'

export class Enclosure {
  limits: TaskLimits | undefined
  readonly #launch: Launch
  readonly #folder: AttemptFolder
  readonly #shortPath = new ShortPath()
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

  /** The link through which the task reaches its $TMPDIR. In a sandbox the path is short as it is. */
  get tmpLink(): string | undefined {
    return this.#confinement?.isSandbox ? undefined : this.#shortPath.link
  }

  get traits(): Omit<Traits, 'mark'> {
    return { uid: this.#confinement?.hasOwnUid ? this.uid : undefined, cgroup: this.limits?.cgroup?.paths }
  }

  /** Resolves to where the inputs go. */
  async build(logs: Logs): Promise<string> {
    this.#confinement = await confine(this.#launch, this.#folder)
    const area = this.#confinement?.area
    const { task, home, tmp } = this.#folder
    this.limits = TaskLimits.of(this.#launch, area !== undefined, area ? [area.root] : [task, home, tmp], logs)
    return area?.task ?? task
  }

  /** Call once the inputs are staged. Resolves to what is to be started. */
  async admit(staged: Staged): Promise<Program> {
    const confinement = this.#confinement
    const tmp = this.tmpLink ? this.#shortPath.tmp : this.#view.tmp
    const program = prepareProgram(this.#launch, { ...this.#view, tmp })
    const prefix = [...(this.limits?.cgroup?.prefix ?? [])]
    if (confinement) {
      await furnish(confinement, staged)
      prefix.push(...(this.limits?.cpuSet?.prefix(confinement) ?? []))
      prefix.push(...confinement.prefix, ...(confinement.isPerson ? [] : (this.limits?.caps ?? [])))
    }
    return this.#isWrapped ? wrap(program, prefix, confinement !== undefined) : program
  }

  /** Call once the traits are in the journal. Returns the descriptors that the program needs after its logs. */
  arm(): number[] {
    this.limits?.arm()
    if (this.tmpLink) this.#shortPath.make(this.#view.tmp)
    if (!this.#isWrapped) return []
    this.#enteredFd = openSync(`${this.#folder.root}/entered`, 'w', 0o600)
    return [this.#enteredFd]
  }

  /** Why a task that exited with `own` really ended. Call once its processes are gone. */
  async trueCause(own: Verdict, stderr: TaskLog): Promise<Verdict> {
    const broken = await this.limits?.checkLast()
    if (broken) return broken
    if (this.#enteredFd === undefined || fstatSync(this.#enteredFd).size > 0) {
      return this.#confinement?.isSandbox ? withHiddenFile(withLikelySignal(own), stderr, this.#view) : own
    }
    const complaint = Buffer.from(stderr.page(0).base64, 'base64').toString().trim()
    return { result: 'fault', reason: `cannot confine the task: ${complaint || 'no cause was given'}` }
  }

  /** Where the task left its outputs, and how they come to lie in the attempt's own `task` folder. */
  outputSource(signal: AbortSignal): Pick<Collection, 'from' | 'seenAs' | 'keeper' | 'maxBytes'> {
    const { task } = this.#folder
    if (!this.#confinement) return { from: task, keeper: keepInPlace(task, signal) }
    const { area, view, uid } = this.#confinement
    const keeper = keepCopies(task, (stats) => stats.uid === uid, { signal, mayConsume: true })
    return { from: area.task, seenAs: view.task, keeper, maxBytes: this.limits?.maxBytes }
  }

  /** Never rejects. */
  async remove(): Promise<void> {
    if (this.#enteredFd !== undefined) closeSync(this.#enteredFd)
    this.limits?.disarm()
    await this.#shortPath.remove()
    if (!isOwnersTask(this.#launch.origin)) await removeArea(this.#folder)
    if (this.#confinement) release(this.#confinement)
  }

  get #view(): View {
    return this.#confinement?.view ?? workersView(this.#folder)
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

/** To a program, a file that the sandbox hides is missing, and it says so. */
function withHiddenFile(verdict: Verdict, stderr: TaskLog, { locate }: View): Verdict {
  if (verdict.result !== 'failed') return verdict
  const complaints = stderr
    .lastWords()
    .split('\n')
    .filter((line) => /no such file|not found|does not exist/i.test(line))
  const paths = complaints.flatMap((line) => line.match(/(?<![\w./-])\/[^\s'"`:,()]+/g) ?? [])
  const hidden = paths.findLast((path) => !/^\/(proc|dev|sys)\//.test(path) && locate(normalize(path)) === NOWHERE)
  return hidden ? { ...verdict, reason: `${verdict.reason}; ${notShown(hidden)}` } : verdict
}
