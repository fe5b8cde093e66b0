/** Reads a tar file into a list of entries. Contents go to numbered files, so no name in it reaches this machine's disk. */
import { closeSync, openSync, writeFileSync } from 'node:fs'
import { posix } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { extract, type Headers } from 'tar-stream'
import { errorMessage } from '../../../base/errors.ts'
import { ImageError } from './image-error.ts'
import type { SizeCount, Workspace } from './workspace.ts'

const BLOCK_BYTES = 512

export type Content =
  | { kind: 'file'; storedAt: string; sizeBytes: number; executable: boolean; modified: Date }
  | { kind: 'folder'; modified: Date }
  | { kind: 'link'; target: string; modified: Date }
  | { kind: 'hard link'; target: string }
  /** A device, pipe or socket. It is left out, but still replaces what a lower layer has at its path. */
  | { kind: 'special' }

/** The path is relative and has no `.` or `..`. That of the root is empty. */
export type Entry = Content & { path: string }

export async function readTar(
  chunks: AsyncIterable<Uint8Array>,
  what: string,
  workspace: Workspace,
  count: SizeCount,
): Promise<Entry[]> {
  const entries: Entry[] = []
  const tar = extract({ allowUnknownFormat: true })
  let readBytes = 0
  let neededBytes = 0

  /** Some builders leave out the padding after the last file, and container runtimes accept that. */
  async function* padded(): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      readBytes += chunk.length
      yield chunk
    }
    if (readBytes % BLOCK_BYTES > 0) yield Buffer.alloc(BLOCK_BYTES - (readBytes % BLOCK_BYTES))
  }

  async function collect(): Promise<void> {
    for await (const member of tar) {
      const entry = { ...contentOf(member.header, what, workspace), path: pathInside(member.header.name, what) }
      entries.push(entry)
      count.add(1, entry.kind === 'file' ? entry.sizeBytes : 0)
      if (entry.kind !== 'file') {
        member.resume()
        continue
      }
      if ('offset' in member) neededBytes = Number(member.offset) + BLOCK_BYTES + entry.sizeBytes
      // Most files are small, and a trip to another thread would cost more than their writing.
      const file = openSync(entry.storedAt, 'wx')
      try {
        for await (const chunk of member) writeFileSync(file, chunk)
      } finally {
        closeSync(file)
      }
    }
  }

  const [collected, fed] = await Promise.allSettled([collect(), pipeline(padded(), tar, { signal: workspace.signal })])
  const faults = [collected, fed].flatMap((result) => (result.status === 'rejected' ? [result.reason] : []))
  if (faults.length === 0 && neededBytes <= readBytes) return entries
  throw (
    faults.find((fault) => fault instanceof ImageError || 'syscall' in fault) ??
    new ImageError(
      `${what} is truncated, damaged or not a tar archive (${errorMessage(faults[0] ?? 'unexpected end of data')}). Copy or save the image again`,
    )
  )
}

function contentOf(
  header: Headers & { pax?: Record<string, string> | null },
  what: string,
  workspace: Workspace,
): Content {
  const { name, type, size = 0, mode = 0, linkname, pax } = header
  const seconds = Number(pax?.mtime)
  const modified = Number.isFinite(seconds) ? new Date(seconds * 1000) : (header.mtime ?? new Date(0))
  const isSparse = Object.keys(pax ?? {}).some((key) => key.startsWith('GNU.sparse.'))
  if (type === 'directory' || (type === 'file' && name.endsWith('/'))) return { kind: 'folder', modified }
  if ((type === 'file' || type === 'contiguous-file') && !isSparse && Number.isSafeInteger(size) && size >= 0) {
    return { kind: 'file', storedAt: workspace.newPath(), sizeBytes: size, executable: (mode & 0o111) > 0, modified }
  }
  if (type === 'symlink' && linkname) return { kind: 'link', target: checkName(linkname, what), modified }
  if (type === 'link' && linkname) return { kind: 'hard link', target: pathInside(linkname, what) }
  if (type === 'character-device' || type === 'block-device' || type === 'fifo') return { kind: 'special' }
  throw new ImageError(
    `${what} holds ${name} as a sparse file or another unsupported kind of entry. Build the image again`,
  )
}

/** A leading slash means the archive's own root, as it does to container runtimes. */
function pathInside(name: string, what: string): string {
  const path = posix.normalize(`./${checkName(name, what)}`).replace(/\/$/, '')
  if (path === '..' || path.startsWith('../')) {
    throw new ImageError(`${what} names the path ${name}, which escapes from the image. Do not use this image`)
  }
  return path === '.' ? '' : path
}

export function checkName(name: string, what: string): string {
  if (!/[\0\ufffd]/.test(name)) return name
  throw new ImageError(`${what} holds the name ${name}, which is not UTF-8 text. Rename that file in the image`)
}
