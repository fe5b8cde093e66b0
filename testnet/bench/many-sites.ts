/** In the simulator, 1,000 sites beside 100 at the same load for each. The seeds fix every figure. */
import { once } from 'node:events'
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads'
import { type ManySitesFigures, runManySites } from '../simulator/many-sites.ts'
import { mean } from '../statistics.ts'
import type { Bench } from './bench.ts'
import type { Figure } from './figures.ts'

const MINUTES = 20
/** So that both sizes rest on as many jobs. */
const SMALL_RUNS = 10

const COMPARED = [
  ['messagesPerJob', 'messages', 'a job'],
  ['meanConnections', 'connections', 'a node'],
  ['meanWaitSeconds', 'mean wait', 's'],
] as const

export async function measure(bench: Bench): Promise<Figure[]> {
  const run = async (sites: number, runs: number): Promise<ManySitesFigures[]> => {
    const thread = new Worker(new URL(import.meta.url), { workerData: { sites, runs } })
    bench.defer(() => thread.terminate())
    return (await once(thread, 'message', { signal: bench.signal }))[0]
  }
  const [small, large] = await Promise.all([run(100, SMALL_RUNS), run(1_000, 1)])
  const slowestSeconds = Math.max(...large.flatMap((figures) => figures.searchesSeconds))
  return [
    ...COMPARED.flatMap(([key, name, unit]): Figure[] => {
      const [atSmall = 0, atLarge = 0] = [small, large].map((runs) => mean(runs.map((figures) => figures[key])))
      return [
        { name: `${name} at 100 sites`, value: atSmall, unit },
        { name: `${name} at 1,000 sites`, value: atLarge / atSmall, unit: '× that', atMost: 1.2 },
      ]
    }),
    { name: 'most connections of a node', value: large[0]?.mostConnections ?? 0, unit: 'at 1,000 sites' },
    { name: 'the only site that can run a job is found in', value: slowestSeconds, unit: 's', atMost: 60 },
  ]
}

if (!isMainThread) {
  const { sites, runs }: { sites: number; runs: number } = workerData
  parentPort?.postMessage(Array.from({ length: runs }, (_, at) => runManySites(sites, MINUTES, at + 1)))
}
