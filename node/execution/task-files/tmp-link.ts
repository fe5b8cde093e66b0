/**
 * A short way to a task's $TMPDIR, since programs make sockets there, and a socket's path has about 100 bytes.
 * It is a link to the folder above, so the files stay on the site's disk, and $TMPDIR itself is a real folder.
 */
import { randomBytes } from 'node:crypto'
import { symlinkSync } from 'node:fs'
import { lutimes, unlink } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'

/** Systems clear away what has lain in /tmp for days. */
const TOUCH_MS = 3_600_000

/** Nobody can guess it, and so be there first. */
export function newLinkPath(): string {
  return `/tmp/pb-${randomBytes(6).toString('hex')}`
}

export function removeLink(link: string): Promise<void> {
  return unlink(link).catch(() => {})
}

export class ShortPath {
  readonly link = newLinkPath()
  readonly tmp = `${this.link}/tmp`
  #touching: NodeJS.Timeout | undefined

  /** `tmp` is the task's own folder of that name. */
  make(tmp: string): void {
    symlinkSync(resolve(dirname(tmp)), this.link)
    this.#touching = setInterval(() => lutimes(this.link, new Date(), new Date()).catch(() => {}), TOUCH_MS)
  }

  async remove(): Promise<void> {
    clearInterval(this.#touching)
    if (this.#touching) await removeLink(this.link)
  }
}
