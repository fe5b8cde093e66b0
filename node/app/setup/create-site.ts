/**
 * Makes a site's folder: what `init` does. The folder is whole before the invite is redeemed, so a crash cannot spend
 * an invite on a key that was never stored. A failure removes all that was made, and nothing else.
 */
import { randomBytes } from 'node:crypto'
import { chmodSync, existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname } from 'node:path'
import { parse } from 'yaml'
import type { SiteId } from '../../../protocols/ids.ts'
import { IsolationConfig, type IsolationKind } from '../../../protocols/isolation.ts'
import { type Address, parseAddress, SiteConfig } from '../../../protocols/site-config.ts'
import { formatAddress } from '../../base/addresses.ts'
import { syncFolder, writeDurably } from '../../base/durable-file.ts'
import { ActionError, errorCode, errorMessage, InputError } from '../../base/errors.ts'
import { type SiteFolder, siteFolder } from '../../base/site-folder.ts'
import { type Isolation, probeIsolation } from '../../execution/probe/probe.ts'
import { checkSiteName, readInvite } from '../../net/trust/invites.ts'
import { Membership } from '../../net/trust/membership.ts'
import { generateSiteKey } from '../../net/trust/site-key.ts'
import { canListen, claimPort, freePort } from './free-port.ts'
import { type SiteChoices, siteTemplate } from './site-template.ts'

const DEFAULT_LISTEN: Address = { host: '0.0.0.0', port: 4710 }
const DEFAULT_RPC: Address = { host: '127.0.0.1', port: 4711 }

export interface CreateSiteOptions extends Omit<SiteChoices, 'listen' | 'rpc'> {
  dir: string
  /** An invite. Without one, the site founds a federation. */
  join?: string
  /** Left out, a site that lends gets the first kind that works. */
  isolation?: IsolationKind
  /** HOST:PORT, or `none`. Port 0 picks a free port, here and in `rpc`. */
  listen?: string
  rpc?: string
}

export interface CreatedSite {
  folder: SiteFolder
  config: SiteConfig
  id: SiteId
  federation: SiteId
  /** Absent unless the site lends, or a kind was asked for. */
  isolation?: Isolation
  /** A `pending` site redeems its invite when its node runs. */
  standing: 'founder' | 'member' | 'pending'
  /** Why a pending site could not reach its inviter. */
  unreachable?: string
}

export async function createSite(options: CreateSiteOptions): Promise<CreatedSite> {
  const { name } = options
  checkSiteName(name)
  const listen = options.listen === 'none' ? 'none' : readAddress('--listen', options.listen)
  const rpc = readAddress('--rpc', options.rpc)
  const workers = readAddress('workers.listen', options.workers)
  const invite = options.join === undefined ? undefined : await readInviteFor(name, options.join)

  const folder = siteFolder(options.dir)
  const undo = reserve(folder)
  try {
    const probes = options.lend !== undefined || options.isolation !== undefined
    const wish = IsolationConfig.parse({ kind: options.isolation })
    const isolation = probes ? await probeIsolation(wish, folder) : undefined
    const text = siteTemplate({
      ...options,
      isolation: wish.kind ?? isolation?.terms.kind,
      ...(await chooseAddresses(folder, listen, rpc, workers)),
    })
    const config = checkConfig(text)
    const key = await generateSiteKey()
    const membership = invite
      ? Membership.invited(folder, key, invite.signed, invite.grant)
      : await Membership.found(folder, key, name)
    writeDurably(folder.token, `${randomBytes(32).toString('hex')}\n`)
    writeDurably(folder.config, text)

    const site = { folder, config, isolation, id: key.id, federation: membership.federation }
    if (!invite) return { ...site, standing: 'founder' }
    // Loading libp2p takes half a second, which a founder need not spend.
    const { redeem } = await import('../../net/overlay/redeem-invite.ts')
    const redemption = await redeem(membership)
    if (redemption.state === 'admitted') return { ...site, standing: 'member' }
    if (redemption.state === 'refused') throw new ActionError(redemption.why)
    return { ...site, standing: 'pending', unreachable: redemption.why }
  } catch (error) {
    undo()
    throw errorCode(error) ? cannotWrite(folder, error) : error
  }
}

