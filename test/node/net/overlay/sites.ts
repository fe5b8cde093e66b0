/** Sites for tests: real folders, and overlays on loopback sockets. All are stopped and removed after each test. */
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pino } from 'pino'
import { expect, onTestFinished } from 'vitest'
import { type CreateSiteOptions, createSite } from '../../../../node/app/setup/create-site.ts'
import { siteFolder } from '../../../../node/base/site-folder.ts'
import { readSiteConfig } from '../../../../node/documents/site-file.ts'
import { Overlay } from '../../../../node/net/overlay/overlay.ts'
import { inviteFromFolder } from '../../../../node/net/trust/invites.ts'
import type { KnownPeer } from '../../../../node/store/address-book.ts'
import type { PeerMessage } from '../../../../protocols/peer.ts'

export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), 'peerbatch-overlay-'))
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }))
  return dir
}

export function makeSite(name: string, options: Partial<CreateSiteOptions> = {}) {
  return createSite({ dir: join(scratch(), name), name, listen: '127.0.0.1:0', ...options })
}

export class TestSite {
  readonly dir: string
  readonly book = new Map<string, KnownPeer>()
  /** `up NAME`, `down ID`, `revoked ID` and `messages NAME`, in order. */
  readonly events: string[] = []
  readonly received: PeerMessage[] = []
  readonly logs: { msg: string; key?: string }[] = []
  saves = 0
  provides: string[] = []
  overlay!: Overlay

  constructor(dir: string) {
    this.dir = dir
  }

  static async found(name = 'founder', options: Partial<CreateSiteOptions> = {}) {
    return new TestSite((await makeSite(name, options)).folder.root)
  }

  async invite(name: string, { admin, ...options }: Partial<CreateSiteOptions> & { admin?: boolean } = {}) {
    const { invite } = await inviteFromFolder(this.dir, name, { admin })
    return new TestSite((await makeSite(name, { join: invite, ...options })).folder.root)
  }

  async start() {
    const folder = siteFolder(this.dir)
    const overlay = await Overlay.create({
      folder,
      config: readSiteConfig(folder),
      log: pino({ level: 'debug' }, { write: (line) => this.logs.push(JSON.parse(line)) }),
      provides: this.provides,
      addressBook: {
        load: () => [...this.book.values()],
        save: (peer) => {
          this.saves++
          this.book.set(peer.id, peer)
        },
      },
      onUp: (peer) => this.events.push(`up ${peer.name}`),
      onDown: (id) => this.events.push(`down ${id}`),
      onRevoked: (id) => this.events.push(`revoked ${id}`),
      onMessages: (from, messages) => {
        this.events.push(`messages ${from.name}`)
        for (const message of messages) this.received.push(message)
      },
    })
    this.overlay = overlay
    onTestFinished(() => overlay.stop())
    await overlay.start()
    return this
  }

  get id() {
    return this.overlay.self.id
  }

  get connected() {
    return this.overlay.peers().flatMap((peer) => (peer.connected ? [peer.name] : []))
  }
}

export async function allConnected(sites: TestSite[]) {
  await expect.poll(() => sites.map((site) => site.connected.length)).toEqual(sites.map(() => sites.length - 1))
}

export async function federation(...names: string[]) {
  const founder = await (await TestSite.found()).start()
  const others = await Promise.all(names.map(async (name) => (await founder.invite(name)).start()))
  await allConnected([founder, ...others])
  return [founder, ...others] as [TestSite, TestSite, TestSite, ...TestSite[]]
}

export function numbered(round: number): PeerMessage {
  return { type: 'decline', round, reason: 'too-busy', detail: '' }
}
