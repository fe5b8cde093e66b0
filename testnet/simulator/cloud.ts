/**
 * A stand-in for the provider, with its own bill. It keeps the rules that promise 4 rests on: a client token launches
 * once, reads lag, and an instance powers itself off when its lease ends or it has been alone for too long.
 * One that is frozen does neither.
 */

import type { Catalog, InstanceState, LaunchRequest, LaunchResult } from '../../protocols/cloud.ts'
import type { WorkerId } from '../../protocols/ids.ts'
import type { Machine } from '../../protocols/worker.ts'
import { machineOf } from '../../src/fleet/instances/market.ts'
import type { Timer } from '../../src/model/collections/agenda.ts'
import type { Action } from '../../src/model/effects.ts'
import type { Event } from '../../src/model/events.ts'
import { costUsd } from '../../src/policy/burst/billing.ts'
import type { VirtualTime } from './environment.ts'
import type { SimulatedWorker } from './worker.ts'

/** From the launch until the lease starts to run, and from its end until billing stops. Together within the margin. */
const FIRST_BOOT_MS = 30_000
const POWER_OFF_MS = 20_000
const TERMINATING_MS = 30_000
const SPOT_NOTICE_MS = 120_000
/** Until a node gives up the link to a worker that has fallen silent. */
const SILENCE_MS = 30_000
const LISTED_AFTER_END_MS = 3_600_000

export interface CloudWeather {
  /** Until the worker joins. Infinity for one that never does. */
  bootMs(): number
  /** How long a call takes to arrive, or its answer. Undefined when it is lost. */
  callMs(): number | undefined
  /** How long a new instance is missing from listings. */
  lagMs(): number
  refusal(request: LaunchRequest): LaunchResult | undefined
  /** From the launch of a spot instance until its notice. */
  spotLifeMs?(): number
}

export interface SimulatedInstance {
  id: string
  request: LaunchRequest
  launchedMs: number
  listedFromMs: number
  endedMs?: number
  isFrozen?: boolean
  worker?: SimulatedWorker
  lease: { seconds: number; timer?: Timer }
}

const CALL_TIMEOUT_MS = 10_000
const CATALOG_MS = 5_000

function poweredOffMs({ launchedMs }: SimulatedInstance, leaseSeconds: number): number {
  return launchedMs + FIRST_BOOT_MS + 1000 * leaseSeconds + POWER_OFF_MS
}

export function hasExpired({ launchedMs, endedMs = 0, lease }: SimulatedInstance): boolean {
  return endedMs >= launchedMs + 1000 * lease.seconds
}

interface RentingSite {
  readonly world: VirtualTime
  cloud: SimulatedCloud | undefined
  dispatch(event: Event): void
  addWorker(machine: Machine, id: WorkerId): SimulatedWorker
  removeWorker(worker: SimulatedWorker): void
}

export class SimulatedCloud {
  readonly catalog: Catalog
  readonly instances: SimulatedInstance[] = []
  readonly #site: RentingSite
  readonly #weather: CloudWeather

  constructor(site: RentingSite, catalog: Catalog, weather: CloudWeather) {
    this.#site = site
    this.catalog = catalog
    this.#weather = weather
    site.cloud = this
    site.dispatch({ type: 'catalog', catalog })
  }

  /** After a boot. The node takes a while to load its client and ask for prices. */
  sendCatalog(): void {
    this.#site.world.after(CATALOG_MS, () => this.#site.dispatch({ type: 'catalog', catalog: this.catalog }))
  }

