/**
 * A short path to a task's $TMPDIR, since programs make sockets there, and a socket's path has about 100 bytes.
 * It is a link to the workspace, so the files stay on the site's disk, and $TMPDIR itself is a real folder.
 */
import { randomUUID } from 'node:crypto'
import { lstatSync, symlinkSync, unlinkSync } from 'node:fs'
import { lutimes } from 'node:fs/promises'
import { resolve } from 'node:path'
import type { Outcome } from '../../../protocols/outcome.ts'
import { orElse } from '../../base/errors.ts'

/** Systems clear away what has lain in /tmp for days. */
const TOUCH_MS = 3_600_000
const SHORT_MS = 50
const MOST_JOBS = 256

/** It is random, so that no other account can make it first. */
export function newLinkPath(): string {
  return `/tmp/pb-${randomUUID().slice(-12)}`
}

/** Synchronous, as handing the call to another thread would cost a short task more than the call does. */
export function removeLink(link: string): void {
  orElse(undefined, () => unlinkSync(link))
}

/** Returns a function that removes the link again. */
export function makeLink(link: string, workspace: string): () => void {
  symlinkSync(resolve(workspace), link)
  const touching = setInterval(() => lutimes(link, new Date(), new Date()).catch(() => {}), TOUCH_MS)
  return () => {
    clearInterval(touching)
    removeLink(link)
  }
}

/**
 * One link to the folder that holds all workspaces. It makes a longer path, so it serves only a job whose last task
 * was so short that a link of its own would be a good part of its cost.
 */
export class SharedLink {
  readonly #folder: string
  readonly #shortJobs = new Set<string>()
  #link: { path: string; inode: number; remove(): void } | undefined

  constructor(folder: string) {
    this.#folder = folder
  }

  /** Call when a task of the job has ended. */
  note(job: string | undefined, { result, ranMs = Infinity }: Outcome): void {
    if (job === undefined) return
    if (this.#shortJobs.size >= MOST_JOBS) this.#shortJobs.clear()
    if (result === 'succeeded' && ranMs < SHORT_MS) this.#shortJobs.add(job)
    else this.#shortJobs.delete(job)
  }

  /** Undefined if the job's task is to have a link of its own. */
  pathFor(job: string | undefined): string | undefined {
    if (job === undefined || !this.#shortJobs.has(job)) return undefined
    // Once it has been cleared away, any account could make another of its name.
    const found = this.#link && lstatSync(this.#link.path, { throwIfNoEntry: false })
    if (!found || found.ino !== this.#link?.inode || found.uid !== process.getuid?.()) {
      this.remove()
      const path = newLinkPath()
      this.#link = { path, remove: makeLink(path, this.#folder), inode: lstatSync(path).ino }
    }
    return this.#link?.path
  }

  remove(): void {
    this.#link?.remove()
    this.#link = undefined
  }
}
