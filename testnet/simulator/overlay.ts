/**
 * Links that come and go as real nodes' do, by the node's own neighbour policy, in place of `World.connectAll`.
 * No site fails here, and a dial takes no time. The world's observer must pass on `onSend` and `onAction`.
 */
import {
  carriesWork,
  chooseDials,
  chooseProviders,
  choosePruned,
  DISCOVERY,
  isIdle,
  jittered,
  NEIGHBOURS,
} from '../../node/net/overlay/neighbour-policy.ts'
import type { SiteId } from '../../protocols/ids.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import type { Action } from '../../src/model/effects.ts'
import { scarceKeys, siteKey } from '../../src/policy/matching.ts'
import { SimulatedDht } from './dht.ts'
import type { SimulatedSite } from './site.ts'
import type { World } from './world.ts'

/** A real node looks after its links ten times as often, which would be most of the simulator's work. */
const MAINTAIN_EVERY_MS = 5_000
const LOOKUP_MS = 1_000

interface Link {
  upAtMs: number
  usedAtMs: number
}

interface Node {
  site: SimulatedSite
  links: Map<SiteId, Link>
  /** The sites that it has met and has no link to, and since when. */
  unlinked: Map<SiteId, number>
  /** When each recent search may be repeated. */
  searches: Map<string, number>
}

export class SimulatedOverlay {
  /** How many connections have been made so far. */
  dials = 0
  readonly #world: World
  readonly #nodes = new Map<SiteId, Node>()
  readonly #dht: SimulatedDht<Node>
  readonly #fraction = (): number => this.#world.random.fraction()

  constructor(world: World) {
    this.#world = world
    this.#dht = new SimulatedDht(world.random, (asker, asked) => this.#connect(asker, asked))
  }

  /** All sites start and publish at once. From then on they publish out of step, as if they had run for long. */
  start(): void {
    const world = this.#world
    for (const site of world.sites) {
      const node = { site, links: new Map(), unlinked: new Map(), searches: new Map() }
      this.#nodes.set(site.member.id, node)
      this.#dht.join(node, site.member.id)
    }
    for (const node of this.#nodes.values()) {
      world.after(this.#fraction() * MAINTAIN_EVERY_MS, () => this.#maintainLinks(node))
      this.#publish(node, this.#fraction())
    }
  }

  connectionsOf({ member }: SimulatedSite): number {
    return this.#node(member.id).links.size
  }

  onSend(from: SimulatedSite, to: SimulatedSite, message: PeerMessage): void {
    const link = this.#connect(this.#node(from.member.id), this.#node(to.member.id))
    if (carriesWork([message])) link.usedAtMs = this.#world.nowMs
  }

  onAction({ member }: SimulatedSite, action: Action): void {
    if (action.type !== 'discover') return
    const { nowMs } = this.#world
    const node = this.#node(member.id)
    const search = action.keys.join()
    if (nowMs < (node.searches.get(search) ?? 0)) return
    node.searches.set(search, nowMs + DISCOVERY.sameSearchEveryMs)
    this.#world.after(LOOKUP_MS, () => this.#search(node, action.keys.slice(0, DISCOVERY.keysPerSearch)))
  }

  #maintainLinks(node: Node): void {
    const { links, unlinked, site } = node
    const { nowMs } = this.#world
    if (links.size < NEIGHBOURS.target) {
      const candidates = Array.from(unlinked, ([id, dialAtMs]) => ({ id, dialAtMs, wanted: false }))
      for (const id of chooseDials(candidates, links.size, nowMs)) this.#connect(node, this.#node(id))
    }
    if (links.size < NEIGHBOURS.target) this.#walk(node, NEIGHBOURS.target - links.size)
    const idle =
      links.size <= NEIGHBOURS.ceiling ? [] : [...links].filter(([, link]) => isIdle(link, nowMs)).map(([id]) => id)
    for (const id of choosePruned(site.member.id, idle)) this.#disconnect(node, this.#node(id))
    this.#world.after(MAINTAIN_EVERY_MS, () => this.#maintainLinks(node))
  }

  #publish(node: Node, ofPeriod = 1): void {
    const { member, workers } = node.site
    const lent = [...workers.values()].flatMap(({ machine }) =>
      scarceKeys({ ...machine, gpus: machine.gpuDevices.length }),
    )
    this.#dht.lookUp(node, member.id)
    for (const key of new Set([...lent, siteKey(member.name), DISCOVERY.federationKey])) this.#dht.provide(node, key)
    this.#world.after(ofPeriod * jittered(DISCOVERY.publishEveryMs, this.#fraction), () => this.#publish(node))
  }

  #search(node: Node, keys: string[]): void {
    const lists = keys.map((key) => this.#dht.findProviders(node, key).map(({ site }) => site.member.id))
    const chosen = chooseProviders(lists, (id) => this.#isNew(node, id), this.#fraction)
    for (const id of chosen) this.#connect(node, this.#node(id))
    if (chosen.length === 0) this.#walk(node, DISCOVERY.dialsPerSearch)
  }

  #walk(node: Node, dials: number): void {
    const heard = this.#dht.lookUp(node, String(this.#fraction()), DISCOVERY.answersPerWalk)
    const fresh = heard.filter(({ site }) => this.#isNew(node, site.member.id))
    for (const other of fresh.slice(0, dials)) this.#connect(node, other)
  }

  #isNew({ site, links }: Node, id: SiteId): boolean {
    return id !== site.member.id && !links.has(id)
  }

  #connect(a: Node, b: Node): Link {
    const [aId, bId] = [a.site.member.id, b.site.member.id]
    let link = a.links.get(bId)
    if (link) return link
    link = { upAtMs: this.#world.nowMs, usedAtMs: -Infinity }
    a.links.set(bId, link)
    b.links.set(aId, link)
    a.unlinked.delete(bId)
    b.unlinked.delete(aId)
    this.dials++
    this.#world.connect(a.site, b.site)
    return link
  }

  #disconnect(a: Node, b: Node): void {
    const forget = (node: Node, { site: { member } }: Node): void => {
      node.links.delete(member.id)
      node.unlinked.set(member.id, this.#world.nowMs)
      node.site.dispatch({ type: 'peer-down', peer: member.id })
    }
    forget(a, b)
    forget(b, a)
  }

  #node(id: SiteId): Node {
    return this.#nodes.get(id) as Node
  }
}
