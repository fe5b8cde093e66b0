/** The files that came with a form, as though they lay in one folder at `/`. No path leads from here to a disk. */
import { basename, dirname, posix } from 'node:path'
import picomatch from 'picomatch'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { barePath, foldersAbove, pathsTakenBy } from '../../../protocols/tree.ts'
import { append } from '../../../src/model/collections/multimap.ts'
import { siteFolder } from '../../base/site-folder.ts'
import type { FoundInput, InputFiles } from '../drafts/input-listing.ts'

export const UPLOAD_FOLDER = '/'

const SITE = siteFolder(UPLOAD_FOLDER)

export class UploadedFiles implements InputFiles {
  /** The paths of those that an input has named. */
  readonly named = new Set<string>()
  /** Under its own path, and under that of each folder above it. */
  readonly #below = new Map<string, SpecInput[]>()

  constructor(files: SpecInput[]) {
    for (const file of files) {
      for (const path of ['', ...foldersAbove(file.path), barePath(file)]) append(this.#below, `/${path}`, file)
    }
  }

  expand(path: string): string {
    return path
  }

  has(path: string): boolean {
    return this.#below.has(path)
  }

  matching(glob: string): string[] {
    const tidy = posix.normalize(glob).replace(/\/$/, '')
    // A sweep asks once for each task, so only the folder that the glob starts in is searched.
    const files = this.#below.get(posix.join(UPLOAD_FOLDER, picomatch.scan(tidy, { unescape: true }).base)) ?? []
    const paths = pathsTakenBy(files)
    const matches = picomatch(tidy)
    return [...paths].filter((path) => matches(path))
  }

  isImpliable(): boolean {
    return false
  }

  treeAt(source: string, path: string, refuse: (message: string) => Error): FoundInput[] {
    const files = this.#below.get(source)
    if (!files) {
      throw refuse(
        `input ${path || '.'} is not among the uploaded files: add it, or its folder, to the inputs, and name it by a relative path`,
      )
    }
    return files.map((file) => {
      this.named.add(file.path)
      const inner = `/${file.path}`.slice(source.length)
      return { ...file, path: (path + (source === '/' && path ? '/' : '') + inner).replace(/^\//, '') }
    })
  }

  /** A site's folder often lies in the folder that someone uploads. */
  siteFolderAmong(): string | undefined {
    const isSiteKey = (path: string): boolean =>
      basename(path) === basename(SITE.key) && this.has(siteFolder(dirname(path)).config)
    const key = [...this.#below.keys()].find(isSiteKey)
    return key && (dirname(key).slice(1) || '.')
  }
}
