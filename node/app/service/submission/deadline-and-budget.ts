/** Checks a job's deadline, and warns of a budget that it could never use. */
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import { parseDeadline } from '../../../../protocols/units.ts'
import type { JobRecord } from '../../../../src/model/records/home.ts'
import { InputError } from '../../../base/errors.ts'
import type { Storage } from '../../../site/storage.ts'

export type BudgetComponents = { config: Pick<SiteConfig, 'name' | 'cloud'>; storage: Pick<Storage, 'users'> }

const FARTHEST_YEARS = 10
const YEAR_MS = 365.25 * 86_400_000

/** `field` is where the call gave it. */
export function deadlineMsOf(text: string, nowMs: number, field: string): number {
  const deadline = parseDeadline(text)
  const atMs = 'atMs' in deadline ? deadline.atMs : Math.round(nowMs + 1000 * deadline.afterSeconds)
  if (atMs <= nowMs) {
    const now = new Date(nowMs).toISOString()
    throw new InputError(
      `${field}: ${text} is not in the future (it is ${now}): give a later time, or a duration such as 2h`,
    )
  }
  if (atMs > nowMs + FARTHEST_YEARS * YEAR_MS) {
    throw new InputError(`${field}: ${text} is more than ${FARTHEST_YEARS} years away: give a nearer one, or none`)
  }
  return atMs
}

export function remarksOnBudget({ config, storage }: BudgetComponents, { spec, user }: JobRecord): string[] {
  const { name, cloud } = config
  const { budgetUsd, placement, workdir } = spec
  if (!budgetUsd) return []
  const hindrance = [
    !cloud && `${name} has no cloud in its site.yaml`,
    cloud?.monthlyBudgetUsd === 0 && `cloud.monthlyBudgetUsd is 0 in the site.yaml of ${name}`,
    storage.users.named(user)?.budgetUsd === 0 &&
      `${user} has no cloud budget until the owner runs \`peerbatch user update ${user} --budget USD\``,
    placement.cloud === 'never' && 'placement.cloud is never',
    workdir && 'a job that runs in place stays at home',
  ].find(Boolean)
  return hindrance ? [`the budget will not be used: ${hindrance}`] : []
}
