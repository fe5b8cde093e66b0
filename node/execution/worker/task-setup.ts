/**
 * Carries out a launch plan on a worker: makes the task's workspace, account, sandbox and limits, and removes them again.
 * The methods are in the order of their use. For the owner's task without limits, most have nothing to do.
 */

import { chmodSync, closeSync, fstatSync, openSync, writeFileSync } from 'node:fs'
import { isWithin } from '../../../protocols/mount-rules.ts'
import {
  isRoot,
  ownKeyringPrefix,
  returnUid,
  switchUidPrefix,
  switchUserPrefix,
  takeUid,
  type UnixIds,
} from '../isolation/accounts.ts'
import { hasOwnPrograms, SANDBOX_WORKSPACE, sandboxScript } from '../isolation/bubblewrap.ts'
import { LOAD_DRIVER } from '../isolation/gpu-devices.ts'
import type { CoveredFolder } from '../isolation/software-view.ts'
import { blameMovedFolder, softwareView } from '../isolation/software-view.ts'
import { signalName } from '../processes/process-table.ts'
import type { Program } from '../processes/program.ts'
import { hasReaper } from '../processes/reaper.ts'
import type { Traits } from '../processes/task-processes.ts'
import { attachingPrefix } from '../task-files/attachments.ts'
import { noteStats, type Staged } from '../task-files/inputs.ts'
import { keepCopies, keepInPlace } from '../task-files/output-keeper.ts'
import type { Collection } from '../task-files/outputs.ts'
import { makeLink } from '../task-files/tmp-link.ts'
import { handOver, makeWorkspace, removeWorkspace } from '../task-files/workspace.ts'
import type { Verdict } from '../verdict.ts'
import type { Logs } from './attempt.ts'
import type { AttemptFolder } from './layout.ts'
import type { LocalPlan } from './local-plan.ts'
import { explainHiddenFile } from './program-check.ts'
import { TaskLimits } from './task-limits.ts'
import type { TaskLog } from './task-log.ts'
import { WRAPPERS_PATH, wrap } from './wrapped-program.ts'

const WORKERS_IDS = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 }

export class TaskSetup {
  readonly plan: LocalPlan
  limits: TaskLimits | undefined
  /** Whether its program is to be started behind a reaper. */
  readonly isReaped: boolean
  readonly #folder: AttemptFolder
  readonly #isIsolated: boolean
  /** A user id that this attempt has to itself, so that every process with it is the task's. Only root can give one. */
  #ownUid: number | undefined
  /** The descriptor of a file that stays empty unless the task gets as far as its own program. */
  #enteredFd: number | undefined
  #covered: CoveredFolder[] | undefined
  #removeTmpLink: (() => void) | undefined

  constructor(plan: LocalPlan, folder: AttemptFolder, { lacksCounts = false } = {}) {
    this.plan = plan
    this.isReaped = (lacksCounts || plan.sandbox !== undefined) && hasReaper(WRAPPERS_PATH)
    this.#folder = folder
    this.#isIsolated = plan.account.kind !== 'runner'
  }

