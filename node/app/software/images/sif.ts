/** Unpacks a SIF file with unsquashfs. */
import { spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { chmodSync, createReadStream, lstatSync, readdirSync, readlinkSync, statSync } from 'node:fs'
import { join, posix } from 'node:path'
import { createInterface } from 'node:readline'
import { ActionError, errorCode } from '../../../base/errors.ts'
import type { UnpackedImage } from './flatten.ts'
import { ImageError } from './image-error.ts'
import { RootTree } from './root-tree.ts'
import { squashfsOffset } from './sif-header.ts'
import { readSifVariables } from './sif-variables.ts'
import { checkName } from './tar-entries.ts'
import { type Progress, SizeCount, type Workspace } from './workspace.ts'

/** A line of `unsquashfs -lls`: the mode, the owner and the size. */
const LISTED = /^([-dlcbps])\S{9} \S+ +(\d+)/
/** Only root can make devices, and they are left out anyway. */
const HARMLESS = /could not create (character|block) device|^$/

export async function unpackSif(
  path: string,
  arch: string,
  workspace: Workspace,
  progress: Progress,
): Promise<UnpackedImage & { digest: string }> {
  const { signal } = workspace
  const offset = String(await squashfsOffset(path, arch))
  const count = new SizeCount()
  await unsquashfs(['-lls', '-offset', offset, path], signal, (line) => {
    const [, kind, size] = LISTED.exec(line) ?? []
    if (kind) count.add(1, kind === '-' ? Number(size) : 0)
  })

  // Hashing and unpacking each count for half.
  const { size } = statSync(path)
  progress.expect(size)
  const hash = createHash('sha256')
  for await (const chunk of createReadStream(path, { signal, highWaterMark: 1024 * 1024 })) {
    hash.update(chunk)
    progress.advance(chunk.length / 2)
  }
  const unpacked = workspace.newPath()
  await unsquashfs(['-no-xattrs', '-no-progress', '-dest', unpacked, '-offset', offset, path], signal, () => {})
  progress.advance(size / 2)

  const tree = new RootTree(count)
  addToTree(tree, unpacked, '')
  const shell = tree.isProgram('/bin/bash') ? '/bin/bash' : '/bin/sh'
  return {
    tree,
    digest: `sha256:${hash.digest('hex')}`,
    readVariables: (root) => readSifVariables(root, shell, signal),
  }
}

function addToTree(tree: RootTree, storedAt: string, path: string): void {
  const stats = lstatSync(storedAt)
  const modified = stats.mtime
  if (stats.isFile()) {
    tree.add({ kind: 'file', path, storedAt, modified, sizeBytes: stats.size, executable: (stats.mode & 0o111) > 0 })
  } else if (stats.isSymbolicLink()) {
    tree.add({ kind: 'link', path, modified, target: checkName(readlinkSync(storedAt), 'the file') })
  } else if (stats.isDirectory()) {
    tree.add({ kind: 'folder', path, modified })
    chmodSync(storedAt, 0o700)
    for (const name of readdirSync(storedAt)) {
      addToTree(tree, join(storedAt, name), checkName(posix.join(path, name), 'the file'))
    }
  }
}

async function unsquashfs(args: string[], signal: AbortSignal, onLine: (line: string) => void): Promise<void> {
  const child = spawn('unsquashfs', args, { signal, killSignal: 'SIGKILL', stdio: ['ignore', 'pipe', 'pipe'] })
  let failure: Error | undefined
  child.on('error', (error) => {
    failure = error
  })
  const closed = new Promise<number | null>((resolve) => child.on('close', resolve))
  let complaint: string | undefined
  let hasLeftOutDevices = false
  createInterface(child.stderr).on('line', (line) => {
    if (!HARMLESS.test(line)) complaint ??= line
    else if (line) hasLeftOutDevices = true
  })
  try {
    for await (const line of createInterface(child.stdout)) onLine(line)
  } catch (error) {
    child.kill('SIGKILL')
    child.stdout.destroy()
    await closed
    throw error
  }
  const status = await closed
  if (errorCode(failure) === 'ENOENT')
    throw new ActionError('a SIF file is read with unsquashfs: install squashfs-tools 4.4 or later')
  if (failure) throw failure
  if (status === 0 || (status === 2 && hasLeftOutDevices && !complaint)) return
  if (/No space left|quota exceeded/.test(complaint ?? ''))
    throw Object.assign(new Error(complaint), { code: 'ENOSPC' })
  throw new ImageError(
    `unsquashfs cannot read it (${complaint ?? `status ${status}`}). Copy or build it again, and use squashfs-tools 4.4 or later`,
  )
}
