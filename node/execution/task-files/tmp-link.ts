/**
 * A short path to a task's $TMPDIR, since programs make sockets there, and a socket's path has about 100 bytes.
 * It is a link to the workspace, so the files stay on the site's disk, and $TMPDIR itself is a real folder.
 */
import { randomUUID } from 'node:crypto'
import { symlinkSync, unlinkSync } from 'node:fs'
import { lutimes } from 'node:fs/promises'
import { resolve } from 'node:path'
import { orElse } from '../../base/errors.ts'

/** Systems clear away what has lain in /tmp for days. */
const TOUCH_MS = 3_600_000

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