  /** Whom an isolated task runs as. */
  get ids(): UnixIds | undefined {
    if (this.#ownUid !== undefined) return { uid: this.#ownUid, gid: this.#ownUid }
    return this.#isIsolated ? (this.plan.user ?? WORKERS_IDS) : undefined
  }

  get traits(): Omit<Traits, 'mark'> {
    return { uid: this.#ownUid, cgroup: this.limits?.cgroup?.paths }
  }

  /** Call before the inputs are staged. `name` is its cgroup's. */
  create(name: string, logs: Logs): void {
    const { account, workspace, script } = this.plan
    if (this.#isIsolated) makeWorkspace(workspace, this.#folder.isolated)
    if ('uids' in account && isRoot()) this.#ownUid = takeUid(account.uids)
    if (script !== undefined) writeFileSync(workspace.script, script, { mode: 0o700 })
    this.limits = TaskLimits.of(name, this.plan, logs)
  }

  /** Gives the task its files, once they are all there. Resolves to what is to be started. */
  async complete(staged: Staged): Promise<Program> {
    const { plan, limits, ids } = this
    const intoCgroup = limits?.cgroup?.prefix ?? []
    const attaching = plan.sandbox ? [] : attachingPrefix(plan.files.attached, plan.workspace.task)
    if (!ids)
      return this.#isWrapped
        ? wrap(plan, [...intoCgroup, ...attaching, ...this.#sandbox(), ...this.#view()], false)
        : plan
    if (isRoot()) {
      await handOver(plan.workspace, ids.uid, ids.gid)
      noteStats(plan.workspace.task, staged)
    }
    const ontoCpus = limits?.cpuSet?.prefix ?? []
    // A user may be running other things under their account, which would count against the caps.
    const caps = plan.user ? [] : (limits?.caps ?? [])
    return wrap(plan, [...intoCgroup, ...ontoCpus, ...attaching, ...this.#withCaps(this.#isolate(ids.uid), caps)], true)
  }

  /** Call once the traits are in the journal. Returns the descriptors that the program needs after its logs. */
  arm(): number[] {
    const { tmpLink, sharedLink, workspace } = this.plan
    this.limits?.arm()
    if (tmpLink && !sharedLink) this.#removeTmpLink = makeLink(tmpLink, workspace.root)
    if (!this.#isWrapped) return []
    this.#enteredFd = openSync(`${this.#folder.root}/entered`, 'w', 0o600)
    return [this.#enteredFd]
  }

  /** Why a task that exited with `own` really ended. Call once its processes are gone. */
  async trueCause(own: Verdict, stderr: TaskLog): Promise<Verdict> {
    const broken = await this.limits?.checkLast()
    if (broken) return broken
    if (this.#enteredFd !== undefined && fstatSync(this.#enteredFd).size === 0) {
      return { result: 'fault', reason: `cannot confine the task: ${stderr.firstWords() || 'no cause was given'}` }
    }
    return this.explain(own, stderr)
  }

  /** Adds to a task's own failure what its sandbox or software may have had to do with it. */
  explain(own: Verdict, stderr: TaskLog): Verdict {
    const { sandbox, view } = this.plan
    if (!(sandbox || view) || own.result !== 'failed') return blameMovedFolder(own, this.#covered)
    const hiddenFile = sandbox && explainHiddenFile(stderr.lastWords(), sandbox)
    const reason = `${own.reason}${likelySignal(own)}${hiddenFile ? `; ${hiddenFile}` : ''}`
    return blameMovedFolder({ ...own, reason }, this.#covered)
  }

  /** Where the task left its outputs, and how they come to lie in the attempt's own `task` folder. */
  outputSource(
    signal: AbortSignal,
    folder = this.#folder,
  ): Pick<Collection, 'from' | 'seenAs' | 'keeper' | 'maxBytes'> {
    const { plan, ids } = this
    const from = plan.workspace.task
    const seenAs = plan.sandbox && `${SANDBOX_WORKSPACE}/task`
    if (!ids) return { from, seenAs, keeper: keepInPlace(from, signal) }
    const keeper = keepCopies(folder.task, (stats) => stats.uid === ids.uid, { signal, mayConsume: true })
    return { from, seenAs, keeper, maxBytes: this.limits?.maxBytes }
  }

  /** Never rejects. */
  async remove(): Promise<void> {
    if (this.#enteredFd !== undefined) closeSync(this.#enteredFd)
    this.limits?.disarm()
    this.#removeTmpLink?.()
    if (this.#isIsolated) await removeWorkspace(this.#folder.isolated)
    if (this.#ownUid !== undefined) returnUid(this.#ownUid)
  }

  /**
   * The caps are set last, so that they count the task's processes alone. But a task that brings its own programs
   * could bring its own prlimit, so there they are set first: by root, or else in a user namespace, which counts apart.
   */
  #withCaps(isolation: string[], caps: string[]): string[] {
    const { sandbox } = this.plan
    if (!sandbox || !hasOwnPrograms(sandbox, WRAPPERS_PATH)) return [...isolation, ...caps]
    return [...(isRoot() ? [] : ['bwrap', '--dev-bind', '/', '/', '--']), ...caps, ...isolation]
  }

  /** What goes before a command to drop the worker's rights. */
  #isolate(uid: number): string[] {
    const { sandbox, user, gpus, view } = this.plan
    if (sandbox) return this.#sandbox()
    if (!user) return [...(gpus ? LOAD_DRIVER : []), ...switchUidPrefix(uid), ...ownKeyringPrefix()]
    const asUser = [...switchUserPrefix(user), ...ownKeyringPrefix()]
    if (!view) return asUser
    // The user cannot enter the site's folder, so root first mounts the trees in the workspace, where they cover nothing.
    const sources = [...new Set(view.flatMap(({ source, isWritable }) => (isWritable ? [] : source)))]
    const at = (path: string): string => {
      const number = sources.findIndex((source) => isWithin(path, source))
      return `${this.plan.workspace.root}/software-${number}${path.slice(sources[number]?.length)}`
    }
    const handOver = [
      'bwrap',
      '--dev-bind',
      '/',
      '/',
      ...sources.flatMap((source) => ['--ro-bind', source, at(source)]),
      '--',
    ]
    return [...handOver, ...asUser, ...this.#view({ uid, at })]
  }

  #view(options?: Parameters<typeof softwareView>[1]): string[] {
    if (!this.plan.view) return []
    const { prefix, covered } = softwareView(this.plan.view, options)
    this.#covered = covered
    return prefix
  }

  /** Writes the sandbox's files, if there is one. */
  #sandbox(): string[] {
    const { sandbox, user, gpus } = this.plan
    if (!sandbox) return []
    const start = { dir: this.#folder.root, gpus, starter: WORKERS_IDS, uid: user?.uid ?? this.#ownUid, gid: user?.gid }
    const { files, prefix } = sandboxScript(sandbox, start)
    for (const [file, content] of Object.entries(files)) {
      writeFileSync(file, content)
      chmodSync(file, 0o644)
    }
    return prefix
  }

  get #isWrapped(): boolean {
    const { sandbox, view, files } = this.plan
    if (this.isReaped) return true
    return this.#isIsolated || files.attached.length > 0 || (sandbox ?? view ?? this.limits?.cgroup) !== undefined
  }
}

/** As a shell does, bubblewrap turns a signal into an exit code, which a program can also choose. */
function likelySignal({ exitCode = 0 }: Verdict): string {
  const signal = signalName(exitCode - 128)
  return signal ? ` (signal ${signal}, most likely)` : ''
}
