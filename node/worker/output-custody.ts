/** Puts an output file out of its task's reach. The node will link it into its store, so nothing may change it later. */
import { randomUUID } from 'node:crypto'
import { constants, mkdirSync, type Stats } from 'node:fs'
import { chmod, copyFile, rename } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { type PinnedEntry, unlock } from '../files/pinned-walk.ts'

export interface Custody {
  /** Tells the task's files from other people's that came there by a hard link. */
  isTasks(stats: Stats): boolean
  /** Resolves to where the file now lies, at its own path under the attempt's `task` folder. */
  secure(found: PinnedEntry): Promise<string>
}

/** For a task of the site's owner, which worked in `root` itself. */
export function inPlace(root: string): Custody {
  return {
    isTasks: () => true,
    async secure(found) {
      const path = join(root, String(found.path))
      unlock(found, 0o400)
      if (found.stats.nlink === 1) return path
      await chmod(dirname(path), 0o700)
      const copy = join(dirname(path), randomUUID())
      await copyFile(found.pin, copy, constants.COPYFILE_FICLONE)
      await rename(copy, path)
      return path
    },
  }
}

/**
 * For an isolated task: the files are copied to a folder that no task has seen. Nothing rests on its processes being
 * gone: one that lived on, or an accomplice that was handed its descriptors, can change only the originals.
 */
export function copiedTo(root: string, isTasks: Custody['isTasks']): Custody {
  return {
    isTasks,
    async secure(found) {
      const copy = join(root, String(found.path))
      mkdirSync(dirname(copy), { recursive: true })
      unlock(found, 0o400)
      await copyFile(found.pin, copy, constants.COPYFILE_FICLONE)
      // Set-user-id bits must not pass to a file that is now this process's.
      await chmod(copy, 0o644)
      return copy
    },
  }
}
