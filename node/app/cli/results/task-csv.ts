/** `peerbatch tasks --csv`: a row for each task, as RFC 4180 has it. */
import { stringify } from 'csv-stringify/sync'
import type { TaskStatus } from '../../../../protocols/rpc/tasks.ts'
import type { Client } from '../../client/index.ts'
import { printable } from '../../wording/text.ts'
import type { Cell } from '../output.ts'
import { drained } from '../pages.ts'

type Column = Exclude<keyof TaskStatus, 'parameters' | 'cancelUnconfirmed'>

const RESULT_COLUMNS: Column[] = [
  'state',
  'site',
  'exitCode',
  'attempts',
  'runSeconds',
  'cpuSeconds',
  'peakMemoryMiB',
  'folder',
  'reusedFrom',
  'reason',
]
const FORMULA = /^(\s*[-+=@]|[\t\r])/
const NUMBER = /^\s*[-+](\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i

export async function printTaskCsv(
  client: Client,
  jobId: string,
  pages: AsyncIterable<{ tasks: TaskStatus[] }>,
): Promise<void> {
  // All tasks of a step have the same parameters, so its first tells their names.
  const { steps } = await client.call('job.steps', { jobId })
  const names = new Set<string>()
  for (const step of steps.length > 0 ? steps.map(({ name }) => name) : [undefined]) {
    const { tasks } = await client.call('job.tasks', { jobId, step, limit: 1 })
    for (const name of Object.keys(tasks[0]?.parameters ?? {})) names.add(name)
  }
  const naming: Column[] = steps.length > 0 ? ['step', 'round', 'index'] : ['index']
  const taken = new Set<string>([...naming, ...RESULT_COLUMNS])
  const headings = [...names].map((name) => (taken.has(name) ? `parameters.${name}` : name))
  process.stdout.write(csvOf([[...naming, ...headings, ...RESULT_COLUMNS]]))
  const cellsOf = (task: TaskStatus): Cell[] => [
    ...naming.map((column) => task[column]),
    ...[...names].map((name) => (Object.hasOwn(task.parameters, name) ? (task.parameters[name] ?? null) : null)),
    ...RESULT_COLUMNS.map((column) => task[column]),
  ]
  for await (const { tasks } of pages) {
    process.stdout.write(csvOf(tasks.map(cellsOf)))
    await drained()
  }
}

/** An apostrophe keeps a spreadsheet from running text as a formula. Some split a row at semicolons or tabs too. */
export function csvOf(rows: Cell[][]): string {
  const asText = (raw: string): string => {
    const text = process.stdout.isTTY ? printable(raw) : raw
    return FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text
  }
  return stringify(rows, { cast: { string: asText }, quoted_match: /[;\t\r]/ })
}
