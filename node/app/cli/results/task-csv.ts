/** `peerbatch tasks --csv`: a row for each task, as RFC 4180 has it. */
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
  process.stdout.write(csvLine([...naming, ...headings, ...RESULT_COLUMNS]))
  const cellsOf = (task: TaskStatus): Cell[] => [
    ...naming.map((column) => task[column]),
    ...[...names].map((name) => (Object.hasOwn(task.parameters, name) ? (task.parameters[name] ?? null) : null)),
    ...RESULT_COLUMNS.map((column) => task[column]),
  ]
  for await (const { tasks } of pages) {
    process.stdout.write(tasks.map((task) => csvLine(cellsOf(task))).join(''))
    await drained()
  }
}

/** An apostrophe keeps a spreadsheet from running text as a formula. */
export function csvLine(cells: Cell[]): string {
  const fields = cells.map((cell) => {
    const raw = String(cell ?? '')
    const shown = process.stdout.isTTY ? printable(raw) : raw
    const text = FORMULA.test(shown) && !NUMBER.test(shown) ? `'${shown}` : shown
    return /[",;\t\r\n]|^ | $/.test(text) ? `"${text.replaceAll('"', '""')}"` : text
  })
  return `${fields.join(',')}\n`
}
