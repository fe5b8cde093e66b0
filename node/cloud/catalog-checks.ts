/** What `doctor` says of a provider's catalog. */
import type { Catalog, CloudConfig } from '../../protocols/cloud.ts'
import { counted, formatUsd } from '../../protocols/units.ts'
import type { Check } from '../base/check.ts'
import type { CatalogReport } from './provider.ts'

const LONGEST_MONTH_HOURS = 31 * 24

export function* checkCatalog({ catalog: { types, zones }, problems }: CatalogReport): Generator<Check> {
  const prices = types.map(({ usdPerHour }) => usdPerHour)
  const summaries = {
    subnets: `${zones.public.length} public and ${counted(zones.private.length, 'private subnet')}`,
    types: types.map(({ name }) => name).join(', '),
    image: 'there is one for each type',
    prices: `$${Math.min(...prices).toFixed(4)} to $${Math.max(...prices).toFixed(4)} an hour, with volume and address`,
  }
  for (const [name, summary] of Object.entries(summaries)) {
    const found = problems.filter(({ topic }) => topic === name)
    for (const { text, isMinor } of found) yield { name, status: isMinor ? 'warning' : 'failed', message: text }
    if (found.length === 0 && types.length > 0) yield { name, status: 'ok', message: summary }
  }
}

export function* checkMinimum(
  { minInstances, monthlyBudgetUsd }: CloudConfig,
  { types: [type] }: Catalog,
): Generator<Check> {
  if (minInstances === 0 || !type) return
  const name = 'minimum'
  const usd = minInstances * type.usdPerHour * LONGEST_MONTH_HOURS
  const message = `keeping ${minInstances} × ${type.name} ready costs up to ${formatUsd(usd)} a month`
  const fix = 'which leaves nothing for jobs: lower cloud.minInstances, or raise cloud.monthlyBudgetUsd'
  yield usd < monthlyBudgetUsd
    ? { name, status: 'ok', message }
    : { name, status: 'warning', message: `${message}, ${fix}` }
}
