/** What `peerbatch testnet` runs. */

import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { Command, InvalidArgumentError } from 'commander'
import { EXIT, runProgram } from '../node/app/cli/exit.ts'
import { bytesPerSecond, nonEmpty, seconds, wholeNumber } from '../node/app/cli/flag-values.ts'
import { note, print, printJson, table } from '../node/app/cli/output.ts'
import { dashboardLink } from '../node/app/dashboard/link.ts'
import { ActionError, InputError } from '../node/base/errors.ts'
import { quoteIfNeeded } from '../node/base/shell-words.ts'
import { siteFolder } from '../node/base/site-folder.ts'
import { endProcess } from '../node/execution/processes/end-process.ts'
import { lockFolder, lockHolder } from '../node/execution/processes/folder-lock.ts'
import { counted, formatBandwidth } from '../protocols/units.ts'
import { catchInterruption } from './interruption.ts'
import type { SiteEntry } from './site-node.ts'
import { type Layout, Testnet } from './testnet.ts'

const DEFAULT_SITES = 3
const DEFAULT_CPUS = 2
/** Each is a node and a worker, so a slip of the finger could exhaust the machine's memory. */
const MAX_SITES = 100
/** Across links that are much slower than these, sites could not connect in the time that they allow for it. */
const MAX_LATENCY_MS = 4_000
const MIN_BYTES_PER_SECOND = 12_500

interface Options {
  dir: string
  json?: boolean
}

interface UpOptions extends Options {
  sites?: number
  cpus?: number[]
  lostAfter?: string
  cloud?: boolean
  latency?: number
  bandwidth?: number
  detach?: boolean
  fresh?: boolean
}

async function up(options: UpOptions): Promise<void> {
  const testnet = new Testnet(options.dir)
  const kept = options.fresh ? 0 : testnet.sites().length
  const cpus = cpusOfSites(options, kept)
  const interrupted = catchInterruption()
  mkdirSync(testnet.dir, { recursive: true })
  // The claim keeps a second `up` out, and tells `down` which process to interrupt.
  if (!lockFolder(testnet.dir) || (await testnet.isUp())) {
    const fix = `run \`peerbatch testnet down --dir ${quoteIfNeeded(testnet.dir)}\` first`
    throw new ActionError(`a testnet is running in ${testnet.dir}: ${fix}`)
  }

  if (options.fresh) await testnet.erase()
  const carryingOn = kept > 0 ? ', with the jobs that they had (--fresh starts again)' : ''
  note(`Starting ${counted(cpus.length, 'site')} in ${testnet.dir}${carryingOn}`)
  try {
    const { lostAfter, cloud, latency, bandwidth } = options
    const links = (latency ?? bandwidth) === undefined ? undefined : { latencyMs: latency, bytesPerSecond: bandwidth }
    const sites = await testnet.up({ cpus, lostAfter, cloud, links }, interrupted)
    if (options.json) printJson({ sites, cloud: testnet.cloud() })
    else await describe(testnet, sites)
  } catch (error) {
    if (!interrupted.aborted) throw error
    process.exitCode = EXIT.interrupted
    return
  }
  if (options.detach) return note(`Take it down with: peerbatch testnet down --dir ${quoteIfNeeded(testnet.dir)}`)

  note('Press Ctrl-C to take it down.')
  // Signal handlers alone do not keep a process alive.
  const keepAlive = setInterval(() => {}, 2 ** 30)
  if (!interrupted.aborted) await once(interrupted, 'abort')
  clearInterval(keepAlive)
  await testnet.down()
  note('The testnet is down.')
}

async function stop(name: string, options: Options): Promise<void> {
  await new Testnet(options.dir).stop(name)
  if (options.json) printJson({ stopped: [name] })
  else note(`The node of ${name} is stopped. Its tasks run on.`)
}

async function start(name: string, options: Options): Promise<void> {
  const site = await new Testnet(options.dir).start(name)
  if (options.json) printJson(site)
  else note(`${name} serves at ${site.url}, as process ${site.pid}.`)
}

async function down(options: Options): Promise<void> {
  const testnet = new Testnet(options.dir)
  const unfinishedUp = lockHolder(testnet.dir)
  if (unfinishedUp) await endProcess(unfinishedUp)
  else if (testnet.sites().length === 0) throw testnet.missing()
  await testnet.down()
  if (options.json) printJson({ stopped: testnet.sites().map((site) => site.name) })
  else note('The testnet is down.')
}

/** The first `kept` sites are there already. */
function cpusOfSites({ sites, cpus }: UpOptions, kept: number): Layout['cpus'] {
  const count = sites ?? (cpus && cpus.length > 1 ? cpus.length : kept || DEFAULT_SITES)
  if (count > MAX_SITES) {
    throw new InputError(`a testnet has at most ${MAX_SITES} sites: ask for fewer, or use \`peerbatch simulate\``)
  }
  if (!cpus) return Array.from({ length: count }, (_, at) => (at < kept ? undefined : DEFAULT_CPUS))
  if (cpus.length === 1) return Array(count).fill(cpus[0])
  if (cpus.length === count) return cpus
  throw new InputError(`--cpus lists ${cpus.length} sites but --sites is ${count}: make them agree, or drop --sites`)
}

