/** Jobs and files between two sites across long and thin links, beside bare TCP through the same links. */

import { randomInt } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Client, StoredFile } from '../../node/app/client/index.ts'
import type { LinkConditions } from '../links/slow-link.ts'
import type { SiteNode } from '../site-node.ts'
import { percentile } from '../statistics.ts'
import { bareTcp } from './bare-tcp.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { AT_PEER, deliver, MB, upload, uploadPieces } from './inputs.ts'
import { manyHosts } from './many-hosts.ts'
import * as silences from './silences.ts'

const THIN = { latencyMs: 100, bytesPerSecond: 20e6 / 8 }
const LONG = { latencyMs: 100 }
const ECHO = { ...AT_PEER, command: ['echo', 'hello'] }
const BETWEEN_JOBS_MS = 1_000
/** Each speed on a link without a rate limit is the median of this many files. */
const FAST_FILES = 7

interface Pair {
  home: Client
  peer: SiteNode
  dir: string
}

export async function measure(bench: Bench): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const part of [thinLink, farLinks, longLink, roundTrips, manyHosts, silences.measure]) {
    figures.push(...(await part(bench)))
    await bench.clear()
  }
  return figures
}

async function pair(bench: Bench, links: LinkConditions): Promise<Pair> {
  const { testnet, home } = await bench.federation({ cpus: [1, 2], links })
  return { home, peer: testnet.sites()[1] as SiteNode, dir: bench.folder() }
}

async function deliveryMs(bench: Bench, sites: Pair, blobs: StoredFile[]): Promise<number> {
  const { ms, done } = await deliver(bench, sites, blobs)
  await done
  return ms
}

async function thinLink(bench: Bench): Promise<Figure[]> {
  const bare = await bareTcp(THIN, 25 * MB)
  const bareSpeed = (25 * MB) / bare.transferMs
  const sites = await pair(bench, THIN)
  const { home, dir } = sites
  const arriving = deliveryMs(bench, sites, [await upload(home, dir, 100 * MB)])
  const isOver = arriving.then(() => true)
  const echoesMs: number[] = []
  while (!(await Promise.race([isOver, sleep(BETWEEN_JOBS_MS, false)]))) {
    echoesMs.push(await elapsedMs(() => bench.complete(home, ECHO)))
  }
  const speed = (100 * MB) / (await arriving)
  const { peers } = await home.call('peer.list', {})
  const table = await uploadPieces(home, dir, [numbersAsText(25 * MB)])
  const textSpeed = table.sizeBytes / (await deliveryMs(bench, sites, [table]))
  return [
    { name: '100 ms, 20 Mbit/s: a round trip of bare TCP', value: bare.roundTripMs, unit: 'ms' },
    { name: '  echo jobs during a 100 MB input, the slowest', value: Math.max(...echoesMs), unit: 'ms', atMost: 2_000 },
    { name: '  the speed of bare TCP', value: bareSpeed / 1000, unit: 'MB/s' },
    { name: '  that input', value: speed / bareSpeed, unit: '× that speed', atLeast: 0.92 },
    {
      name: '  as `peers` shows it',
      value: (peers[0]?.bytesPerSecondTo ?? 0) / 1000 / bareSpeed,
      unit: '× that speed',
    },
    { name: '  a 25 MB table of numbers, as text', value: textSpeed / bareSpeed, unit: '× that speed', atLeast: 1.5 },
  ]
}

async function farLinks(bench: Bench): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const latencyMs of [1_100, 3_000]) {
    const { roundTripMs } = await bareTcp({ latencyMs }, 1)
    const { home } = await pair(bench, { latencyMs })
    const jobMs = await elapsedMs(() => bench.complete(home, ECHO))
    figures.push(
      { name: `${latencyMs / 1000} s: a round trip of bare TCP`, value: roundTripMs, unit: 'ms' },
      { name: '  the first job is placed and done in', value: jobMs / roundTripMs, unit: 'round trips', atMost: 5 },
    )
    await bench.clear()
  }
  return figures
}

async function longLink(bench: Bench): Promise<Figure[]> {
  const bytes = 200 * MB
  const bareMs = (await bareTcp(LONG, bytes)).transferMs
  const bareNearMs = (await bareTcp({}, bytes)).transferMs
  const [near, far] = [await pair(bench, {}), await pair(bench, LONG)]
  const timeOf = async (sites: Pair, files: number): Promise<number> => {
    const blobs: StoredFile[] = []
    while (blobs.length < files) blobs.push(await upload(sites.home, sites.dir, bytes / files))
    return deliveryMs(bench, sites, blobs)
  }
  // They take turns, as a machine's speed drifts.
  const nearMs: number[] = []
  const farMs: number[] = []
  while (farMs.length < FAST_FILES) {
    nearMs.push(await timeOf(near, 1))
    farMs.push(await timeOf(far, 1))
  }
  const [nearMedianMs, farMedianMs] = [percentile(nearMs, 50), percentile(farMs, 50)]
  const packsShare = (await timeOf(near, 200)) / (await timeOf(far, 200))
  const ofNoDelay = '× that with no delay'
  return [
    { name: '100 ms, no rate limit: 200 MB by bare TCP', value: bytes / 1000 / bareMs, unit: 'MB/s' },
    { name: '  which is', value: bareNearMs / bareMs, unit: ofNoDelay },
    { name: '  a 200 MB input', value: bytes / 1000 / farMedianMs, unit: 'MB/s' },
    { name: '  which is', value: nearMedianMs / farMedianMs, unit: ofNoDelay, atLeast: 0.8 },
    { name: '  the first on a new link', value: (nearMs[0] ?? 0) / (farMs[0] ?? 0), unit: ofNoDelay },
    { name: '  200 inputs of 1 MB', value: packsShare, unit: ofNoDelay },
  ]
}

export async function roundTrips(bench: Bench): Promise<Figure[]> {
  const links = { latencyMs: 500 }
  const { roundTripMs } = await bareTcp(links, 1)
  const { home, dir } = await pair(bench, links)
  const { sha256 } = await upload(home, dir, 4_000)
  const spec = {
    ...AT_PEER,
    command: ['sh', '-c', 'cksum in > out'],
    inputs: [{ path: 'in', sha256 }],
    outputs: ['out'],
  }
  const withFilesMs = await elapsedMs(() => bench.complete(home, spec))
  const withoutMs = await elapsedMs(() => bench.complete(home, ECHO))
  return [
    { name: '500 ms: a round trip of bare TCP', value: roundTripMs, unit: 'ms' },
    { name: '  a job with no files', value: withoutMs / roundTripMs, unit: 'round trips' },
    { name: '  with a small input and output', value: withFilesMs / roundTripMs, unit: 'round trips', atMost: 3 },
  ]
}

/** Rows of random measurements, which compress less well than most text. */
function numbersAsText(bytes: number): Buffer {
  const rows: string[] = []
  for (let length = 0; length < bytes; length += rows.at(-1)?.length ?? 0) {
    rows.push(`${rows.length},sample-${randomInt(100)},${randomInt(1e6) / 1e3},${randomInt(1e4) / 1e4}\n`)
  }
  return Buffer.from(rows.join(''))
}
