/**
 * A federation of real node processes on loopback, in one folder.
 * The sites' own folders are the truth. testnet.json is derived from them, for scripts, and appears once all is up.
 */

import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { Document } from 'yaml'
import { writeDurably, writeJson } from '../node/base/durable-file.ts'
import { InputError } from '../node/base/errors.ts'
import { removeTree } from '../node/execution/task-files/remove-tree.ts'
import { endLocalWorker } from '../node/runners/local/worker-process.ts'
import { type CloudEntry, DetachedStandIn } from './ec2/detached.ts'
import { DetachedLinks, type Ports } from './links/detached.ts'
import type { LinkConditions } from './links/slow-link.ts'
import { type SiteEntry, SiteNode } from './site-node.ts'

/** As many as a home asks in one round. */
const NEIGHBOURS = 6
const LOOPBACK = '127.0.0.1'
const CLOUD = { region: 'us-east-1', monthlyBudgetUsd: 100, burstAfter: '3s', idleTime: '3s', bootTime: '2s' }

export interface Layout {
  /** Of each site. Undefined leaves a site that is there as it is. */
  cpus: (number | undefined)[]
  lostAfter?: string
  /** Whether the sites can rent instances from an EC2 stand-in. */
  cloud?: boolean
  /** Puts a slow link in front of each site. Undefined leaves the links as they are. */
  links?: LinkConditions
}

export class Testnet {
  readonly dir: string
  readonly listing: string
  readonly #standIn: DetachedStandIn
  readonly #links: DetachedLinks

  constructor(dir: string) {
    this.dir = resolve(dir)
    this.listing = join(this.dir, 'testnet.json')
    this.#standIn = new DetachedStandIn(join(this.dir, 'ec2'))
    this.#links = new DetachedLinks(this.dir)
  }

  links(): LinkConditions | undefined {
    return this.#links.read()?.conditions
  }

  cloud(): CloudEntry | undefined {
    return this.#standIn.isEnrolled() ? this.#standIn.entry() : undefined
  }

  sites(): SiteNode[] {
    const names = existsSync(this.dir) ? readdirSync(this.dir).filter((name) => /^site-\d+$/.test(name)) : []
    return names
      .sort((a, b) => a.length - b.length || (a < b ? -1 : 1))
      .map((name) => new SiteNode(join(this.dir, name)))
      .filter((site) => site.isEnrolled())
  }

  async isUp(): Promise<boolean> {
    return (await Promise.all(this.sites().map((site) => site.running()))).some(Boolean)
  }

