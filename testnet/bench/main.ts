/** `peerbatch bench [NAME...]`: runs the named benchmarks, or all. It exits with 1 if a figure misses its target. */
import { availableParallelism, cpus, loadavg } from 'node:os'
import { Argument, Command } from 'commander'
import { EXIT, runProgram } from '../../node/app/cli/exit.ts'
import { type Cell, note, print, table } from '../../node/app/cli/output.ts'
import { catchInterruption } from '../interruption.ts'
import { Bench } from './bench.ts'
import { type Figure, isMissed } from './figures.ts'

type Benchmark = () => Promise<{ measure(bench: Bench): Promise<Figure[]> }>

const BENCHMARKS: Record<string, Benchmark> = {
  rate: () => import('./rate.ts'),
  latency: () => import('./latency.ts'),
  pilots: () => import('./pilots.ts'),
  submissions: () => import('./submissions.ts'),
  'big-jobs': () => import('./big-jobs.ts'),
  transfer: () => import('./transfer.ts'),
  software: () => import('./software.ts'),
  'wide-area': () => import('./wide-area.ts'),
  footprint: () => import('./footprint.ts'),
  churn: () => import('./churn.ts'),
  'many-sites': () => import('./many-sites.ts'),
  'uneven-sites': () => import('./uneven-sites.ts'),
  'hostile-frames': () => import('./hostile-frames.ts'),
}

async function run(names: string[]): Promise<void> {
  // Node parses these certificates at every start, which can triple `node -e 0` and so flatter a ratio to it.
  delete process.env.NODE_EXTRA_CA_CERTS
  const bench = new Bench(catchInterruption())
  print(`${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]?.toFixed(1)}`)
  for (const [name, load] of Object.entries(BENCHMARKS)) {
    if (names.length > 0 && !names.includes(name)) continue
    note(`\nmeasuring ${name}`)
    try {
      const figures = await (await load()).measure(bench)
      print(table(figures.map((figure) => [name, ...row(figure)])))
      if (figures.some(isMissed)) process.exitCode = EXIT.failed
    } catch (error) {
      if (!bench.signal.aborted) throw error
      process.exitCode = EXIT.interrupted
      return
    } finally {
      await bench.clear()
    }
  }
}

function row(figure: Figure): Cell[] {
  const { name, value, unit, atLeast, atMost } = figure
  const digits = value >= 100 ? value.toFixed(0) : value.toPrecision(3)
  const target = [atLeast === undefined ? [] : `at least ${atLeast}`, atMost === undefined ? [] : `at most ${atMost}`]
  return [name, `${digits} ${unit}`, target.flat().join(', '), isMissed(figure) ? 'MISSED' : '']
}

await runProgram(
  new Command('peerbatch bench')
    .description('measure peerbatch beside its yardsticks: see docs/performance.md')
    .addArgument(new Argument('[name...]', 'the benchmarks to run, or else all').choices(Object.keys(BENCHMARKS)))
    .showHelpAfterError('Add --help for the usage and an example.')
    .addHelpText('after', '\nExample:\n  peerbatch bench transfer')
    .action(run),
)
