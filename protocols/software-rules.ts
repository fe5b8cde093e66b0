/** What follows from a task's software. The worker loads this, so it must not load zod. */
import type { PackedTree, TaskSoftware } from './software.ts'

/** Each tree once, though it may appear at several paths. */
export function treesOf({ software = [], image }: TaskSoftware): PackedTree[] {
  const trees = [...(image ? [image] : []), ...software].map(({ tree }) => tree)
  return trees.filter(({ sha256 }, at) => trees.findIndex((tree) => tree.sha256 === sha256) === at)
}

/** Whether programs that need one C library run with the other. Each is a name, with a version if that is glibc. */
export function libcSuffices(present: string | undefined, needed: string): boolean {
  const [[name, version = ''], [neededName, neededVersion = '']] = [present?.split(' ') ?? [], needed.split(' ')]
  const ordered = (text: string): string => text.replace(/\d+/g, (part) => part.padStart(3, '0'))
  return name === neededName && ordered(version) >= ordered(neededVersion)
}

/** The C library that suffices for all of these. */
export function newestLibc(needs: (string | undefined)[]): string | undefined {
  return needs.reduce((newest, libc) => (libc && !libcSuffices(newest, libc) ? libc : newest), undefined)
}

/** `gcc` stands for any version of it, and `gcc/12` also for `gcc/12.2`, as they do for both module systems. */
export function providesModule(module: string, name: string): boolean {
  if (!module.startsWith(name)) return false
  const next = module[name.length]
  return next === undefined || next === '/' || (next === '.' && name.includes('/'))
}
