/** Deletes a folder whatever a task did to its permissions. Links are removed, never followed. */
import { chmod, lstat, readdir, rm } from 'node:fs/promises'

const SLASH = Buffer.from('/')

export async function removeTree(path: string): Promise<void> {
  try {
    await rm(path, { recursive: true, force: true })
  } catch {
    await unlockFolders(Buffer.from(path))
    await rm(path, { recursive: true, force: true, maxRetries: 2 })
  }
}

/** Paths are bytes here, as a name need not be UTF-8. What cannot be unlocked is left for `rm` to complain of. */
async function unlockFolders(path: Buffer): Promise<void> {
  try {
    if (!(await lstat(path)).isDirectory()) return
    await chmod(path, 0o700)
    for (const name of await readdir(path, 'buffer')) await unlockFolders(Buffer.concat([path, SLASH, name]))
  } catch {}
}
