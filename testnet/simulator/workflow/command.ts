/** `peerbatch simulate workflow` */
import { print, printJson, table } from '../../../node/app/cli/output.ts'
import { formatSize } from '../../../protocols/units.ts'
import { sum } from '../../statistics.ts'
import { readWfFormat } from '../../traces/wfformat.ts'
import { amount, figure, inSeconds, percent } from '../trace/figures.ts'
import { type ReplayOptions, replay } from './replay.ts'

export function run(file: string, options: ReplayOptions & { json?: boolean }): void {
  const { sites, seed, bandwidth, dataLocation, estimates } = options
  const result = replay(readWfFormat(file), options)
  if (options.json) {
    return printJson({ sites, seed, bytesPerSecond: bandwidth ?? null, dataLocation, estimates, ...result })
  }
  const { tasks, makespanSeconds, lowerBoundSeconds, criticalPathSeconds, workSeconds } = result
  const links = bandwidth ? `links of ${figure((8 * bandwidth) / 1e6, 1)} Mbit/s` : 'free transfers'
  print(`${amount(tasks, 'task')} on ${amount(sites.length, 'site')} with ${amount(sum(sites), 'CPU')}, ${links}\n`)
  print(
    table([
      ['makespan', inSeconds(makespanSeconds)],
      ['over the lower bound', lowerBoundSeconds > 0 ? percent(makespanSeconds / lowerBoundSeconds - 1) : '-'],
      ['critical path', inSeconds(criticalPathSeconds)],
      ['work over CPUs', inSeconds(workSeconds / sum(sites))],
      ['moved between sites', formatSize(result.bytesMoved)],
      ['messages a task', figure(result.messages / tasks, 1)],
    ]),
  )
}
