/**
 * An environment goes to a sandboxed peer through `peerbatch submit`: for the first time, again, and after a change.
 * It is the one that is active, or else a folder that is made of copies of Node and of peerbatch's own packages.
 */

import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { globSync } from 'glob'
import { ActionError } from '../../node/base/errors.ts'
import { packagePath } from '../../node/base/package-path.ts'
import { quote } from '../../node/base/shell-words.ts'
import { unpackedIn } from '../../node/execution/software/unpacked-trees.ts'
import type { SiteNode } from '../site-node.ts'
import { percentile } from '../statistics.ts'
import type { Bench } from './bench.ts'
import { elapsedMs, type Figure } from './figures.ts'
import { peakMB } from './process-use.ts'

const MB = 1e6
const LEAST_BYTES = 300 * MB
const TASKS = 1_000
/** Times are the medians of this many turns, in which the things compared alternate. */
const TURNS = 5
const FILES = { few: 10_000, many: 100_000, inFolder: 100, bytes: 2_000 }
/** Submit reads a file again for as long as its date is too recent to show a change. */
const SETTLE_MS = 2_500

interface Sites {
  home: SiteNode
  peers: SiteNode[]
  /** How long `submit --wait` takes for a job at the peer. */
  submitMs(peer: SiteNode, software: string, ...flags: string[]): Promise<number>
}

export async function measure(bench: Bench): Promise<Figure[]> {
  const figures = await measureEnvironment(bench)
  const [few, many] = [await peaksMB(bench, FILES.few), await peaksMB(bench, FILES.many)]
  const growth = Math.max(...many.map((peak, at) => peak / (few[at] ?? 0)))
  return [
    ...figures,
    { name: "a node's peak memory, with ten times the files", value: growth, unit: 'times', atMost: 1.5 },
  ]
}

async function measureEnvironment(bench: Bench): Promise<Figure[]> {
  const environment = await copyOfEnvironment(bench)
  const { peers, submitMs } = await sandboxedSites(bench, 4)
  const [first, ...others] = peers as [SiteNode, ...SiteNode[]]
  const copyMs = async (): Promise<number> => {
    const pipe = `tar -cC ${quote(environment)} . | zstd -q | zstd -qd | tar -xC ${quote(bench.folder())}`
    return settled(bench, () => elapsedMs(() => bench.shell(pipe)))
  }
  const snapshotMs = await settled(bench, () => submitMs(first, environment))
  const [copiesMs, newSitesMs] = [[] as number[], [] as number[]]
  for (const peer of others) {
    copiesMs.push(await copyMs())
    newSitesMs.push(await settled(bench, () => submitMs(peer, environment)))
  }
  await bench.shell('sync')
  const sentBytes = bytesIn(first.folder.blobs)
  const compare = async (...flags: string[]): Promise<[plainMs: number, withSoftwareMs: number]> => {
    const [plain, withSoftware] = [[] as number[], [] as number[]]
    while (plain.length < TURNS) {
      plain.push(await submitMs(first, 'none', ...flags))
      withSoftware.push(await submitMs(first, environment, ...flags))
    }
    return [median(plain), median(withSoftware)]
  }
  const [plainMs, secondMs] = await compare()
  const [plainTasksMs, tasksMs] = await compare('--array', `1-${TASKS}`)
  const [sentAgainBytes, copies] = [bytesIn(first.folder.blobs) - sentBytes, unpackedIn(first.folder.software).length]
  addSmallPackage(environment)
  await submitMs(first, environment)
  const changedBytes = bytesIn(first.folder.blobs) - sentBytes - sentAgainBytes
  const tarMs = median(copiesMs)
  return [
    { name: 'the environment', value: bytesIn(environment) / MB, unit: 'MB', atLeast: LEAST_BYTES / MB },
    { name: 'as it travels', value: sentBytes / MB, unit: 'MB' },
    { name: 'tar | zstd | tar', value: tarMs / 1000, unit: 's' },
    { name: 'the first job at a new site', value: median(newSitesMs) / tarMs, unit: '× that', atMost: 1.5 },
    { name: 'the first job of all, with the snapshot', value: snapshotMs / tarMs, unit: '× that' },
    { name: 'submit --wait for a plain job', value: plainMs, unit: 'ms' },
    { name: 'the second job', value: secondMs / plainMs, unit: '× that', atMost: 2 },
    { name: 'software sent for later jobs', value: sentAgainBytes, unit: 'bytes', atMost: 0 },
    { name: 'sent after a small package is added', value: (100 * changedBytes) / sentBytes, unit: '%', atMost: 10 },
    { name: `copies at the site, after ${TASKS} tasks`, value: copies, unit: '', atMost: 1 },
    { name: 'a plain task', value: (plainTasksMs - plainMs) / (TASKS - 1), unit: 'ms' },
    {
      name: 'a task with the software',
      value: (tasksMs - secondMs) / (plainTasksMs - plainMs),
      unit: '× that',
      atMost: 1.2,
    },
  ]
}

