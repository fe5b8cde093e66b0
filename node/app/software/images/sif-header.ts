/** Finds the root file system in a SIF file, the format of Apptainer and Singularity. Its numbers are little-endian. */
import { statSync } from 'node:fs'
import { readPart } from './decompress.ts'
import { ImageError } from './image-error.ts'
import { checkPlatform } from './manifests.ts'

const MAGIC = 'SIF_MAGIC'
const HEADER = { bytes: 128, magic: 32, descriptorCount: 88, descriptorsAt: 96 }
const DESCRIPTOR = { bytes: 585, type: 0, used: 4, offset: 17, size: 25, fileSystem: 201, role: 205, arch: 209 }
/** Apptainer writes 48. */
const MAX_DESCRIPTORS = 10_000
const PARTITION = 0x4004
const SQUASHFS = 1
const ROLE = { root: 2, overlay: 4 }
/** By their number, from 1. */
const ARCHES = '386 amd64 arm arm64 ppc64 ppc64le mips mipsle mips64 mips64le s390x riscv64'.split(' ')

export async function isSif(path: string): Promise<boolean> {
  return statSync(path).isFile() && (await readPart(path, HEADER.magic, MAGIC.length)).toString() === MAGIC
}

/** Where in the file its squashfs starts. */
export async function squashfsOffset(path: string, arch: string): Promise<number> {
  const fileBytes = statSync(path).size
  const truncated = new ImageError('the file is truncated or damaged. Copy or build it again')
  const number = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at))
  const header = await readPart(path, 0, HEADER.bytes)
  const count = number(header, HEADER.descriptorCount)
  const start = number(header, HEADER.descriptorsAt)
  if (count === 0 || count > MAX_DESCRIPTORS || start + count * DESCRIPTOR.bytes > fileBytes) throw truncated

  const table = await readPart(path, start, count * DESCRIPTOR.bytes)
  const partitions = Array.from({ length: count }, (_, at) => table.subarray(at * DESCRIPTOR.bytes)).filter(
    (found) => found[DESCRIPTOR.used] && found.readInt32LE(DESCRIPTOR.type) === PARTITION,
  )
  const withRole = (role: number): Buffer | undefined =>
    partitions.find((found) => found.readInt32LE(DESCRIPTOR.role) === role)
  const root = withRole(ROLE.root)
  if (root?.readInt32LE(DESCRIPTOR.fileSystem) !== SQUASHFS) {
    throw new ImageError(
      'it has no plain squashfs as its root: it is encrypted, ext3 or an OCI-SIF. Build it with `apptainer build`',
    )
  }
  if (withRole(ROLE.overlay)) {
    throw new ImageError(
      'it has a writable overlay, whose files would be missing. Build it with those files in its root',
    )
  }
  const architecture = ARCHES[Number(root.toString('latin1', DESCRIPTOR.arch, DESCRIPTOR.arch + 2)) - 1] ?? 'unknown'
  checkPlatform({ os: 'linux', architecture }, arch)
  if (number(root, DESCRIPTOR.offset) + number(root, DESCRIPTOR.size) > fileBytes) throw truncated
  return number(root, DESCRIPTOR.offset)
}
