/** The compiled programs and libraries in a listed folder, and the machines that can run them. */
import type { Software } from '../../../../protocols/software.ts'
import { libcSuffices, newestLibc } from '../../../../protocols/software-rules.ts'
import type { SourceEntry } from '../../../files/packs/pack-tree.ts'
import { ownLibc } from '../../../runners/machine.ts'
import { recall, remember } from '../user-cache.ts'
import { type Elf, readElf } from './elf.ts'

const LIBRARY = /\.(so(\.[\w.]+)?|node)$/

export interface Program extends Elf {
  /** Where it lies on this machine, and where a task finds it. */
  file: string
  path: string
}

/** Only the files that have changed since the last time are opened. */
export function programsIn(root: string, entries: SourceEntry[]): Program[] {
  const known = recall<Record<string, Elf | null>>('programs', root) ?? {}
  const seen: typeof known = {}
  const programs: Program[] = []
  let isNew = false
  for (const { entry, source } of entries) {
    if (entry.kind !== 'file' || !source || !(entry.executable || LIBRARY.test(entry.path))) continue
    const stamp = `${entry.path} ${entry.sizeBytes} ${source.changedMs}`
    isNew ||= known[stamp] === undefined
    const elf = known[stamp] === undefined ? (readElf(source.file) ?? null) : known[stamp]
    seen[stamp] = elf
    if (elf) programs.push({ ...elf, file: source.file, path: `${root}/${entry.path}` })
  }
  if (isNew) remember('programs', root, seen)
  return programs
}

/**
 * Leaves out strays: packages bring helpers for several architectures and C libraries, and cross-compilers bring their
 * targets' libraries. The programs in `bin` tell which kind is meant, if there are any.
 */
export function withoutStrays(programs: Program[], bins: string[]): Program[] {
  const inBin = programs.filter(({ path }) => bins.includes(path.slice(0, path.lastIndexOf('/'))))
  const isForeign = inBin.length > 0 && inBin.every(({ arch }) => arch !== process.arch)
  const arch = isForeign ? commonest(inBin.map(({ arch }) => arch)) : process.arch
  const isMusl = ({ libc }: Program): boolean => libc === 'musl'
  const wantsMusl = commonest(inBin.filter(({ libc }) => libc).map(isMusl)) === true
  // What does not run at home is not what the job runs, unless the folder as a whole is meant for other machines.
  const runsHere = ({ libc }: Program): boolean => !libc || libcSuffices(ownLibc(), libc)
  const isForHere = !isForeign && (inBin.length === 0 || inBin.some(runsHere))
  const isOfItsKind = (program: Program): boolean => !program.libc || isMusl(program) === wantsMusl
  return programs.filter(
    (program) =>
      program.arch === arch && !program.path.includes('/sysroot/') && (isForHere ? runsHere : isOfItsKind)(program),
  )
}

export function platformOf(programs: Elf[]): Pick<Software, 'arch' | 'libc'> {
  const [arch, libc] = [programs[0]?.arch, newestLibc([...new Set(programs.map(({ libc }) => libc))])]
  return { ...(arch && { arch }), ...(libc && { libc }) }
}

function commonest<T>(values: T[]): T | undefined {
  const counts = new Map<T, number>()
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1)
  return [...counts].sort(([, a], [, b]) => b - a)[0]?.[0]
}