  billOf({ request, launchedMs, endedMs = this.#site.world.nowMs }: SimulatedInstance): number {
    return costUsd(this.catalog.billing, request.usdPerHour, endedMs - launchedMs)
  }

  /** What it will have cost if it hears no more from its node. For one that is frozen past its lease, what it has so far. */
  mostBillOf(instance: SimulatedInstance): number {
    const lastMs = Math.max(this.#site.world.nowMs, poweredOffMs(instance, instance.lease.seconds))
    return this.billOf({ ...instance, endedMs: instance.endedMs ?? lastMs })
  }

  get billUsd(): number {
    return this.instances.reduce((sum, instance) => sum + this.billOf(instance), 0)
  }

  /** `answer` reaches only the core that asked. */
  act(action: Action, answer: (event: Event) => void): void {
    if (action.type === 'launch') {
      const { key } = action.request
      const lost: Event = { type: 'launched', key, result: { result: 'unknown', message: 'timed out' } }
      this.#call(() => ({ type: 'launched', key, result: this.#launch(action.request) }), lost, answer)
    } else if (action.type === 'list') this.#call(() => this.#list(), { type: 'listed' }, answer)
    else if (action.type === 'terminate') {
      this.#call(() => void this.end(this.instances.find(({ id }) => id === action.id)), undefined, answer)
    }
  }

  /** As a spot instance is: with notice. */
  interrupt(instance: SimulatedInstance, noticeMs: number): void {
    if (instance.worker?.isConnected) this.#site.dispatch({ type: 'worker-leaving', worker: instance.request.key })
    this.#site.world.after(noticeMs, () => this.end(instance))
  }

  /** As when its kernel hangs: it is billed until a call terminates it. */
  freeze(instance: SimulatedInstance): void {
    instance.isFrozen = true
    instance.lease.timer?.cancel()
    instance.worker?.freeze()
    this.#site.world.after(SILENCE_MS, () => instance.worker?.disconnect())
  }

  end(instance: SimulatedInstance | undefined): void {
    if (!instance || instance.endedMs !== undefined) return
    instance.endedMs = this.#site.world.nowMs
    instance.lease.timer?.cancel()
    if (instance.worker) this.#site.removeWorker(instance.worker)
  }

  #call(serve: () => Event | undefined, lost: Event | undefined, answer: (event: Event) => void): void {
    const { world } = this.#site
    const thereMs = this.#weather.callMs()
    const backMs = this.#weather.callMs()
    const inTime = thereMs !== undefined && backMs !== undefined && thereMs + backMs < CALL_TIMEOUT_MS
    if (lost && !inTime) world.after(CALL_TIMEOUT_MS, () => answer(lost))
    if (thereMs === undefined) return
    world.after(thereMs, () => {
      const event = serve()
      if (event && inTime) world.after(backMs, () => answer(event))
    })
  }

  #launch(request: LaunchRequest): LaunchResult {
    const { world } = this.#site
    const earlier = this.instances.find((instance) => instance.request.key === request.key)
    const refusal = this.#weather.refusal(request)
    // Capacity is not looked at for a token that has launched already. Credentials are.
    if (refusal && !(earlier && refusal.result === 'no-capacity')) return refusal
    if (earlier) return { result: 'launched', id: earlier.id }

    const id = `i-${this.instances.length}`
    const instance: SimulatedInstance = {
      id,
      request,
      launchedMs: world.nowMs,
      listedFromMs: world.nowMs + this.#weather.lagMs(),
      lease: { seconds: -Infinity },
    }
    this.instances.push(instance)
    this.#lease(instance, request.leaseSeconds)
    world.after(this.#weather.bootMs(), () => this.#boot(instance))
    const lifeMs = (request.market === 'spot' && this.#weather.spotLifeMs?.()) || Infinity
    if (lifeMs < Infinity) world.after(lifeMs, () => instance.endedMs ?? this.interrupt(instance, SPOT_NOTICE_MS))
    return { result: 'launched', id }
  }

  #lease(instance: SimulatedInstance, seconds: number): void {
    if (seconds <= instance.lease.seconds) return
    instance.lease.timer?.cancel()
    const endMs = poweredOffMs(instance, seconds)
    instance.lease = { seconds, timer: this.#site.world.at(endMs, () => this.end(instance)) }
  }

  #boot(instance: SimulatedInstance): void {
    const { key, type: name, idleSeconds } = instance.request
    const type = this.catalog.types.find((known) => known.name === name)
    if (instance.endedMs !== undefined || instance.isFrozen || !type) return
    const worker = this.#site.addWorker({ ...machineOf(type), libc: 'glibc 2.34', remote: true }, key)
    worker.onLease = (seconds) => this.#lease(instance, seconds)
    instance.worker = worker
    const checkLonely = (wasLonely: boolean): void => {
      if (instance.isFrozen) return
      const isLonely = !worker.isConnected && !worker.isBusy
      if (wasLonely && isLonely) this.end(instance)
      else if (instance.endedMs === undefined) this.#site.world.after(1000 * idleSeconds, () => checkLonely(isLonely))
    }
    checkLonely(false)
  }

  #list(): Event {
    const { nowMs } = this.#site.world
    const stateOf = ({ endedMs, launchedMs }: SimulatedInstance): InstanceState => {
      if (endedMs !== undefined) return nowMs < endedMs + TERMINATING_MS ? 'shutting-down' : 'terminated'
      return nowMs < launchedMs + FIRST_BOOT_MS / 2 ? 'pending' : 'running'
    }
    const instances = this.instances
      .filter(({ listedFromMs, endedMs = nowMs }) => listedFromMs <= nowMs && nowMs < endedMs + LISTED_AFTER_END_MS)
      .map((instance) => {
        const { id, request, launchedMs } = instance
        return { id, key: request.key, type: request.type, state: stateOf(instance), ageMs: nowMs - launchedMs }
      })
    return { type: 'listed', instances }
  }
}
