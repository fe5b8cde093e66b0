/** One large input for four hosts at once: how much of it the home sends, and how long that takes beside one host. */
import type { SiteNode } from '../site-node.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { MB, upload } from './inputs.ts'
import { bytesWritten } from './process-use.ts'

const BYTES = 500 * MB
const HOSTS = 4
const LINK = { latencyMs: 100, bytesPerSecond: 200e6 / 8 }

export async function manyHosts(bench: Bench): Promise<Figure[]> {
  const { testnet, home, pids } = await bench.federation({ cpus: Array(1 + HOSTS).fill(1), links: LINK })
  const [homePid = 0] = pids
  const { sha256 } = await upload(home, bench.folder(), BYTES)
  const runAt = ({ name }: SiteNode): Promise<void> =>
    bench.complete(home, { command: ['true'], inputs: [{ path: 'in', sha256 }], placement: { sites: [name] } })
  const before = bytesWritten(homePid)
  const allMs = await elapsedMs(() => Promise.all(testnet.sites().slice(1).map(runAt)))
  return [
    {
      name: `100 ms, 200 Mbit/s: of 500 MB for ${HOSTS} hosts, the home sends`,
      value: (bytesWritten(homePid) - before) / BYTES,
      unit: 'times that',
      atMost: 1.5,
    },
    {
      name: '  all have run in',
      value: allMs / ((1000 * BYTES) / LINK.bytesPerSecond),
      unit: "× one copy's time on the wire",
    },
  ]
}
