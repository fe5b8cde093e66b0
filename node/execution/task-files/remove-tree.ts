/** Deletes a folder whatever a task did to it. Links are removed, never followed. */
import { execFile } from 'node:child_process'
import { rm } from 'node:fs/promises'
import { promisify } from 'node:util'

const run = promisify(execFile)

/** Node's own removal spares a process, but stops at a locked folder, and at a path that is too long to name. */
export function removeTree(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true }).catch(() => removeUntrusted(path))
}

/** Node's own removal goes by paths, and would follow a folder that is swapped for a link under it. */
export async function removeUntrusted(dir: string): Promise<void> {
  const remove = (): Promise<unknown> => run('rm', ['-rf', '--', dir])
  await remove().catch(() => run('chmod', ['-R', 'u+rwx', '--', dir]).then(remove, remove))
}
