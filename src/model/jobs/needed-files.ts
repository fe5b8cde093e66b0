/** What a task gets of a task that it needs: the files that it made, under STEP/INDEX/. */

import type { TreeEntry } from '../../../protocols/files.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { barePath, excessOfInputs, foldersAbove, isLink, targetOf } from '../../../protocols/tree.ts'
import { append, getOrAdd } from '../collections/multimap.ts'
import { TaskList } from './parameters.ts'
import type { StageNeed } from './stages.ts'

/** With a pattern, only the tasks for which it names the file get it. */
export type NeededFile = TreeEntry & { pattern?: string; indexes?: number[] }

const PLACEHOLDER = /\{\w+\}/

/** By step. A long array is slow to read, and thousands of steps may need the same one. */
const lists = new WeakMap<object, TaskList>()

/** Returns what to take of each of the need's tasks. */
export function selector(
  { steps }: JobSpec,
  { stage, files }: StageNeed,
): (made: { task: number; outputs: TreeEntry[] }) => NeededFile[] {
  const needed = steps?.[stage.step] ?? {}
  const list = getOrAdd(lists, needed, () => new TaskList(needed))
  const names = files?.map((name) => name.replace(/\/$/, ''))
  const patterns = (names ?? [])
    .filter((name) => PLACEHOLDER.test(name))
    .map((pattern) => ({ pattern, start: pattern.slice(0, pattern.search(PLACEHOLDER)) }))
  const patternsOf = ({ path }: TreeEntry): string[] =>
    patterns.filter(({ start }) => path.startsWith(start)).map(({ pattern }) => pattern)
  return ({ task, outputs }) => {
    const folder = `${stage.step}/${list.indexOf(task)}`
    const isNamed = names && namedWithTargets(names, outputs, (link) => patternsOf(link).length > 0)
    return outputs.flatMap((output) => {
      const file = { ...output, path: `${folder}/${output.path}` }
      if (!isNamed || isNamed(output)) return [file]
      return patternsOf(output).map((pattern) => ({ ...file, pattern: `${folder}/${pattern}` }))
    })
  }
}

/** A link is of no use without what it points to, and a path that leads through a link needs that link. */
function namedWithTargets(
  names: string[],
  outputs: TreeEntry[],
  mayBeTaken: (link: TreeEntry) => boolean,
): (entry: TreeEntry) => boolean {
  const links = new Map<string, TreeEntry[]>()
  for (const link of outputs.filter(isLink)) {
    for (const path of ['', ...foldersAbove(link.path), link.path]) append(links, path, link)
  }
  const named = new Set([...names, ...(links.get('') ?? []).filter(mayBeTaken).flatMap((link) => targetOf(link) ?? [])])
  // A set's loop also visits what is added on the way.
  for (const name of links.size > 0 ? named : []) {
    for (const link of links.get(name) ?? []) named.add(targetOf(link) ?? name)
    for (const folder of foldersAbove(name)) if (links.get(folder)?.[0]?.path === folder) named.add(folder)
  }
  return (entry) => ['', ...foldersAbove(entry.path), barePath(entry)].some((path) => named.has(path))
}

/** Why no host would take these files on top of so many others, if none would. */
export function objectionTo(files: TreeEntry[], ...others: Pick<TreeEntry, 'path' | 'link'>[][]): string | undefined {
  const fix = 'take fewer with `files`, or have the steps that it needs pack them into archives'
  const excess = excessOfInputs(files, ...others)
  if (excess) return `it would get more than ${excess}: ${fix}`
  const long = files.find(({ path }) => path.length > LIMITS.pathLength)
  return long && `the path ${long.path.slice(0, 80)}... would be longer than ${LIMITS.pathLength} characters: ${fix}`
}