function readAddress(flag: string, text: string | undefined): Address | undefined {
  try {
    return text === undefined ? undefined : parseAddress(text)
  } catch (error) {
    throw new InputError(`${flag}: ${errorMessage(error)}`)
  }
}

async function readInviteFor(name: string, text: string): ReturnType<typeof readInvite> {
  const invite = await readInvite(text)
  const { name: invited, expiresAt } = invite.grant
  if (invited !== name) {
    throw new InputError(
      `this invite is for a site named ${invited}: use --name ${invited}, or ask for one for ${name}`,
    )
  }
  if (Date.parse(expiresAt) <= Date.now())
    throw new ActionError(`this invite expired at ${expiresAt}: ask for a new one`)
  return invite
}

function checkConfig(text: string): SiteConfig {
  const parsed = SiteConfig.safeParse(parse(text))
  if (parsed.success) return parsed.data
  throw new InputError(parsed.error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('\n'))
}

async function chooseAddresses(
  { root: owner }: SiteFolder,
  listen: Address | 'none' | undefined,
  rpc: Address | undefined,
  workers: Address | undefined,
): Promise<{ listen: string; rpc: string; workers?: string }> {
  const settle = async (given: Address | undefined, usual: Address): Promise<string> => {
    const { host, port } = given ?? usual
    if (port === 0) return formatAddress({ host, port: await freePort(host, { owner }) })
    if (!given) return formatAddress({ host, port: await freePort(host, { owner, preferred: port }) })
    // A port that was asked for is kept even if it is busy now; only its host has to be this machine's.
    await canListen(host, 0)
    claimPort(port, owner)
    return formatAddress(given)
  }
  const listenPort = listen === 'none' ? undefined : listen?.port
  if (listenPort && listenPort === rpc?.port) throw new InputError('--listen and --rpc need different ports')
  // Whoever moves one port off its default is making room for several sites, so the other port moves too.
  const usualRpc =
    (listenPort ?? DEFAULT_LISTEN.port) === DEFAULT_LISTEN.port ? DEFAULT_RPC : { ...DEFAULT_RPC, port: 0 }
  const usualListen = rpc?.port === DEFAULT_LISTEN.port ? { ...DEFAULT_LISTEN, port: 0 } : DEFAULT_LISTEN
  return {
    listen: listen === 'none' ? listen : await settle(listen, usualListen),
    rpc: await settle(rpc, usualRpc),
    workers: workers && (await settle(workers, workers)),
  }
}

/** Makes the folder private, and claims it against a second `init`. Returns a function that undoes this. */
function reserve(folder: SiteFolder): () => void {
  const { root, ...parts } = folder
  if (existsSync(folder.config)) {
    throw new ActionError(`${root} already holds a site: start it with \`peerbatch start\`, or choose another --dir`)
  }
  const clash = Object.values(parts).find((path) => existsSync(path))
  if (clash)
    throw new ActionError(`${root} already holds ${basename(clash)}, a name that a site needs: choose another --dir`)

  let firstMade: string | undefined
  try {
    firstMade = mkdirSync(root, { recursive: true })
    if (readdirSync(root).every((name) => name === 'lost+found')) chmodSync(root, 0o700)
    if ((statSync(root).mode & 0o077) !== 0) {
      throw new ActionError(`${root} holds other files and is open to other users: give the site a folder of its own`)
    }
    // Of two commands that race for the folder, only one creates this file.
    writeFileSync(folder.key, '', { flag: 'wx', mode: 0o600 })
    if (firstMade) syncFolder(dirname(root))
  } catch (error) {
    throw errorCode(error) ? cannotWrite(folder, error) : error
  }

  return () => {
    for (const path of [folder.config, folder.token, folder.membership, folder.key]) rmSync(path, { force: true })
    for (let made = root; firstMade && made.startsWith(firstMade); made = dirname(made)) {
      if (readdirSync(made).length === 0) rmdirSync(made)
    }
  }
}

function cannotWrite(folder: SiteFolder, error: unknown): ActionError {
  return new ActionError(`cannot make a site in ${folder.root} (${errorMessage(error)}): choose another --dir`)
}
