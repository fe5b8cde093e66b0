/**
 * Makes and removes the folders of attempts. Those of a short task that left them untouched are renamed for the next,
 * as making and removing them would add about a fifth to the worker's time for such a task.
 * Only a listing shows that a folder is empty. Its date does not, as `cp -a` and `tar` set that too. But one that
 * was listed as empty stays so while its ctime does: see watched-file.ts.
 */
import { lstatSync, mkdirSync, readdirSync, renameSync, unlinkSync } from 'node:fs'
import type { Outcome } from '../../../protocols/outcome.ts'
import { removeTree } from '../task-files/remove-tree.ts'
import { wouldShowChange } from '../task-files/watched-file.ts'
import { removeWorkspace } from '../task-files/workspace.ts'
import type { AttemptFolder } from './layout.ts'

/** A longer task may have handed its folder to a service, such as a container, that still writes there. */
const SHORT_MS = 50
/** Spares are removed after this long with no new one. */
const SPARE_MS = 250
/** A spare keeps its journal, which must not grow for ever. */
const MOST_USES = 500

/** What a folder's ctime was, since when, and whether it was listed late enough after that to be trusted. */
interface Listing {
  ctimeMs: number
  sinceMs: number
  isTrusted: boolean
}

export class Spool {
  /** Folders that wait to be used again, by their path. */
  readonly #spares = new Map<string, AttemptFolder>()
  readonly #removals = new Map<string, Promise<void>>()
  readonly #expiry = setTimeout(() => this.#removeSpares(), SPARE_MS).unref()
  /** How many attempts each folder has served. One from an earlier worker is not here, and is never used again. */
  readonly #uses = new WeakMap<AttemptFolder, number>()
  /** Of its task folder, $HOME and $TMPDIR. */
  readonly #listings = new WeakMap<AttemptFolder, Listing[]>()
  readonly #mostUses: number
  /** The permissions that a new folder has. */
  #mode: number | undefined

  /** `reuses` must be false where a task's process can escape, as that would go on writing in the next task's folder. */
  constructor({ reuses } = { reuses: true }) {
    this.#mostUses = reuses ? MOST_USES : 1
  }

  get isSettled(): boolean {
    return this.#removals.size === 0 && this.#spares.size === 0
  }

  async settle(): Promise<void> {
    await Promise.all(this.#removals.values())
    this.#removeSpares()
    await Promise.all(this.#removals.values())
  }

  /** Waits for an earlier folder of that name to go. */
  async make(folder: AttemptFolder): Promise<void> {
    await this.#removals.get(folder.root)
    // Its journal would speak for the new attempt of that name.
    if (this.#spares.delete(folder.root)) await this.#dispose(folder, undefined)
    if (this.#renameSpare(folder)) return
    for (const dir of [folder.root, folder.task, folder.home, folder.tmp]) mkdirSync(dir)
    this.#mode ??= lstatSync(folder.task).mode
    this.#uses.set(folder, 1)
  }

  /** Once the attempt, if there is one, has its outcome. */
  remove(folder: AttemptFolder, outcome?: Promise<Outcome>): void {
    const removal = Promise.resolve(outcome).then((ended) => this.#dispose(folder, ended))
    this.#removals.set(folder.root, removal)
    void removal.then(() => this.#removals.get(folder.root) === removal && this.#removals.delete(folder.root))
  }

  async #dispose(folder: AttemptFolder, outcome: Outcome | undefined): Promise<void> {
    const wasShort = outcome?.result === 'succeeded' && (outcome.ranMs ?? Infinity) < SHORT_MS
    if (wasShort && this.#usesOf(folder) < this.#mostUses) {
      this.#spares.set(folder.root, folder)
      this.#expiry.refresh()
      return
    }
    await removeWorkspace(folder.isolated)
    await removeTree(folder.root).catch((error) => console.error(`cannot remove ${folder.root}: ${error}`))
  }

  #usesOf(folder: AttemptFolder): number {
    return this.#uses.get(folder) ?? Infinity
  }

  /** Removes the logs and the like. False if the task left anything in its folders, or changed them. */
  #clean({ root, task, home, tmp, journal }: AttemptFolder, listings: Listing[]): boolean {
    if (lstatSync(root).mode !== this.#mode) return false
    for (const [at, dir] of [task, home, tmp].entries()) {
      const { mode, ctimeMs } = lstatSync(dir)
      if (mode !== this.#mode) return false
      const before = listings[at]?.ctimeMs === ctimeMs ? listings[at] : undefined
      if (before?.isTrusted) continue
      const sinceMs = before?.sinceMs ?? performance.now()
      listings[at] = { ctimeMs, sinceMs, isTrusted: wouldShowChange(ctimeMs, performance.now() - sinceMs) }
      if (readdirSync(dir).length > 0) return false
    }
    const lasting = [task, home, tmp, journal]
    for (const name of readdirSync(root)) if (!lasting.includes(`${root}/${name}`)) unlinkSync(`${root}/${name}`)
    return true
  }

  /** Spares are cleaned one by one as they are needed, so that no start waits for more than one. */
  #renameSpare(folder: AttemptFolder): boolean {
    const [spare] = this.#spares.values()
    if (!spare) return false
    this.#spares.delete(spare.root)
    try {
      const listings = this.#listings.get(spare) ?? []
      if (this.#clean(spare, listings)) {
        this.#listings.set(folder, listings)
        renameSync(spare.root, folder.root)
        this.#uses.set(folder, this.#usesOf(spare) + 1)
        return true
      }
    } catch {
      // Its task removed a part of it, or locked one.
    }
    this.remove(spare)
    return false
  }

  #removeSpares(): void {
    for (const spare of this.#spares.values()) this.remove(spare)
    this.#spares.clear()
  }
}
