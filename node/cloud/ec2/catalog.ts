/**
 * Finds out what can be rented, where and for how much. A failed call is reported as a problem and the rest goes on,
 * since the core needs a catalog even to watch the instances that it has. No type is offered at a guessed price.
 */

import { type EC2Client, paginateDescribeSubnets } from '@aws-sdk/client-ec2'
import type { PricingClient } from '@aws-sdk/client-pricing'
import { type Catalog, type CloudConfig, EC2_BILLING, type InstanceType } from '../../../protocols/cloud.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { withDeadline } from '../deadline.ts'
import type { CatalogProblem, CatalogReport } from '../provider.ts'
import { explain, launchFailure } from './aws-errors.ts'
import { type BootImage, inspectImage, namedImage } from './boot-image.ts'
import { type CloudState, readCloudState } from './cloud-state.ts'
import { describeHardware, usableShare } from './hardware.ts'
import { extrasUsdPerHour, onDemandPrice, shippedPrice, spotBids } from './prices.ts'
import { DEFAULT_TYPES, FREE_PLAN_DEFAULTS, type Hardware, SHIPPED_DATE } from './shipped-types.ts'

export interface CatalogSources {
  ec2: EC2Client
  pricing: PricingClient
  config: CloudConfig
  folder: SiteFolder
  /** The last answer to each question, which is used while AWS cannot be reached. */
  lastAnswers: Map<string, unknown>
  /** Until when the account is taken to be on the Free plan. Its owner may upgrade it at any time. */
  freePlanUntilMs?: number
}

interface Subnet {
  id: string
  zone: string
}

export class CatalogBuilder {
  readonly #sources: CatalogSources
  readonly #signal: AbortSignal
  readonly #problems: CatalogProblem[] = []

  constructor(sources: CatalogSources, signal: AbortSignal) {
    this.#sources = sources
    this.#signal = signal
  }