async function describe(testnet: Testnet, sites: SiteEntry[]): Promise<void> {
  const { readSiteConfig } = await import('../node/documents/site-file.ts')
  const cpusAt = (dir: string): number | null =>
    readSiteConfig(siteFolder(dir)).runners.find((runner) => runner.kind === 'local')?.cpus ?? null
  const rows = sites.map(({ name, dir, pid, url }) => [name, cpusAt(dir), pid, url])
  print(table([['SITE', 'CPUS', 'PID', 'URL'], ...rows]))
  const links = testnet.links()
  if (links) {
    const rate = links.bytesPerSecond ? `carry ${formatBandwidth(links.bytesPerSecond)}` : 'have no rate limit'
    note(`\nThe links between sites add ${links.latencyMs ?? 0} ms to a round trip, and ${rate}.`)
  }
  const cloud = testnet.cloud()
  if (cloud) note(`\nAn EC2 stand-in serves at ${cloud.url}. Jobs with a --budget may use it; no money is spent.`)
  for (const site of sites.slice(0, 1)) note(`\nThe dashboard of ${site.name}: ${dashboardLink(site)}`)
  note(`
Try it:
  export PEERBATCH_DIR=${quoteIfNeeded(sites[0]?.dir ?? '')}
  peerbatch peers
  peerbatch submit --wait --array 1-10 -- sh -c 'echo $PEERBATCH_SITE > site.txt'

The tokens are in ${testnet.listing}, and each site's log is node.log in its folder.`)
}

function cpuList(text: string): number[] {
  return text.split(',').map((part) => wholeNumber(0)(part.trim()))
}

function duration(text: string): string {
  if (seconds(text) > 0) return text
  throw new InvalidArgumentError('Give a time above zero, as in 10s.')
}

function latencyMs(text: string): number {
  const [, number, unit] = /^(\d+(?:\.\d+)?) ?(ms|s)?$/.exec(text.trim()) ?? []
  const ms = Number(number) * (unit === 's' ? 1000 : 1)
  if (ms <= MAX_LATENCY_MS) return ms
  throw new InvalidArgumentError(`Give a round trip of at most ${MAX_LATENCY_MS / 1000}s, as in 100ms or 1.5s.`)
}

function linkRate(text: string): number {
  const rate = bytesPerSecond(text)
  if (rate >= MIN_BYTES_PER_SECOND) return rate
  throw new InvalidArgumentError(`Give at least ${formatBandwidth(MIN_BYTES_PER_SECOND)}, as in 20Mbit.`)
}

const program = new Command('peerbatch testnet')
  .description('Run a federation of real nodes on this machine. With no command: up.')
  .showHelpAfterError('Add --help for the usage and an example.')
  .addHelpText('after', '\nExample:\n  peerbatch testnet up --cpus 1,4,4 --detach')

function declare(name: string, description: string, example: string): Command {
  return program
    .command(name)
    .description(description)
    .option('--dir <dir>', "the testnet's folder", nonEmpty, '.testnet')
    .option('--json', 'print one JSON value')
    .addHelpText('after', `\nExample:\n  peerbatch testnet ${name} ${example}`)
}

declare('up', 'start the sites in the folder, making those that it lacks', '--cpus 1,4,4 --detach')
  .option('--sites <count>', `how many sites (default: ${DEFAULT_SITES}, or as many as --cpus lists)`, wholeNumber(1))
  .option('--cpus <counts>', `CPUs of every site, or of each as in 1,4,4 (default: ${DEFAULT_CPUS})`, cpuList)
  .option('--lost-after <duration>', 'how long a host may be silent before its tasks count as lost', duration)
  .option('--cloud', 'let every site rent instances from an EC2 stand-in on this machine')
  .option('--latency <time>', 'add this to each round trip between sites, as in 100ms', latencyMs)
  .option('--bandwidth <rate>', "limit each site's link to this in each direction, as in 20Mbit", linkRate)
  .option('--fresh', 'first delete the testnet that is in the folder, with its jobs and results')
  .option('--detach', 'return once the sites have found each other, and leave them running')
  .action(up)
declare('stop', "stop one site's node; its tasks run on", 'site-2').argument('<site>', "the site's name").action(stop)
declare('start', 'bring a stopped or killed site back, on its old ports', 'site-2')
  .argument('<site>', "the site's name")
  .action(start)
declare('down', 'end every node, worker, instance and task; the folders stay', '--dir .testnet').action(down)

export function main(): Promise<void> {
  // Commander's own default command would also take a mistyped one for its argument.
  if (/^(--(?!help$)|$)/.test(process.argv[2] ?? '')) process.argv.splice(2, 0, 'up')
  return runProgram(program)
}
