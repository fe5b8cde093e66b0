/** `peerbatch usage` */
import type { UsageRow } from '../../../../protocols/rpc/usage.ts'
import { type ClientOptions, connect } from '../connect.ts'
import type { SelectionOptions } from '../moment.ts'
import { note, print, printable, printJson, table } from '../output.ts'

export async function run(options: ClientOptions & SelectionOptions & { csv?: boolean }): Promise<void> {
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
