/** What goes wrong at the provider and on its instances, and what users do to a cloud meanwhile. */
import type { LaunchResult } from '../../../protocols/cloud.ts'
import type { Random } from '../../../src/model/random.ts'
import { type CloudWeather, SimulatedCloud, type SimulatedInstance } from '../cloud.ts'
import type { SimulatedSite } from '../site.ts'
import type { World } from '../world.ts'
import { BOOT_MS, planBudget, planCatalog, planCloud } from './cloud-workload.ts'
import { LOST_AFTER_MS, type PlannedJob, pick } from './workload.ts'

/** The most that a call is late, and a listing behind. Together they stay within the fleet's wait for an absent instance. */
const LATEST_MS = 240_000
const FREEZE_EVERY_MS = 5_000
const CALM = { loss: 0, delay: 0, lag: 0, refusal: 0, dud: 0 }

export class CloudChaos implements CloudWeather {
  /** How much longer users wait before they cancel jobs that cannot end. In some runs, their money runs out first. */
  readonly patienceMs: number
  readonly #world: World
  readonly #random: Random
  readonly #sites: SimulatedSite[]
  #odds: typeof CALM

  /** Gives some of the sites a cloud. Call before any has work. */
  constructor(world: World, random: Random, minInstances: number) {
    this.#world = world
    this.#random = random
    // The worst launches take several faults at once.
    const hasAllFaults = random.fraction() < 0.25
    const odds = (): number => (hasAllFaults ? 0.25 : pick(random, [0, 0, 0.1, 0.4]))
    this.#odds = { loss: odds(), delay: odds(), lag: odds(), refusal: odds(), dud: odds() }
    this.patienceMs = random.fraction() < 0.15 ? 900_000 : 0
    this.#sites = random.sample(world.sites, 1 + random.below(2))
    for (const site of this.#sites) {
      site.settings.cloud = planCloud(random, minInstances)
      new SimulatedCloud(site, planCatalog(random), this)
    }
  }

  bootMs(): number {
    if (this.#happens('dud')) return pick(this.#random, [Infinity, 150_000])
    return BOOT_MS / 2 + this.#random.below(BOOT_MS)
  }

  callMs(): number | undefined {
    if (this.#happens('loss')) return undefined
    return 1 + this.#random.below(this.#happens('delay') ? pick(this.#random, [8_000, LATEST_MS]) : 300)
  }

  lagMs(): number {
    return this.#random.below(this.#happens('lag') ? LATEST_MS : 2_000)
  }

  refusal(): LaunchResult | undefined {
    if (!this.#happens('refusal')) return undefined
    return {
      result: pick(this.#random, ['no-capacity', 'quota', 'throttled', 'rejected'] as const),
      message: 'refused',
    }
  }

  plan(jobs: PlannedJob[], stormMs: number): void {
    const random = this.#random
    const sometime = (act: () => void): void => void this.#world.at(random.below(stormMs), act)
    for (let count = random.below(12); count > 0; count--) sometime(() => this.#strike(pick(random, this.#sites)))
    // A freeze matters most under a task, where a strike at random seldom finds an instance.
    if (random.fraction() < 0.3)
      for (let atMs = 0; atMs < stormMs; atMs += FREEZE_EVERY_MS) this.#world.at(atMs, () => this.#freezeBusy())
    for (const job of jobs) if (random.fraction() < 0.3) sometime(() => this.#update(job))
    for (const site of this.#sites.filter(() => random.fraction() < 0.2)) {
      sometime(() => site.dispatch({ type: 'cloud-stop' }))
      sometime(() => site.dispatch({ type: 'cloud-resume' }))
    }
  }

  /** Instances from the storm may trip the breaker well after it, so the owner resumes the cloud several times. */
  heal(): void {
    this.#odds = CALM
    for (const site of this.#sites)
      for (const delayMs of [0, 90_000, 900_000])
        this.#world.after(delayMs, () => site.dispatch({ type: 'cloud-resume' }))
  }

  /** A site that keeps instances ready never falls quiet. */
  dropMinimum(): void {
    for (const { settings } of this.#sites) if (settings.cloud) settings.cloud.minInstances = 0
  }

  #happens(fault: keyof typeof CALM): boolean {
    return this.#random.fraction() < this.#odds[fault]
  }

  #strike(site: SimulatedSite): void {
    const { cloud } = site
    const living = cloud?.instances.filter(({ endedMs }) => endedMs === undefined) ?? []
    if (!cloud || living.length === 0) return
    const instance = pick(this.#random, living)
    const fault = pick(this.#random, ['death', 'interruption', 'freeze', 'freeze', 'cut', 'cut'] as const)
    if (fault === 'death') cloud.end(instance)
    else if (fault === 'freeze') cloud.freeze(instance)
    else if (fault === 'interruption') cloud.interrupt(instance, pick(this.#random, [2_000, 120_000]))
    else this.#cutOff(site, instance)
  }

  #freezeBusy(): void {
    for (const { cloud } of this.#sites) {
      const busy = cloud?.instances.filter(({ worker, isFrozen }) => worker?.isBusy && !isFrozen) ?? []
      for (const instance of busy) if (this.#random.fraction() < 0.5) cloud?.freeze(instance)
    }
  }

  #cutOff(site: SimulatedSite, instance: SimulatedInstance): void {
    const { worker } = instance
    worker?.disconnect()
    this.#world.after(this.#random.below(pick(this.#random, [1_000, 4 * LOST_AFTER_MS])), () => {
      if (site.isUp && instance.endedMs === undefined) worker?.connect()
    })
  }

  #update({ id, home }: PlannedJob): void {
    const budgetUsd = pick(this.#random, [planBudget(this.#random), planBudget(this.#random), 0, undefined])
    const deadlineMs = pick(this.#random, [undefined, undefined, null, home.nowMs + 60_000])
    home.dispatch({ type: 'update', job: id, budgetUsd, deadlineMs })
  }
}