  async build(): Promise<CatalogReport> {
    const { config, folder } = this.#sources
    const state = await this.#ask('subnets', 'cloud.json', async () => readCloudState(folder))
    const publicSubnets = await this.#subnets('public', config.network.subnets)
    const privateSubnets = await this.#subnets('private', state?.network?.subnetIds ?? [])
    const types = await this.#priced(state ? await this.#bootable(state) : [], [...publicSubnets, ...privateSubnets])
    this.#signal.throwIfAborted()
    const zones = { public: publicSubnets.map(({ id }) => id), private: privateSubnets.map(({ id }) => id) }
    return { catalog: { types, zones, billing: EC2_BILLING }, problems: this.#problems }
  }

  /** Without `ids`, those of the default VPC. */
  async #subnets(network: keyof Catalog['zones'], ids: string[] | undefined): Promise<Subnet[]> {
    if (ids?.length === 0) return []
    const { ec2: client, config } = this.#sources
    const Filters = [ids ? { Name: 'subnet-id', Values: ids } : { Name: 'default-for-az', Values: ['true'] }]
    const found = await this.#ask('subnets', ids ? `subnets ${ids.join(', ')}` : 'the default subnets', () =>
      withDeadline(this.#signal, async (options) => {
        const subnets: Subnet[] = []
        for await (const page of paginateDescribeSubnets({ client }, { Filters }, options)) {
          for (const { SubnetId: id, AvailabilityZone: zone } of page.Subnets ?? [])
            if (id && zone) subnets.push({ id, zone })
        }
        return subnets.sort((a, b) => (ids ? ids.indexOf(a.id) - ids.indexOf(b.id) : a.zone.localeCompare(b.zone)))
      }),
    )
    if (!found) return []
    const fix =
      network === 'public'
        ? 'name subnets as cloud.network.subnets in site.yaml'
        : 'run `peerbatch cloud network down`, then `up`'
    const missing = ids?.filter((id) => !found.some((subnet) => subnet.id === id)).join(', ')
    if (missing || found.length === 0)
      this.#report('subnets', `${config.region} has no ${missing ?? 'default VPC'}: ${fix}`)
    return found
  }

  async #bootable(state: CloudState): Promise<Hardware[]> {
    const { ec2, config, freePlanUntilMs = 0 } = this.#sources
    let types: Hardware[] = []
    for (const name of new Set(config.types ?? (Date.now() < freePlanUntilMs ? FREE_PLAN_DEFAULTS : DEFAULT_TYPES))) {
      const type = await this.#ask('types', `type ${name}`, () => describeHardware(ec2, name, this.#signal))
      if (type?.gpus && !config.image[type.arch]) {
        this.#report(
          'image',
          `${name} needs GPU drivers, which the stock image lacks: name an image that has them as cloud.image.${type.arch}`,
        )
      } else if (type) types.push(type)
    }
    for (const arch of new Set(types.map((type) => type.arch))) {
      const id = namedImage(config, state, arch)
      if (!id) continue
      const inspect = (): Promise<BootImage> => inspectImage(ec2, config, id, arch, this.#signal)
      const image = await this.#ask('image', `${id} for ${arch}`, inspect)
      if (!image) types = types.filter((type) => type.arch !== arch)
    }
    return types
  }

  async #priced(hardware: Hardware[], subnets: Subnet[]): Promise<InstanceType[]> {
    const { ec2, config } = this.#sources
    const prices = await this.#onDemandPrices(hardware.map(({ name }) => name))
    const zones = new Set(subnets.map(({ zone }) => zone))
    const bids =
      config.spot && prices.size > 0 && zones.size > 0
        ? await this.#ask('prices', 'spot prices', () => spotBids(ec2, [...prices.keys()], zones, this.#signal))
        : undefined
    const extrasUsd = extrasUsdPerHour(config)
    return hardware.flatMap((type) => {
      const usd = prices.get(type.name)
      if (usd === undefined) return []
      const bidUsd = bids?.get(type.name) ?? Infinity
      return {
        ...usableShare(type, config),
        usdPerHour: usd + extrasUsd,
        ...(bidUsd < usd && { spotUsdPerHour: bidUsd + extrasUsd }),
      }
    })
  }

  async #onDemandPrices(types: string[]): Promise<Map<string, number>> {
    const { pricing, config, lastAnswers } = this.#sources
    const prices = new Map<string, number>()
    let failure: string | undefined
    for (const type of types) {
      let usd = config.prices[type]
      if (usd === undefined && !failure) {
        try {
          usd = await onDemandPrice(pricing, config.region, type, this.#signal)
          lastAnswers.set(`price of ${type}`, usd)
        } catch (error) {
          failure = explain(error)
        }
      }
      usd ??= (lastAnswers.get(`price of ${type}`) as number | undefined) ?? shippedPrice(config.region, type)
      if (usd !== undefined) prices.set(type, usd)
    }

    if (failure) {
      const instead = prices.size > 0 ? `, so earlier prices or those of ${SHIPPED_DATE} apply` : ''
      this.#report('prices', `the Pricing API failed${instead}: ${failure}`, true)
    }
    const unpriced = types.filter((type) => !prices.has(type))
    // That a region does not sell one of the default types is nobody's mistake.
    if (unpriced.length > 0 && (failure || config.types || prices.size === 0)) {
      this.#report(
        'prices',
        `with no price for ${config.region}, ${unpriced.join(', ')} cannot be rented: give cloud.prices in site.yaml, or change cloud.types`,
      )
    }
    return prices
  }

  async #ask<T>(topic: CatalogProblem['topic'], question: string, ask: () => Promise<T>): Promise<T | undefined> {
    const { lastAnswers } = this.#sources
    try {
      lastAnswers.set(question, await ask())
    } catch (error) {
      if (launchFailure(error).result !== 'unknown') lastAnswers.delete(question)
      this.#report(topic, `cannot use ${question}: ${explain(error)}`, lastAnswers.has(question))
    }
    return lastAnswers.get(question) as T | undefined
  }

  #report(topic: CatalogProblem['topic'], text: string, isMinor = false): void {
    this.#problems.push({ topic, text, isMinor })
  }
}
