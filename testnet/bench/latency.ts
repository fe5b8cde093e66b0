/** One no-op job at a time, from `job.submit` to its result from a peer's sandbox, beside `sbatch --wait`. */
import { percentile } from '../statistics.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'

const JOBS = 200
const SLURM_JOBS = 9

export async function measure(bench: Bench): Promise<Figure[]> {
  const { testnet, home } = await bench.federation({ cpus: [2, 2] })
  await bench.reconfigure(testnet, { isolation: 'bubblewrap' })
  const spec = { command: ['/bin/true'], placement: { sites: ['site-2'] } }
  const timesMs = await sample(JOBS, () => bench.complete(home, spec))
  await bench.clear()

  const { runner } = await bench.slurm()
  const sbatch = `'${runner.submitPrefix}' sbatch --wait --output=/dev/null --wrap=/bin/true`
  const slurmMs = percentile(await sample(SLURM_JOBS, () => bench.shell(sbatch)), 50)
  const medianMs = percentile(timesMs, 50)
  return [
    { name: 'sbatch --wait, median', value: slurmMs, unit: 'ms' },
    { name: 'at a peer, median', value: medianMs, unit: 'ms', atMost: 50 },
    { name: 'at a peer, median', value: medianMs / slurmMs, unit: '× sbatch', atMost: 0.1 },
    { name: 'at a peer, 99th percentile', value: percentile(timesMs, 99), unit: 'ms' },
  ]
}

async function sample(count: number, work: () => Promise<void>): Promise<number[]> {
  const timesMs: number[] = []
  while (timesMs.length < count) timesMs.push(await elapsedMs(work))
  return timesMs
}
