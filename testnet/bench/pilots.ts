/** No-op tasks through pilots, which have yet to be submitted, beside the same Slurm running them as arrays. */
import { setTimeout as delay } from 'node:timers/promises'
import { freePort } from '../../node/app/setup/free-port.ts'
import type { Cluster } from '../batch-systems/cluster.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'

const TASKS = 2_000
/** Slurm refuses a much larger one unless it is configured otherwise. */
const ARRAY_SIZE = 1_000
const PILOTS = 2
const POLL_MS = 250

export async function measure(bench: Bench): Promise<Figure[]> {
  const slurm = await bench.slurm()
  const arraysMs = await elapsedMs(() => runArrays(slurm, bench.signal))

  const { testnet, home } = await bench.federation({ cpus: [1] })
  await bench.reconfigure(testnet, {
    workers: { listen: `127.0.0.1:${await freePort('127.0.0.1', { owner: testnet.dir })}` },
    runners: [{ ...slurm.runner, pilots: { max: PILOTS, cpus: slurm.cpus / PILOTS, time: '10m' } }],
  })
  const spec = { command: ['/bin/true'], array: `1-${TASKS}`, resources: { time: '1m' } }
  const pilotsMs = await elapsedMs(() => bench.complete(home, spec))
  return [
    { name: 'as Slurm arrays', value: arraysMs / 1000, unit: 's' },
    { name: 'through pilots', value: pilotsMs / 1000, unit: 's' },
    { name: 'through pilots', value: arraysMs / pilotsMs, unit: '× as fast', atLeast: 10 },
  ]
}

async function runArrays(slurm: Cluster, signal: AbortSignal): Promise<void> {
  for (let submitted = 0; submitted < TASKS; submitted += ARRAY_SIZE) {
    await slurm.run('sbatch', `--array=1-${ARRAY_SIZE}`, '--time=1', '--output=/dev/null', '--wrap=/bin/true')
  }
  // `sbatch --wait` looks ever less often, and would add up to half a minute.
  while ((await slurm.run('squeue', '--noheader')).trim() !== '') await delay(POLL_MS, undefined, { signal })
}
