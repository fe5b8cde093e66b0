/**
 * A short path to a task's $TMPDIR, since programs make sockets there, and a socket's path has about 100 bytes.
 * It is a link to the workspace, so the files stay on the site's disk, and $TMPDIR itself is a real folder.
 */
import { randomBytes } from 'node:crypto'
import { symlinkSync } from 'node:fs'
import { lutimes, unlink } from 'node:fs/promises'
import { resolve } from 'node:path'

/** Systems clear away what has lain in /tmp for days. */
const TOUCH_MS = 3_600_000

/** It is random, so that no other account can make it first. */
export function newLinkPath(): string {
  return `/tmp/pb-${randomBytes(6).toString('hex')}`
}

export function removeLink(link: string): Promise<void> {
  return unlink(link).catch(() => {})
}

/** Returns a function that removes the link again. */
export function makeLink(link: string, workspace: string): () => Promise<void> {
  symlinkSync(resolve(workspace), link)
  const touching = setInterval(() => lutimes(link, new Date(), new Date()).catch(() => {}), TOUCH_MS)
  return () => {
    clearInterval(touching)
    return removeLink(link)
  }
}
