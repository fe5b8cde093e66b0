/**
 * A sandbox that runs one job's short tasks, one after another. It is set up as a single task would be, with the
 * launcher for its program. So its user id, cgroup, CPUs and caps are fixed before anything of the guest's runs,
 * and its limits are watched from outside for as long as it lives, between tasks too.
 */

import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, copyFileSync, fstatSync, mkdirSync, realpathSync, statSync } from 'node:fs'
import type { Duplex, Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { setTimeout as delay } from 'node:timers/promises'
import type { LogName } from '../../../protocols/files.ts'
import { isWithin } from '../../../protocols/mount-rules.ts'
import { orElse } from '../../base/errors.ts'
import type { UnixIds } from '../isolation/accounts.ts'
import type { Sandbox } from '../isolation/bubblewrap.ts'
import { LAUNCHER_COMMAND, ordersFor, type Task } from '../isolation/launcher.ts'
import { SandboxState } from '../isolation/sandbox-state.ts'
import { followedHostPathOf } from '../isolation/visibility.ts'
import type { LogPipe, OpenLogPipe } from '../processes/log-pipes.ts'
import { newMark } from '../processes/process-mark.ts'
import { identify, type ProcessIdentity, signalProcess } from '../processes/process-table.ts'
import type { Exit, KernelCounts } from '../processes/program.ts'
import { behindReaper } from '../processes/reaper.ts'
import { TaskProcesses, type Traits } from '../processes/task-processes.ts'
import { PAGE_KIB } from '../processes/usage-meter.ts'
import { KeptWorkspace } from '../task-files/kept-workspace.ts'
import { removeTree } from '../task-files/remove-tree.ts'
import { TICK_MS } from '../task-files/watched-file.ts'
import type { Verdict } from '../verdict.ts'
import { appendJournal } from './journal.ts'
import type { AttemptFolder } from './layout.ts'
import type { LocalPlan } from './local-plan.ts'
import { ReaperReport } from './reaper-report.ts'
import { TaskLog } from './task-log.ts'
import { TaskSetup } from './task-setup.ts'
import type { Watchers } from './task-start.ts'

/** A task that may have held more than this is measured exactly, which costs the sandbox. */
export const SMALL_MIB = 32
const START_MS = 2_000
const END_MS = 1_000
const MOST_SHELL_BYTES = 16 * 2 ** 20
/** After the logs, and the descriptors of the wrapper, the launcher and bubblewrap. */
const REPORT_FD = 6
const LOG_NAMES: LogName[] = ['stdout', 'stderr']
/** As bubblewrap reports a process that SIGKILL ended. */
const KILLED: Exit = { code: 137, signal: null }

export class KeptSandbox {
  readonly setup: TaskSetup
  readonly bornMs = performance.now()
  /** How many tasks it has started. */
  tasks = 0
  /** A limit that its watch found broken, or its launcher's end. */
  verdict: Verdict | undefined
  readonly #folder: AttemptFolder
  readonly #mark = newMark()
  readonly #pipes: { pipe: LogPipe; mode: number }[] = []
  #child: ChildProcess | undefined
  #exited: Promise<unknown> = Promise.resolve()
  #launcher: ProcessIdentity | undefined
  #state: SandboxState | undefined
  #workspace: KeptWorkspace | undefined
  /** Those of the task that is running. */
  #tenant: Watchers | undefined
  #lastTask: Task | undefined
  #lastCounts: KernelCounts | undefined
  #report: ReaperReport | undefined
  #heard = ''
  #onAnswer: ((answer: string | undefined) => void) | undefined
  #isAlone = true
  #killed: Promise<void> | undefined

  /** `plan` is that of any of its tasks, with its workspace in `folder`. */
  constructor(plan: LocalPlan & { sandbox: Sandbox }, folder: AttemptFolder) {
    const sandbox = { ...plan.sandbox, launcher: `${folder.root}/launcher` }
    const launcher = { command: LAUNCHER_COMMAND, cwd: '/', env: {}, script: undefined }
    this.setup = new TaskSetup({ ...plan, ...launcher, sandbox }, folder)
    this.#folder = folder
  }

  get workspace(): KeptWorkspace {
    return this.#workspace as KeptWorkspace
  }

  /** What a later worker needs to find its processes. */
  get traits(): Traits & { leader?: ProcessIdentity } {
    return { mark: this.#mark, ...this.setup.traits, leader: this.#launcher }
  }

  get isAlive(): boolean {
    return this.#killed === undefined
  }

  /** Whether the last task's end left no process but the launcher. */
  get isAlone(): boolean {
    return this.#isAlone
  }

  /** Call `remove` if it rejects. */
  async start(name: string, openLogPipe: OpenLogPipe): Promise<void> {
    const { setup } = this
    const folder = this.#folder
    const sandbox = setup.plan.sandbox as Sandbox & { launcher: string }
    mkdirSync(folder.root)
    copyShell(sandbox)
    setup.create(name, { stdout: new TaskLog(folder.stdout), stderr: new TaskLog(folder.stderr) })
    const program = await setup.complete(new Map())
    const { command, cwd, env } = setup.isReaped ? behindReaper(program, REPORT_FD) : program
    const { uid } = setup.ids as UnixIds
    this.#workspace = new KeptWorkspace(setup.plan.workspace)
    for (const log of LOG_NAMES) {
      const pipe = openLogPipe((chunk) => (this.#tenant ? this.#tenant.print(log, chunk) : void this.kill()), uid)
      this.#pipes.push({ pipe, mode: fstatSync(pipe.writeFd).mode })
    }
    appendJournal(folder, this.traits)
    const [file = '', ...args] = command
    const fds = [...this.#pipes.map(({ pipe }) => pipe.writeFd), ...setup.arm()]
    this.#report = setup.isReaped ? new ReaperReport(openLogPipe) : undefined
    const stdio: StdioOptions = ['ignore', ...fds, 'pipe', 'pipe', this.#report?.pipe.writeFd]
    const child = spawn(file, args, { cwd, env, detached: true, stdio })
    if (child.pid === undefined) throw (await once(child, 'error'))[0]
    this.#child = child
    this.#exited = once(child, 'exit')
    void this.#exited.then(() => this.kill())
    this.#channel
      .setEncoding('latin1')
      .on('data', (chunk) => this.#hear(chunk))
      .on('error', () => this.kill())

    const impatience = setTimeout(() => void this.kill(), START_MS)
    const [info, answer] = await Promise.all([
      text(child.stdio.at(5) as Readable).then((json) => this.#adopt(json)),
      this.#answer(),
    ])
    clearTimeout(impatience)
    if (!info || answer !== 'ready') throw new Error('its launcher did not start')
    this.#state = new SandboxState(info.pid, { uid, hasOwnNetwork: !sandbox.network })
    await this.#workspace.noteMountPoints()
    await delay(TICK_MS + 1)
    if (!this.isAlive) throw new Error('its launcher ended')
  }

  /** Resolves once the task's first process has ended, or the launcher has. */
  async run(task: Task, tenant: Watchers): Promise<Exit> {
    this.tasks++
    this.#tenant = tenant
    this.#isAlone = false
    this.#lastCounts = undefined
    const answered = this.#answer()
    this.#channel.write(ordersFor(task, this.#lastTask))
    this.#lastTask = task
    const [, code, left] = /^(\d{1,3})( left)?$/.exec((await answered) ?? '') ?? []
    const state = this.#state as SandboxState
    const counted = code === undefined ? undefined : orElse(undefined, () => state.countTask())
    if (!counted) {
      this.verdict ??= { result: 'fault', reason: 'the sandbox ended under the task' }
      void this.kill()
      return KILLED
    }
    this.#isAlone = !left && orElse(false, () => state.isLauncherAlone)
    this.#lastCounts = counted
    return { code: Number(code), signal: null, counted }
  }

  /**
   * The kernel tells the peak of the launcher's children only when that ends. So a task that has touched many pages is
   * the sandbox's last, and as those before it were small, the peak is its own.
   */
  async lastCounts(): Promise<KernelCounts | undefined> {
    const [counts, report] = [this.#lastCounts, this.#report]
    if (!counts || !report || PAGE_KIB * (counts.pageFaults ?? 0) < 1024 * SMALL_MIB) return counts
    await this.kill()
    report.pipe.flush()
    return { ...counts, largestKiB: report.counted?.largestKiB }
  }

  /** Those of its task. */
  processes(): TaskProcesses {
    return new TaskProcesses({ mark: this.#mark }, this.#launcher && { ...this.#launcher, isLauncher: true })
  }

  /** Gives the task the rest of its logs. */
  closeLogs(): void {
    for (const { pipe } of this.#pipes) pipe.flush()
    this.#tenant = undefined
  }

  /** Whether the next task would find nothing of the one that started at `startMs`. */
  clear(startMs: number): boolean {
    if (!this.isAlive || !this.#isAlone || this.verdict) return false
    return orElse(
      false,
      () =>
        this.#state?.isUnchangedSince(startMs) === true &&
        this.#pipes.every(({ pipe, mode }) => fstatSync(pipe.writeFd).mode === mode) &&
        this.workspace.clear(startMs),
    )
  }

  /** The kernel ends every process of a sandbox with its first. Never rejects. */
  kill(): Promise<void> {
    this.#killed ??= this.#endProcesses().catch(console.error)
    this.#onAnswer?.(undefined)
    return this.#killed
  }

  /** Call once. Never rejects. */
  async remove(): Promise<void> {
    await this.kill()
    for (const stream of this.#child?.stdio ?? []) stream?.destroy()
    for (const { pipe } of this.#pipes) pipe.close()
    this.#report?.pipe.close()
    this.#state?.close()
    this.#workspace?.close()
    await this.setup.remove()
    await removeTree(this.#folder.root).catch((error) => console.error(`cannot remove ${this.#folder.root}: ${error}`))
  }

  get #channel(): Duplex {
    return this.#child?.stdio[4] as Duplex
  }

  /** bubblewrap names the launcher's process before that runs anything of the sandbox's. */
  #adopt(json: string): ProcessIdentity | undefined {
    const launcher = orElse(undefined, () => identify(JSON.parse(json)['child-pid']))
    if (!launcher) return undefined
    this.#launcher = launcher
    if (!this.isAlive) signalProcess(launcher, 'SIGKILL')
    appendJournal(this.#folder, { leader: launcher })
    this.setup.limits?.watch(new TaskProcesses({ mark: this.#mark }, launcher), (verdict) => {
      this.verdict ??= verdict
      if (this.#tenant) this.#tenant.onBroken(verdict)
      else void this.kill()
    })
    return launcher
  }

  /** Undefined once the sandbox is killed. */
  #answer(): Promise<string | undefined> {
    return new Promise((resolve) => {
      this.#onAnswer = resolve
      if (!this.isAlive) resolve(undefined)
    })
  }

  #hear(chunk: string): void {
    if (!this.isAlive) return
    const onAnswer = this.#onAnswer
    this.#heard += chunk
    if (!onAnswer || this.#heard.length > '255 left\n'.length) return void this.kill()
    if (!this.#heard.endsWith('\n')) return
    onAnswer(this.#heard.slice(0, -1))
    this.#heard = ''
    this.#onAnswer = undefined
  }

  async #endProcesses(): Promise<void> {
    const child = this.#child
    if (!child) return
    if (this.#launcher) signalProcess(this.#launcher, 'SIGKILL')
    const hasEnded = this.#launcher && (await Promise.race([this.#exited, delay(END_MS, false, { ref: false })]))
    if (hasEnded) return
    const isRunning = child.exitCode === null && child.signalCode === null
    await new TaskProcesses(this.traits, isRunning ? identify(child.pid as number) : undefined).end()
  }
}

/** The sandbox's own /bin/sh, as a file that can be run but not read. A guest's link may not lead to any other of the machine's files. */
function copyShell(sandbox: Sandbox & { launcher: string }): void {
  const shell = realpathSync.native(followedHostPathOf('/bin/sh', sandbox) ?? '')
  const trees = [sandbox.image ?? [], (sandbox.software ?? []).map(({ source }) => source)].flat()
  const isAllowed =
    shell === realpathSync.native('/bin/sh') || trees.some((tree) => isWithin(shell, realpathSync.native(tree)))
  if (!isAllowed || statSync(shell).size > MOST_SHELL_BYTES) throw new Error('it has no /bin/sh that can be copied')
  mkdirSync(sandbox.launcher)
  copyFileSync(shell, `${sandbox.launcher}/sh`)
  chmodSync(`${sandbox.launcher}/sh`, 0o111)
  chmodSync(sandbox.launcher, 0o755)
}
