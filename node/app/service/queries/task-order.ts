/** Sorts all of a job's tasks by a column, holding only those that could still be on the page that is asked for. */
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { CheckedParams, State } from '../../../../protocols/rpc.ts'
import { InputError } from '../../../base/errors.ts'
import type { QueryComponents } from '../lookup.ts'
import type { TaskGroup } from './task-groups.ts'

type Sort = NonNullable<CheckedParams<'job.tasks'>['sort']>

/** Null if the task has no such value. */
type Key = number | string | null

export interface Ranked {
  group: TaskGroup
  task: number
  key: Key
}

const MOST_TASKS = 1_000_000
const TASKS_IN_ONE_TURN = 2_000
const NUMBER = /^\s*[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?\s*$/i
const WORDS = new Intl.Collator('en', { numeric: true })

/** The first `count` in order. Tasks that are alike keep the job's order, and those without a value come last. */
export async function firstInOrder(
  site: QueryComponents,
  groups: TaskGroup[],
  { sort, state, count }: { sort: Sort; state?: State; count: number },
  signal: AbortSignal,
): Promise<Ranked[]> {
  if (groups.reduce((sum, { list }) => sum + list.count, 0) > MOST_TASKS) {
    throw new InputError(`sort: at most ${MOST_TASKS} tasks can be sorted: sort what \`peerbatch tasks --csv\` prints`)
  }
  const order = ({ key: a }: Ranked, { key: b }: Ranked): number =>
    a === null || b === null ? Number(a === null) - Number(b === null) : (sort.descending ? -1 : 1) * compare(a, b)
  let best: Ranked[] = []
  for (const group of groups) {
    for (let from = 0; from < group.list.count; from += TASKS_IN_ONE_TURN) {
      const last = best[count - 1]
      const found = keysOf(site, group, from, sort, state).filter((task) => !last || order(task, last) < 0)
      if (found.length > 0) best = [...best, ...found].sort(order).slice(0, count)
      await nextTurn(undefined, { signal })
    }
  }
  return best
}

function keysOf(
  site: QueryComponents,
  group: TaskGroup,
  from: number,
  { by, parameter }: Sort,
  state?: State,
): Ranked[] {
  const { id, list, offset, progress } = group
  const to = Math.min(list.count, from + TASKS_IN_ONE_TURN)
  const column = by === 'index' || by === 'parameter' ? 'state' : by
  const needsRecords = column === by || state !== undefined
  const rows = needsRecords ? site.storage.jobs.taskValues(id, from, to, column, site.clock.nowMs()) : []
  const stored = new Map(rows.map((row) => [row.task, row]))
  const unplaced = progress.cancelled ? 'cancelled' : 'pending'
  const ranked: Ranked[] = []
  for (let task = from; task < to; task++) {
    const row = stored.get(task) ?? { state: unplaced, value: by === 'state' ? unplaced : null }
    if (state && row.state !== state) continue
    const key =
      by === 'index'
        ? offset + task
        : by === 'parameter'
          ? keyOf(list.parametersOf(task)?.[parameter ?? ''])
          : row.value
    ranked.push({ group, task, key })
  }
  return ranked
}

function keyOf(text: string | undefined): Key {
  if (typeof text !== 'string' || text === '') return null
  return NUMBER.test(text) ? Number(text.replace(',', '.')) : text
}

/** Numbers come before words. */
function compare(a: number | string, b: number | string): number {
  if (a === b) return 0
  if (typeof a === 'number') return typeof b === 'number' ? a - b : -1
  return typeof b === 'number' ? 1 : WORDS.compare(a, b)
}
