/** `peerbatch plan`. It takes a job as submit does, and uploads, stores and spends nothing. */
import type { JobSpec } from '../../../../protocols/job-spec.ts'
import { counted, formatDuration } from '../../../../protocols/units.ts'
import type { Result } from '../../client/index.ts'
import { money } from '../../wording/text.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { type Cell, note, print, printJson, table } from '../output.ts'
import { prepare } from '../submission/prepare.ts'
import { afterNamedJobs } from '../submission/send.ts'
import type { SpecFlags, Words } from '../submission/spec-flags.ts'

type Plan = Result<'job.plan'>

const SOURCES: Record<Plan['taskTimeFrom'], string> = {
  history: 'from earlier runs',
  limit: 'from the time limit',
  guess: 'a guess: give --time for a better plan',
}

export async function run(words: Words, options: ClientOptions & SpecFlags): Promise<void> {
  const { spec: written, afterNames } = await prepare(words, options, { client: () => connect(options) })
  const client = connect(options)
  const spec = await afterNamedJobs(client, written, afterNames)
  const plan = await client.call('job.plan', { spec })
  if (options.json) return printJson(plan)
  print(
    `${counted(plan.taskCount, 'task')} of about ${formatDuration(plan.taskSeconds)} (${SOURCES[plan.taskTimeFrom]})\n`,
  )
  if (plan.criticalPath) print(`critical path: ${abridged(plan.criticalPath).join(' > ')}\n`)
  print(table(choiceRows(plan, spec)))

  const { paused } = await client.call('cloud.status', {})
  const rents = plan.choices.some(({ instances }) => instances)
  if (paused) note(`nothing can be rented: ${paused}`)
  else if (rents && !spec.budgetUsd) note('without --budget, nothing is rented')
  if (plan.choices.every(({ finishSeconds }) => finishSeconds === null)) {
    note('no site offers to run it now: it would stay pending until one does')
  }
}

function abridged(path: string[]): string[] {
  return path.length <= 7 ? path : [...path.slice(0, 3), `${path.length - 6} more`, ...path.slice(-3)]
}

function choiceRows({ choices }: Plan, { deadline }: JobSpec): Cell[][] {
  const rows = choices.map(({ instances, finishSeconds, costUsd, withinBudget, meetsDeadline }) => [
    instances ? `${instances.count} x ${instances.type}` : 'nothing',
    finishSeconds === null ? 'never' : formatDuration(finishSeconds),
    money(costUsd),
    withinBudget ? 'yes' : 'no',
    meetsDeadline ? 'yes' : 'no',
  ])
  const header = ['RENT', 'ENDS IN', 'COST', 'IN BUDGET', 'ON TIME']
  return [header, ...rows].map((row) => (deadline === undefined ? row.slice(0, -1) : row))
}
