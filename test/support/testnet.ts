/** Real testnets and the real command line, from dist/, for end-to-end tests. */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, vi } from 'vitest'
import { Client } from '../../node/app/client/index.ts'
import { identify } from '../../node/execution/processes/process-table.ts'
import { removeTree } from '../../node/execution/task-files/remove-tree.ts'
import type { CloudEntry } from '../../testnet/ec2/detached.ts'
import type { Fault } from '../../testnet/ec2/faults.ts'
import type { StandInState } from '../../testnet/ec2/stand-in.ts'
import type { SiteEntry } from '../../testnet/site-node.ts'
import type { Layout } from '../../testnet/testnet.ts'
import { PATIENCE_MS } from './patience.ts'

export const PEERBATCH = fileURLToPath(new URL('../../bin/peerbatch.js', import.meta.url))
/** What `peerbatch testnet` starts. */
const TESTNET = fileURLToPath(new URL('../../bin/testnet.js', import.meta.url))

export interface RunOptions {
  cwd?: string
  env?: Record<string, string>
  /** Another release of the command. */
  program?: string
}

export interface Ran {
  /** null if a signal ended it. */
  code: number | null
  stdout: string
  stderr: string
}

export interface TestSite extends SiteEntry {
  client: Client
}

/** The EC2 stand-in's control API. */
export interface TestCloud extends CloudEntry {
  state(): Promise<StandInState>
  inject(fault: Fault): Promise<StandInState>
  clearFaults(): Promise<StandInState>
  interrupt(id: string, noticeMs: number): Promise<StandInState>
  changeAccount(terms: object): Promise<StandInState>
  freeze(id: string): Promise<StandInState>
}

/** Sites are counted from 0, so `sites[0]` is site-1, the founder. */
export interface TestTestnet {
  dir: string
  sites: TestSite[]
  /** Only with `cloud: true`. */
  readonly cloud: TestCloud
  /** Runs a command against that site, by default in the testnet's folder. */
  cli(site: number, args: string[], options?: RunOptions): Promise<Ran>
  /** SIGTERM to the node alone. Resolves once it is gone, as does `kill`. */
  stop(site: number): Promise<void>
  /** SIGKILL to the node alone. */
  kill(site: number): Promise<void>
  /** Resolves once the node serves, with its new `pid` in `sites`. */
  start(site: number): Promise<void>
  /** Ends every process, and deletes the folder. */
  down(): Promise<void>
}

/** Runs the command line, blind to any PEERBATCH_ variable of whoever runs the tests. PEERBATCH_MODULES is vitest.config.ts's. */
export async function peerbatch(args: string[], { cwd, env, program = PEERBATCH }: RunOptions = {}): Promise<Ran> {
  const inherited = Object.entries(process.env).filter(([name]) => !/^PEERBATCH_(?!MODULES$)/.test(name))
  const child = spawn(process.execPath, [program, ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  const [stdout, stderr, [code]] = await Promise.all([
    child.stdout.setEncoding('utf8').toArray(),
    child.stderr.setEncoding('utf8').toArray(),
    once(child, 'close'),
  ])
  return { code, stdout: stdout.join(''), stderr: stderr.join('') }
}

function controlOf(entry: CloudEntry): TestCloud {
  const ask = async (method: string, path: string, body?: object) => {
    const response = await fetch(`${entry.url}/control${path}`, { method, body: JSON.stringify(body) })
    if (!response.ok) throw new Error(await response.text())
    return (await response.json()) as StandInState
  }
  return {
    ...entry,
    state: () => ask('GET', ''),
    inject: (fault) => ask('POST', '/faults', fault),
    clearFaults: () => ask('DELETE', '/faults'),
    interrupt: (id, noticeMs) => ask('POST', '/interruptions', { id, noticeMs }),
    changeAccount: (terms) => ask('POST', '/account', terms),
    freeze: (id) => ask('POST', '/freezes', { id }),
  }
}

export async function startTestnet({ cpus, lostAfter, cloud, links }: Layout): Promise<TestTestnet> {
  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-'))
  const testnet = async (...args: string[]) => {
    const { code, stdout, stderr } = await peerbatch([...args, '--dir', dir, '--json'], { program: TESTNET })
    if (code !== 0) throw new Error(`testnet ${args.join(' ')} exited with ${code}:\n${stderr}`)
    return JSON.parse(stdout)
  }

  const layout = ['--sites', String(cpus.length), '--cpus', cpus.join(','), ...(cloud ? ['--cloud'] : [])]
  if (links) layout.push('--latency', `${links.latencyMs ?? 0}ms`)
  if (links?.bytesPerSecond) layout.push('--bandwidth', `${8 * links.bytesPerSecond}bit`)
  const listing = await testnet('up', '--detach', ...layout, ...(lostAfter ? ['--lost-after', lostAfter] : [])).catch(
    async (error) => {
      await removeTree(dir)
      throw error
    },
  )
  const sites: TestSite[] = listing.sites.map((site: SiteEntry) => ({ ...site, client: new Client(site) }))
  const siteAt = (index: number): TestSite => sites[index] ?? expect.unreachable(`there is no site ${index}`)

  let down: Promise<void> | undefined
  return {
    dir,
    sites,
    get cloud() {
      return controlOf(listing.cloud)
    },
    cli: (site, args, { cwd = dir, env } = {}) =>
      peerbatch(args, { cwd, env: { PEERBATCH_DIR: siteAt(site).dir, ...env } }),
    stop: async (site) => void (await testnet('stop', siteAt(site).name)),
    async kill(site) {
      const { pid } = siteAt(site)
      process.kill(pid, 'SIGKILL')
      // Unlike `expect.poll`, this works among concurrent tests.
      await vi.waitUntil(() => !identify(pid), { timeout: PATIENCE_MS })
    },
    async start(site) {
      siteAt(site).pid = (await testnet('start', siteAt(site).name)).pid
    },
    down: () => (down ??= testnet('down').then(() => removeTree(dir))),
  }
}
