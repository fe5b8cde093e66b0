/** Puts an output file where its task cannot change it any more, as the node will hard-link it into its store. */

import { randomUUID } from 'node:crypto'
import { constants, createWriteStream, type Stats } from 'node:fs'
import { chmod, copyFile, mkdir, open, rename, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { type PinnedEntry, unlock } from '../../files/pinned-walk.ts'
import { freeBytes, retryWhileDiskFull } from './disk-space.ts'

/** A copy that would leave less than this free would take the space that running tasks need. */
const SPARE_BYTES = 256 * 2 ** 20
const PART_BYTES = 4 * 2 ** 20

interface Copying {
  /** Ends a wait for space on a full disk. */
  signal?: AbortSignal
  /** The originals may be truncated while they are copied, as nobody will collect them a second time. */
  mayConsume?: boolean
}

export interface OutputKeeper {
  /** Tells the task's files from other people's that came there by a hard link. */
  isTasks(stats: Stats): boolean
  /** Resolves to where the file now lies, at its own path under the attempt's `task` folder. */
  keep(found: PinnedEntry): Promise<string>
}

/** For a task of the site's owner, which worked in `root` itself. */
export function keepInPlace(root: string, signal?: AbortSignal): OutputKeeper {
  return {
    isTasks: () => true,
    async keep(found) {
      const path = join(root, String(found.path))
      unlock(found, 0o400)
      if (found.stats.nlink === 1) return path
      await chmod(dirname(path), 0o700)
      const copy = join(dirname(path), randomUUID())
      await retryWhileDiskFull(() => copyFile(found.pin, copy, constants.COPYFILE_FICLONE), signal)
      await rename(copy, path)
      return path
    },
  }
}

/**
 * For an isolated task: the files are copied to a folder that no task has seen. Nothing rests on its processes being
 * gone: one that lived on, or another that was handed its descriptors, can change only the originals.
 */
export function keepCopies(
  root: string,
  isTasks: OutputKeeper['isTasks'],
  { signal, mayConsume }: Copying = {},
): OutputKeeper {
  return {
    isTasks,
    async keep(found) {
      const copy = join(root, String(found.path))
      await retryWhileDiskFull(() => mkdir(dirname(copy), { recursive: true }), signal)
      unlock(found, 0o400)
      const isTight = freeBytes(root) < found.stats.size + SPARE_BYTES
      if (mayConsume && isTight && found.stats.nlink === 1) await moveInParts(found, copy, signal)
      else await retryWhileDiskFull(() => copyFile(found.pin, copy, constants.COPYFILE_FICLONE), signal)
      // Set-user-id bits must not pass to a file that is now this process's.
      await chmod(copy, 0o644)
      return copy
    },
  }
}

/** From the end, cutting the original as it goes, so that the disk need not hold the file twice. */
async function moveInParts(found: PinnedEntry, to: string, signal?: AbortSignal): Promise<void> {
  unlock(found, 0o600)
  const original = await open(found.pin, 'r+')
  try {
    await retryWhileDiskFull(() => writeFile(to, ''), signal)
    for (let end = found.stats.size; end > 0; end -= PART_BYTES) {
      const start = Math.max(0, end - PART_BYTES)
      const { buffer } = await original.read(Buffer.alloc(end - start), 0, end - start, start)
      await original.truncate(start)
      await retryWhileDiskFull(() => pipeline([buffer], createWriteStream(to, { flags: 'r+', start })), signal)
    }
  } finally {
    await original.close()
  }
}