  /** Carries on with the sites that are there, and makes the rest. If it fails or `signal` aborts, nothing is left running. */
  async up(layout: Layout, signal: AbortSignal): Promise<SiteEntry[]> {
    const sites = layout.cpus.map((_, at) => new SiteNode(join(this.dir, `site-${at + 1}`)))
    await this.#prepareFor(sites, layout)
    const launch = async (site: SiteNode, stop: AbortSignal): Promise<void> => {
      if (site.isEnrolled()) await adjust(site, layout.cpus[sites.indexOf(site)], layout.lostAfter)
      else await create(site, sites, layout, this.cloud())
      const ports = this.#links.read()?.ports[site.name]
      if (ports) await putBehindProxy(site, ports)
      await site.start(stop)
    }
    try {
      if (layout.cloud && !this.#standIn.isEnrolled()) await this.#standIn.enrol()
      if (this.#standIn.isEnrolled()) await this.#standIn.start()
      await this.#links.plan(sites, layout.links)
      await this.#links.start()
      // The founder goes first, as it must be there to redeem the others' invites.
      await forAll(sites.slice(0, 1), signal, launch)
      await forAll(sites.slice(1), signal, launch)
      await forAll(sites, signal, (site, stop) => site.awaitNeighbours(Math.min(sites.length - 1, NEIGHBOURS), stop))
      return this.#writeListing()
    } catch (error) {
      await this.down()
      throw error
    }
  }

  async stop(name: string): Promise<void> {
    await this.#site(name).stop()
  }

  async start(name: string): Promise<SiteEntry> {
    const site = this.#site(name)
    if (this.#standIn.isEnrolled()) await this.#standIn.start()
    await this.#links.start()
    await site.start()
    this.#writeListing()
    return site.entry()
  }

  /** Ends every node, worker, instance and task. The folders stay. */
  async down(): Promise<void> {
    const sites = this.sites()
    // Nodes go first: a live one would replace its worker, or take over another site's tasks.
    const nodes = await Promise.allSettled(sites.map((site) => site.stop()))
    const workers = await Promise.allSettled([
      ...sites.map((site) => endLocalWorker(site.folder)),
      this.#standIn.stop(),
      this.#links.stop(),
    ])
    for (const result of [...nodes, ...workers]) if (result.status === 'rejected') throw result.reason
  }

  /** Deletes its sites, with their jobs and results. */
  async erase(): Promise<void> {
    await this.down()
    for (const site of this.sites()) await removeTree(site.folder.root)
    if (this.#standIn.isEnrolled()) await removeTree(this.#standIn.dir)
    this.#links.erase()
  }

  missing(): InputError {
    return new InputError(`there is no testnet in ${this.dir}: check --dir, or run \`peerbatch testnet up\``)
  }

  #site(name: string): SiteNode {
    const sites = this.sites()
    if (sites.length === 0) throw this.missing()
    const site = sites.find((candidate) => candidate.name === name)
    if (site) return site
    throw new InputError(`the testnet has no site "${name}": name one of ${sites.map((each) => each.name).join(', ')}`)
  }

  async #prepareFor(wanted: SiteNode[], { cloud }: Layout): Promise<void> {
    const { length } = this.sites()
    const lack = length > wanted.length ? `has ${length} sites` : length > 0 && cloud && !this.cloud() && 'has no cloud'
    if (lack) {
      throw new InputError(`the testnet in ${this.dir} ${lack}: carry on with it as it is, or delete it with --fresh`)
    }
    const unclaimed = wanted.filter((site) => !site.isEnrolled()).map((site) => site.folder.root)
    if (cloud && !this.#standIn.isEnrolled()) unclaimed.push(this.#standIn.dir)
    const foreign = unclaimed.find((path) => existsSync(path))
    if (foreign) throw new InputError(`${foreign} is not a testnet's: move it away, or give another --dir`)
    await this.down()
    rmSync(this.listing, { force: true })
    mkdirSync(this.dir, { recursive: true })
  }

  /** Sites may be started by several commands at once, so each checks that what it wrote is still true. */
  #writeListing(): SiteEntry[] {
    for (let written: SiteEntry[] | undefined; ; ) {
      const sites = this.sites().map((site) => site.entry())
      if (isDeepStrictEqual(sites, written)) return sites
      writeJson(this.listing, { sites, cloud: this.cloud() })
      written = sites
    }
  }
}

async function adjust(site: SiteNode, cpus: number | undefined, lostAfter: string | undefined): Promise<void> {
  if (cpus === undefined && lostAfter === undefined) return
  await editConfig(site, (config) => {
    if (cpus !== undefined) config.setIn(['runners', 0, 'cpus'], cpus)
    if (lostAfter !== undefined) config.setIn(['scheduling', 'lostAfter'], lostAfter)
  })
}

function putBehindProxy(site: SiteNode, { announced, listening }: Ports): Promise<void> {
  return editConfig(site, (config) => {
    if (config.get('listen') === 'none') return
    config.set('listen', `${LOOPBACK}:${listening}`)
    config.set('announce', [`${LOOPBACK}:${announced}`])
  })
}

async function editConfig({ folder }: SiteNode, edit: (config: Document) => void): Promise<void> {
  const { parseDocument } = (await import('yaml')).default
  const config = parseDocument(readFileSync(folder.config, 'utf8'))
  edit(config)
  writeDurably(folder.config, String(config))
}

/** The first site founds the federation, and its invite is all that the others are told. */
async function create(
  site: SiteNode,
  sites: SiteNode[],
  { cpus, lostAfter }: Layout,
  cloud?: CloudEntry,
): Promise<void> {
  // These load zod and libp2p, which no other testnet command needs.
  const { createSite } = await import('../node/app/setup/create-site.ts')
  const { inviteFromFolder } = await import('../node/net/trust/invites.ts')
  const [founder = site] = sites
  const { config } = await createSite({
    dir: site.folder.root,
    name: site.name,
    join: site === founder ? undefined : (await inviteFromFolder(founder.folder.root, site.name)).invite,
    lend: 'all',
    isolation: 'none',
    // Port 0 becomes one outside the kernel's ephemeral range, which no other site on this machine will be given.
    listen: `${LOOPBACK}:0`,
    rpc: `${LOOPBACK}:0`,
    cpus: cpus[sites.indexOf(site)],
    scheduling: { rescheduleEvery: '1s', lostAfter },
    workers: cloud && `${LOOPBACK}:0`,
    cloud: cloud && { ...CLOUD, endpoint: cloud.url, standInSecret: cloud.secret },
  })
  site.enrol(`http://${LOOPBACK}:${config.rpc.listen.port}`, { usesStandIn: cloud !== undefined })
}

/** Runs `step` for all sites at once. The first failure stops the others, and is thrown once they have stopped. */
async function forAll(
  sites: SiteNode[],
  signal: AbortSignal,
  step: (site: SiteNode, stop: AbortSignal) => Promise<void>,
): Promise<void> {
  signal.throwIfAborted()
  const failure = new AbortController()
  const stop = AbortSignal.any([signal, failure.signal])
  await Promise.all(sites.map((site) => step(site, stop).catch((error) => failure.abort(error))))
  stop.throwIfAborted()
}
