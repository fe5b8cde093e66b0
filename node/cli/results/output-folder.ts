/**
 * A local folder that receives outputs. Their paths were chosen by a task at another site, so each is checked,
 * and nothing is written through a link that lies in the folder.
 */
import { chmod, lstat, mkdir } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { isInsidePath } from '../../../protocols/files.ts'
import type { OutputFile } from '../../client/index.ts'
import { ActionError, errorCode } from '../../errors.ts'
import { hashFile } from '../../files/hash-file.ts'

const ELSEWHERE = 'move it away, or fetch to another folder'

export class OutputFolder {
  files = 0
  bytes = 0
  /** Files that were there before, with other content. */
  replaced = 0
  readonly #root: string

  constructor(root: string) {
    this.#root = root
  }

  /** A file that is already there and whole is not downloaded again, so a second fetch resumes the first. */
  async receive(file: OutputFile, download: (toFile: string) => Promise<void>): Promise<void> {
    if (!isInsidePath(file.path)) {
      throw new ActionError(`the output "${file.path}" would lie outside ${this.#root}: tell the node's administrator`)
    }
    await this.#makeFolder(dirname(file.path))
    const target = join(this.#root, file.path)
    const before = await lstat(target).catch((error) =>
      errorCode(error) === 'ENOENT' ? undefined : Promise.reject(error),
    )
    if (before && !before.isFile()) throw new ActionError(`${target} is in the way, as a link or folder: ${ELSEWHERE}`)
    if (before?.size !== file.sizeBytes || (await hashFile(target)).sha256 !== file.sha256) {
      await download(target)
      if (before) this.replaced++
    }
    if (file.executable) {
      const { mode } = await lstat(target)
      await chmod(target, mode | ((mode & 0o444) >> 2))
    }
    this.files++
    this.bytes += file.sizeBytes
  }

  async #makeFolder(path: string): Promise<void> {
    await mkdir(this.#root, { recursive: true })
    let folder = this.#root
    for (const part of path === '.' ? [] : path.split('/')) {
      folder = join(folder, part)
      await mkdir(folder).catch(async (error) => {
        if (errorCode(error) !== 'EEXIST') throw error
        if (!(await lstat(folder)).isDirectory()) {
          throw new ActionError(`${folder} is in the way, as a link or file: ${ELSEWHERE}`)
        }
      })
    }
  }
}