/** Of the home's node, and of the peer's. */
async function peaksMB(bench: Bench, files: number): Promise<number[]> {
  await bench.clear()
  const dir = bench.folder()
  for (let at = 0; at < files; at++) {
    const file = join(dir, `lib/package-${Math.floor(at / FILES.inFolder)}/module-${at}.py`)
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, randomBytes(FILES.bytes / 2).toString('hex'))
  }
  const { home, peers, submitMs } = await sandboxedSites(bench, 1)
  for (const peer of peers) await submitMs(peer, dir)
  return [home, ...peers].map(({ folder }) => peakMB(JSON.parse(readFileSync(folder.endpoint, 'utf8')).pid))
}

async function sandboxedSites(bench: Bench, peerCount: number): Promise<Sites> {
  const { testnet } = await bench.federation({ cpus: Array(1 + peerCount).fill(1) })
  const [home, ...peers] = testnet.sites() as [SiteNode, ...SiteNode[]]
  for (const peer of peers) await bench.reconfigure(testnet, { isolation: 'bubblewrap' }, peer)
  const cwd = bench.folder()
  const options = {
    cwd,
    env: { ...process.env, PEERBATCH_DIR: home.folder.root, XDG_CACHE_HOME: cwd },
    signal: bench.signal,
  }
  const submitMs: Sites['submitMs'] = (peer, software, ...flags) => {
    const words = ['submit', '--wait', '--site', peer.name, '--software', software, ...flags, '--', '/bin/true']
    return elapsedMs(() => promisify(execFile)(process.execPath, [packagePath('bin/peerbatch.js'), ...words], options))
  }
  for (const peer of peers) await submitMs(peer, 'none')
  return { home, peers, submitMs }
}

/** A copy, as the benchmark changes it. */
async function copyOfEnvironment(bench: Bench): Promise<string> {
  const copy = join(bench.folder(), 'env')
  const active = process.env.CONDA_PREFIX
  if (active) await bench.shell(`cp -a ${quote(active)} ${quote(copy)}`)
  for (let at = 0; !active && (at === 0 || bytesIn(copy) < LEAST_BYTES); at++) {
    const sources = [process.execPath, packagePath('dist'), dirname(dirname(fileURLToPath(import.meta.resolve('zod'))))]
    mkdirSync(join(copy, `${at}`), { recursive: true })
    await bench.shell(`cp -RL ${sources.map(quote).join(' ')} ${quote(join(copy, `${at}`))}`)
  }
  if (bytesIn(copy) < LEAST_BYTES)
    throw new ActionError(`${active} is under 300 MB: activate a larger environment, or none`)
  await sleep(SETTLE_MS)
  return copy
}

/** As conda or pip would: some modules, a program, and a record of them. */
function addSmallPackage(environment: string): void {
  const [library = 'lib'] = globSync('lib/python3.*/site-packages', { cwd: environment })
  const modules = Array.from({ length: 40 }, (_, at) => `${library}/newpackage/module${at}.py`)
  for (const path of [
    ...modules,
    `${library}/newpackage-1.0.dist-info/RECORD`,
    'bin/newpackage',
    'conda-meta/newpackage.json',
  ]) {
    mkdirSync(dirname(join(environment, path)), { recursive: true })
    writeFileSync(join(environment, path), randomBytes(5_000).toString('hex'))
  }
}

/** What earlier work has left for the disk to write must not slow this. */
async function settled(bench: Bench, time: () => Promise<number>): Promise<number> {
  await bench.shell('sync')
  return time()
}

function bytesIn(dir: string): number {
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  return files.reduce((sum, { parentPath, name }) => sum + statSync(join(parentPath, name)).size, 0)
}

function median(values: number[]): number {
  return percentile(values, 50)
}
