/** Thirty real nodes run one sweep. At any time a fifth of them are away: stopped or killed, and later started again. */
import { appendFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Random } from '../../src/model/random.ts'
import type { SiteNode } from '../site-node.ts'
import type { Bench } from './bench.ts'
import type { Figure } from './figures.ts'

const SITES = 30
const AWAY = SITES / 5
const TASKS = 600
const AWAY_MS = 5_000

export async function measure(bench: Bench): Promise<Figure[]> {
  const startedMs = performance.now()
  const { testnet, home } = await bench.federation({ cpus: Array(SITES).fill(1) })
  const formedMs = performance.now()
  const runs = join(bench.folder(), 'runs')
  appendFileSync(runs, '')
  const spec = {
    script: 'sleep 1; echo "$PEERBATCH_SITE" >>"$RUNS"',
    env: { RUNS: runs },
    sweep: { n: Array.from({ length: TASKS }, (_, at) => at) },
  }

  let isOver = false
  let absences = 0
  const random = new Random(1)
  const present = testnet.sites().slice(1)
  const comeAndGo = async (): Promise<void> => {
    while (!isOver) {
      const site = present.splice(random.below(present.length), 1)[0] as SiteNode
      if (absences++ % 2 === 0) await site.stop()
      else process.kill(site.entry().pid, 'SIGKILL')
      await sleep(AWAY_MS * (0.5 + random.fraction()))
      if (!isOver) await site.start()
      present.push(site)
    }
  }
  let endedMs = 0
  const sweep = bench.complete(home, spec).finally(() => {
    isOver = true
    endedMs = performance.now()
  })
  const work = [sweep, ...Array.from({ length: AWAY }, comeAndGo)]
  // No node may be starting while the testnet goes down.
  await Promise.allSettled(work)
  await Promise.all(work)

  const hosts = readFileSync(runs, 'utf8').trim().split('\n')
  return [
    { name: `${SITES} nodes started and joined in`, value: (formedMs - startedMs) / 1000, unit: 's' },
    { name: `a sweep of ${TASKS} tasks of 1 s`, value: (endedMs - formedMs) / 1000, unit: 's' },
    { name: 'nodes stopped or killed meanwhile', value: absences, unit: 'times', atLeast: AWAY },
    { name: 'sites that ran tasks', value: new Set(hosts).size, unit: `of ${SITES}` },
    { name: 'runs', value: hosts.length / TASKS, unit: 'for each task', atLeast: 1, atMost: 1 },
  ]
}
