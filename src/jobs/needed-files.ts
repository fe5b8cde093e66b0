/** What a task gets of a task that it needs: the files that it made, under STEP/INDEX/. */
import type { InputFile, OutputFile } from '../../protocols/files.ts'
import type { JobSpec } from '../../protocols/job-spec.ts'
import { LIMITS } from '../../protocols/limits.ts'
import { TaskList } from './parameters.ts'
import type { StageNeed } from './stages.ts'

/** With a pattern, only the tasks for which it names the file get it. */
export type NeededFile = InputFile & { pattern?: string }

const PLACEHOLDER = /\{\w+\}/

/** By step. A long array is slow to read, and thousands of steps may need the same one. */
const lists = new WeakMap<object, TaskList>()

/** Returns what to take of each of the need's tasks. */
export function selector(
  { steps }: JobSpec,
  { stage, files }: StageNeed,
): (made: { task: number; outputs: OutputFile[] }) => NeededFile[] {
  const needed = steps?.[stage.step] ?? {}
  const list = lists.get(needed) ?? new TaskList(needed)
  lists.set(needed, list)
  const names = files?.map((name) => name.replace(/\/$/, ''))
  const patterns = (names ?? [])
    .filter((name) => PLACEHOLDER.test(name))
    .map((pattern) => ({ pattern, start: pattern.slice(0, pattern.search(PLACEHOLDER)) }))
  const literal = new Set(names)
  const isNamed = (path: string): boolean =>
    literal.has(path) || (path.includes('/') && isNamed(path.slice(0, path.lastIndexOf('/'))))
  return ({ task, outputs }) => {
    const folder = `${stage.step}/${list.indexOf(task)}`
    return outputs.flatMap((output) => {
      const file = { ...output, path: `${folder}/${output.path}` }
      if (!names || isNamed(output.path)) return [file]
      return patterns
        .filter(({ start }) => output.path.startsWith(start))
        .map(({ pattern }) => ({ ...file, pattern: `${folder}/${pattern}` }))
    })
  }
}

/** Why no host would take these files on top of so many others, if none would. */
export function objectionTo(files: InputFile[], others: number): string | undefined {
  const fix = 'take fewer with `files`, or have the steps that it needs pack them into archives'
  if (files.length + others > LIMITS.inputFilesPerJob) {
    return `it would get more than ${LIMITS.inputFilesPerJob} files: ${fix}`
  }
  const long = files.find(({ path }) => path.length > LIMITS.pathLength)
  return long && `the path ${long.path.slice(0, 80)}... would be longer than ${LIMITS.pathLength} characters: ${fix}`
}
