/** Reads from a Linux program or library what it needs in order to run. */
import { closeSync, openSync, readSync } from 'node:fs'
import { newestLibc } from '../../../../protocols/software-rules.ts'
import { orElse } from '../../../base/errors.ts'

export interface Elf {
  /** By the name that Node gives it. */
  arch: string
  /** The shared libraries that it loads, and the folders in which it looks first, as it spells them. */
  needed: string[]
  runPaths: string[]
  /** `musl`, or the newest version of glibc that it refers to, as in `glibc 2.28`. */
  libc?: string
}

const MAGIC = 0x7f454c46
/** By e_machine, for 32 and for 64 bits. Code for GPUs and the like is left out. */
const ARCHITECTURES: Record<number, [string | undefined, string | undefined]> = {
  3: ['ia32', undefined],
  21: [undefined, 'ppc64'],
  22: ['s390', 's390x'],
  40: ['arm', undefined],
  62: [undefined, 'x64'],
  183: [undefined, 'arm64'],
  243: [undefined, 'riscv64'],
  258: [undefined, 'loong64'],
}
const ET = { executable: 2, shared: 3 }
const PT = { load: 1, dynamic: 2, interpreter: 3 }
const DT = { end: 0, needed: 1, strings: 5, rpath: 15, runpath: 29, versions: 0x6ffffffe, versionCount: 0x6fffffff }
/** No sound file has a longer table or text, or more versions of one library. */
const MOST_BYTES = 65_536
const MOST_TEXT_BYTES = 4_096
const MOST_VERSIONS = 256

/** Undefined for any other file, and for a damaged one. */
export function readElf(file: string): Elf | undefined {
  return orElse(undefined, () => {
    const fd = openSync(file, 'r')
    try {
      return parse((offset, length) => {
        const buffer = Buffer.allocUnsafe(Math.min(length, MOST_BYTES))
        return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, offset))
      })
    } finally {
      closeSync(fd)
    }
  })
}

function parse(read: (offset: number, length: number) => Buffer): Elf | undefined {
  const head = read(0, 64)
  if (head.length < 52 || head.readUInt32BE(0) !== MAGIC) return undefined
  const [isWide, isLittle] = [head[4] === 2, head[5] === 1]
  const size = isWide ? 8 : 4
  const int = (from: Buffer, at: number, bytes: number): number => {
    if (bytes === 8) return Number(isLittle ? from.readBigUInt64LE(at) : from.readBigUInt64BE(at))
    return isLittle ? from.readUIntLE(at, bytes) : from.readUIntBE(at, bytes)
  }
  const rows = (table: Buffer, bytes: number): Buffer[] =>
    Array.from({ length: Math.floor(table.length / bytes) }, (_, at) => table.subarray(at * bytes))
  const textAt = (offset: number): string => {
    const bytes = read(offset, MOST_TEXT_BYTES)
    return bytes.toString('utf8', 0, bytes.indexOf(0))
  }
  const arch = ARCHITECTURES[int(head, 18, 2)]?.[isWide ? 1 : 0]
  if (!arch || !Object.values(ET).includes(int(head, 16, 2))) return undefined

  const rowBytes = isWide ? 56 : 32
  const table = read(int(head, 24 + size, size), rowBytes * int(head, 32 + 3 * size, 2))
  const segments = rows(table, rowBytes).map((row) => ({
    type: int(row, 0, 4),
    offset: int(row, size, size),
    address: int(row, 2 * size, size),
    bytes: int(row, 4 * size, size),
  }))
  const dynamic = segments.find(({ type }) => type === PT.dynamic)
  const all = rows(read(dynamic?.offset ?? 0, dynamic?.bytes ?? 0), 2 * size)
  const end = all.findIndex((row) => int(row, 0, size) === DT.end)
  const tags = all.slice(0, Math.max(0, end))
  const valuesOf = (tag: number): number[] =>
    tags.flatMap((row) => (int(row, 0, size) === tag ? int(row, size, size) : []))
  const offsetOf = (tag: number): number => {
    const [wanted = 0] = valuesOf(tag)
    const holder = segments.find(
      ({ type, address, bytes }) => type === PT.load && wanted >= address && wanted < address + bytes,
    )
    return holder ? wanted - holder.address + holder.offset : 0
  }
  const strings = offsetOf(DT.strings)
  const textsOf = (tag: number): string[] => valuesOf(tag).map((at) => textAt(strings + at))

  const versions: string[] = []
  let libraryAt = offsetOf(DT.versions)
  for (let left = Math.min(valuesOf(DT.versionCount)[0] ?? 0, MOST_VERSIONS); left > 0; left--) {
    const library = read(libraryAt, 16)
    let versionAt = libraryAt + int(library, 8, 4)
    for (let count = Math.min(int(library, 2, 2), MOST_VERSIONS); count > 0; count--) {
      const version = read(versionAt, 16)
      versions.push(textAt(strings + int(version, 8, 4)))
      versionAt += int(version, 12, 4)
    }
    libraryAt += int(library, 12, 4)
  }
  const needed = textsOf(DT.needed)
  const loaders = segments.flatMap(({ type, offset }) => (type === PT.interpreter ? textAt(offset) : []))
  const isMusl = [...loaders, ...needed].some((name) => /(ld-musl|libc\.musl)-/.test(name))
  const runPaths = [...textsOf(DT.runpath), ...textsOf(DT.rpath)].flatMap((list) => list.split(':'))
  return { arch, needed, runPaths, libc: isMusl ? 'musl' : newestLibc(versions.map(glibcWith)) }
}

/** The release of glibc that brought a version of its symbols. */
function glibcWith(version: string): string | undefined {
  const number = version === 'GLIBC_ABI_DT_RELR' ? '2.36' : /^GLIBC_(\d{1,3}(\.\d{1,3}){1,2})$/.exec(version)?.[1]
  return number && `glibc ${number}`
}
