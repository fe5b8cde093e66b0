/** The tasks of a job that give a text with placeholders its different values. */
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { namesIn, placeholdersOf } from '../../../protocols/placeholders.ts'
import { type Parameters, TaskList } from './parameters.ts'

export type Tasks = Pick<JobSpec, 'array' | 'sweep'> & { rounds?: number }

export function placeholdersIn(text: string, tasks: Tasks): string[] {
  const names = namesIn(text)
  return placeholdersOf(tasks, tasks.rounds !== undefined).filter((name) => names.includes(name))
}

export function* inEachRound(typed: string, { rounds, ...tasks }: Tasks): ReturnType<typeof distinctTasks> {
  if (!rounds || !typed.includes('{round}')) return yield* distinctTasks(typed, tasks)
  for (let round = 1; round <= rounds; round++) {
    for (const [index, parameters] of distinctTasks(typed, tasks)) yield [index, { ...parameters, round: `${round}` }]
  }
}

/** Enough tasks to give every value of `typed`. A path that names one parameter needs only a task for each of its values. */
function* distinctTasks(typed: string, tasks: Tasks): Generator<[index?: number, parameters?: Parameters]> {
  const names = placeholdersIn(typed, tasks)
  const all = new TaskList(tasks)
  if (!tasks.array && !tasks.sweep) return yield []
  if (names.length === 0) return yield [all.indexOf(0), all.parametersOf(0)]
  const { sweep } = tasks
  const lists = sweep && !Array.isArray(sweep) && !names.includes('index') ? Object.entries(sweep) : undefined
  const some = lists ? new TaskList({ sweep: Object.fromEntries(lists.filter(([name]) => names.includes(name))) }) : all
  for (let task = 0; task < some.count; task++) yield [some.indexOf(task), some.parametersOf(task)]
}
