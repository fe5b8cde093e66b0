/** Lists the code of editable installs that is copied into a task's folder, where its inputs leave room for it. */

import { readdirSync, statSync } from 'node:fs'
import { join, posix } from 'node:path'
import type { InputEntry } from '../../../protocols/files.ts'
import { barePath, isFolder, pathsTakenBy, withFoldersAbove } from '../../../protocols/tree.ts'
import { hashFile } from '../../files/hash-file.ts'
import { describeEntry } from '../../files/tree-entry.ts'

/** The code of an editable install that lies within a mount. It is copied there, so that the folder stays writable. */
export interface Project {
  /** On the host. */
  source: string
  /** In the task's folder. */
  path: string
}

interface CodeFile {
  entry: InputEntry
  /** On the host. */
  source: string
}

/** Links are left out, as those of software may lead anywhere. */
export async function listProjectCode(projects: Project[], inputs: InputEntry[]): Promise<CodeFile[]> {
  const code: CodeFile[] = []
  if (projects.length === 0) return code
  const taken = pathsTakenBy(inputs)
  const closed = new Set(inputs.filter((input) => input.shared || !isFolder(input)).map(barePath))
  const list = async (folder: string, inTask: string): Promise<void> => {
    if (withFoldersAbove(inTask).some((path) => closed.has(path))) return
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const [source, path] = [join(folder, entry.name), posix.join(inTask, entry.name)]
      if (entry.isDirectory()) await list(source, path)
      if (!entry.isFile() || taken.has(path)) continue
      taken.add(path)
      code.push({ entry: { ...describeEntry(path, statSync(source)), ...(await hashFile(source)) }, source })
    }
  }
  for (const { source, path } of projects) await list(source, path)
  return code
}
