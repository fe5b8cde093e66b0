/** `peerbatch usage` and `audit`. */
import { type Command, Option } from 'commander'
import type { AuditEntry, UsageRow } from '../../../../protocols/rpc/usage.ts'
import { printable } from '../../wording/text.ts'
import { type ClientOptions, connect } from '../connect.ts'
import { nonEmpty, pointInTime } from '../flag-values.ts'
import { localTime, note, print, printJson, table } from '../output.ts'
import { pagesOf, printPagesAsJson, printPagesAsTable } from '../pages.ts'
import { clientCommand } from './command.ts'

interface SelectionOptions extends ClientOptions {
  since?: string
  until?: string
  site?: string
  user?: string
}

export function declareUsage(program: Command): void {
  const description = 'show the CPU-hours used at home, lent, borrowed and bought'
  withSelection(clientCommand(program, 'usage', description, '--since 30d', '--since 2027-03 --until 2027-04 --csv'))
    .addOption(new Option('--csv', 'print CSV for a spreadsheet').conflicts('json'))
    .action(usage)
  withSelection(clientCommand(program, 'audit', 'show who ran what, and who changed what', '--since 2d --site hpc'))
    .option('--action <name>', 'only this action, as in guest.run or user.add', nonEmpty)
    .action(audit)
}

function withSelection(command: Command): Command {
  return command
    .option('--since <time>', 'from this long ago, as in 30d, or from the start of 2027-03 or 2027-03-15', pointInTime)
    .option('--until <time>', 'up to this time, or to the start of this day or month', pointInTime)
    .option('--site <name>', 'only this site', nonEmpty)
    .option('--user <name>', 'only this user', nonEmpty)
}

async function usage(options: SelectionOptions & { csv?: boolean }): Promise<void> {
  const { since, until, site, user } = options
  const result = await connect(options).call('site.usage', { since, until, site, user })
  if (options.json) return printJson(result)
  if (options.csv) return printCsv(result.usage)
  if (result.usage.length === 0) return note('no usage: an attempt counts once it has ended')
  const rows = result.usage.map((row) => [
    ...[row.kind, row.site, row.user],
    ...[hours(row.cpuHours), hours(row.gpuHours), row.attempts],
  ])
  const totals = Object.entries(result.cpuHours).map(([kind, sum]) => `${kind} ${hours(sum)}`)
  print(table([['KIND', 'SITE', 'USER', 'CPU-HOURS', 'GPU-HOURS', 'ATTEMPTS'], ...rows]))
  print(`\nCPU-hours in all: ${totals.join(', ')}`)
}

/** A few seconds are not rounded away. */
function hours(amount: number): string {
  return amount.toFixed(amount > 0 && amount < 0.01 ? 6 : 2)
}

async function printCsv(usage: UsageRow[]): Promise<void> {
  const { stringify } = await import('csv-stringify/sync')
  const rows = usage.map((row) => [
    ...[row.kind, row.site, row.user].map(asText),
    ...[row.cpuHours.toFixed(6), row.gpuHours.toFixed(6), row.attempts],
  ])
  const columns = ['kind', 'site', 'user', 'cpu_hours', 'gpu_hours', 'attempts']
  process.stdout.write(stringify(rows, { header: true, columns }))
}

/**
 * A guest's site chooses its users' names. An apostrophe goes before whatever a spreadsheet could take for a formula or
 * a number, also after a semicolon, at which some of them split a line.
 */
function asText(name: string): string {
  return printable(name)
    .replace(/^(?=[^\p{L}_])/u, "'")
    .replace(/;/g, ";'")
}

async function audit(options: SelectionOptions & { action?: string }): Promise<void> {
  const { since, until, site, user, action } = options
  const client = connect(options)
  const pages = pagesOf((page) => client.call('audit.list', { since, until, site, user, action, ...page }))
  if (options.json) return printPagesAsJson('entries', pages)
  await printPagesAsTable('entries', pages, ['TIME', 'SITE', 'USER', 'ACTION', 'DETAILS'], (entry: AuditEntry) => [
    localTime(entry.at),
    entry.site,
    entry.user,
    entry.action,
    Object.entries(entry.details)
      .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
      .join(' '),
  ])
}
