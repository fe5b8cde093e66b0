/** What an hour costs. Budgets rest on these figures, so where one is in doubt it is the higher. */
import { type _InstanceType, type EC2Client, paginateDescribeSpotPriceHistory } from '@aws-sdk/client-ec2'
import { type PricingClient, paginateGetProducts } from '@aws-sdk/client-pricing'
import { z } from 'zod'
import type { CloudConfig } from '../../../protocols/cloud.ts'
import { append } from '../../../src/model/collections/multimap.ts'
import { withDeadline } from '../deadline.ts'
import { volumeGiB } from './hardware.ts'
import { SHIPPED_REGION, SHIPPED_TYPES } from './shipped-types.ts'

const ADDRESS_USD_PER_HOUR = 0.005
/** The price of a gp3 volume in us-east-1. Other regions charge more, and twice as much is allowed for them. */
const VOLUME_USD_PER_GIB_MONTH = 0.08
const SHORTEST_MONTH_HOURS = 28 * 24
/** A bid is also what budgets are charged, so it leaves only some room for the price to rise. */
const BID_OVER_PRICE = 1.25
/** EC2 takes only bids above $0.001. */
const LEAST_BID_USD = 0.002

const Dimension = z.object({ unit: z.string(), pricePerUnit: z.object({ USD: z.coerce.number().optional() }) })
const Term = z.object({ priceDimensions: z.record(z.string(), Dimension) })
const Product = z.object({ terms: z.object({ OnDemand: z.record(z.string(), Term).default({}) }) })

/** The volume and the public address. */
export function extrasUsdPerHour(config: CloudConfig): number {
  const usdPerGiBMonth = VOLUME_USD_PER_GIB_MONTH * (config.region === SHIPPED_REGION ? 1 : 2)
  return ADDRESS_USD_PER_HOUR + (volumeGiB(config) * usdPerGiBMonth) / SHORTEST_MONTH_HOURS
}

export function shippedPrice(region: string, type: string): number | undefined {
  return region === SHIPPED_REGION ? SHIPPED_TYPES.find(({ name }) => name === type)?.usdPerHour : undefined
}

/** Undefined if the region does not sell the type. */
export function onDemandPrice(
  client: PricingClient,
  region: string,
  type: string,
  signal: AbortSignal,
): Promise<number | undefined> {
  const Filters = Object.entries({
    instanceType: type,
    regionCode: region,
    operatingSystem: 'Linux',
    tenancy: 'Shared',
    preInstalledSw: 'NA',
    capacitystatus: 'Used',
    operation: 'RunInstances',
    marketoption: 'OnDemand',
  }).map(([Field, Value]) => ({ Type: 'TERM_MATCH' as const, Field, Value }))

  return withDeadline(signal, async (options) => {
    let highestUsd = 0
    for await (const page of paginateGetProducts({ client }, { ServiceCode: 'AmazonEC2', Filters }, options)) {
      const products: unknown[] = page.PriceList ?? []
      const terms = products.flatMap((text) => Object.values(Product.parse(JSON.parse(String(text))).terms.OnDemand))
      for (const { unit, pricePerUnit } of terms.flatMap((term) => Object.values(term.priceDimensions))) {
        if (unit === 'Hrs') highestUsd = Math.max(highestUsd, pricePerUnit.USD ?? 0)
      }
    }
    return highestUsd || undefined
  })
}

/** By type, from the median of its present prices in `zones`: one dear zone then refuses the bid, and does not raise it. */
export function spotBids(
  client: EC2Client,
  types: string[],
  zones: Set<string>,
  signal: AbortSignal,
): Promise<Map<string, number>> {
  const query = { InstanceTypes: types as _InstanceType[], ProductDescriptions: ['Linux/UNIX'], StartTime: new Date() }
  return withDeadline(signal, async (options) => {
    const prices = new Map<string, number[]>()
    for await (const page of paginateDescribeSpotPriceHistory({ client }, query, options)) {
      for (const { InstanceType, AvailabilityZone = '', SpotPrice } of page.SpotPriceHistory ?? []) {
        if (!InstanceType || !zones.has(AvailabilityZone) || !(Number(SpotPrice) > 0)) continue
        append(prices, InstanceType, Number(SpotPrice))
      }
    }
    return new Map([...prices].map(([type, seen]) => [type, Math.max(median(seen) * BID_OVER_PRICE, LEAST_BID_USD)]))
  })
}

function median(values: number[]): number {
  return values.sort((a, b) => a - b)[Math.floor(values.length / 2)] ?? 0
}
