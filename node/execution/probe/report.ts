/** What a site's owner is told of its isolation, in the same words by `init`, `start`, `doctor` and `site.status`. */
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { Check } from '../../base/check.ts'
import { cgroupParents } from '../processes/cgroup.ts'
import type { Isolation } from './probe.ts'

const NONE =
  "with `isolation: none`, others' tasks run under this account, and can read and change all that it can, its keys included"
const WAY_OUT = 'or accept the risk with `isolation: none` in site.yaml'

/** One check for the local runner, and one for the batch runners. To be unable fails only a site that lends. */
export function reportIsolation(config: SiteConfig, isolation: Isolation): Check[] {
  const name = 'isolation'
  if (config.isolation.kind === 'none') return [{ name, status: 'warning', message: NONE }]
  const unable = config.guests.sites === 'none' ? 'warning' : 'failed'
  const checks: Check[] = []
  if (config.runners.some(({ kind }) => kind === 'local')) {
    checks.push({ name, status: isolation.trouble ? unable : 'ok', message: describeLocal(isolation) })
  }
  if (config.runners.some(({ kind }) => kind !== 'local')) {
    const trouble = batchTrouble(config, isolation)
    const message = trouble
      ? `others' batch jobs cannot be isolated, so no batch runner is lent: ${trouble}, ${WAY_OUT}`
      : describeBatch(config)
    checks.push({ name, status: trouble ? unable : 'ok', message })
  }
  return checks
}

/** The node cannot try a compute host. Unless the owner has named a kind, its own machine stands for them. */
export function batchTrouble({ isolation, guests }: SiteConfig, probed: Isolation): string | undefined {
  if (isolation.kind === 'account' && !guests.submitPrefix?.length)
    return 'set guests.submitPrefix to submit as another account'
  if (isolation.kind !== undefined || probed.terms.kind === 'bubblewrap') return undefined
  return 'bubblewrap does not work on this machine; write `isolation: bubblewrap` if it does on the compute hosts'
}

function describeLocal({ terms, trouble }: Isolation): string {
  if (trouble) {
    const fix = `mend that (docs/isolation.md says how), ${WAY_OUT}`
    return `this machine cannot isolate tasks (${trouble}), so it lends nothing and runs only its owner's: ${fix}`
  }
  const how =
    terms.kind === 'account'
      ? "each run under a Unix user id of their own, on this machine's network"
      : `run in ${describeSandbox(terms.network)}`
  return `others' tasks ${how}; their limits are ${cgroupParents() ? 'held by cgroups' : 'measured, for want of cgroups'}`
}

function describeBatch({ isolation }: SiteConfig): string {
  return isolation.kind === 'account'
    ? "others' batch jobs share the account of guests.submitPrefix, so they are kept from the node, but not from each other"
    : `others' batch jobs run in ${describeSandbox(isolation.network)}; every compute host needs bubblewrap`
}

function describeSandbox(network: boolean | undefined): string {
  return `a bubblewrap sandbox, ${network ? "on the machine's" : 'with no'} network`
}
