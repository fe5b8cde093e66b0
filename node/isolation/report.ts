/** What a site's owner is told of its isolation, in the same words by `init`, `start`, `doctor` and `site.status`. */
import type { SiteConfig } from '../../protocols/site-config.ts'
import type { Check } from '../cloud/cloud-checks.ts'
import type { SiteFolder } from '../site-folder.ts'
import { cgroupParents } from './cgroup.ts'
import { type Isolation, probeIsolation } from './probe.ts'

export function describeIsolation({ terms, trouble }: Isolation): string {
  switch (terms.kind) {
    case 'bubblewrap':
      return `others' tasks run in a bubblewrap sandbox, ${terms.network ? "on this machine's" : 'with no'} network`
    case 'account':
      return "others' tasks each run under a Unix user id of their own, on this machine's network"
    case 'none':
      return "with `isolation: none`, others' tasks run under this account, and can read and change all that it can, its keys included"
    case undefined:
      return `this machine cannot isolate tasks (${trouble}), so it lends nothing and runs only its owner's: install bubblewrap and allow it user namespaces, or accept the risk with \`isolation: none\` in site.yaml`
  }
}

/** Tries again, so that a fix shows before the node is restarted. Having no isolation fails only a site that lends. */
export async function checkIsolation(folder: SiteFolder, config: SiteConfig): Promise<Check> {
  const isolation = await probeIsolation(config.isolation, folder)
  const [name, message, { kind }] = ['isolation', describeIsolation(isolation), isolation.terms]
  const lends = config.guests.sites !== 'none' && config.runners.some((runner) => runner.kind === 'local')
  if (!kind) return { name, status: lends ? 'failed' : 'warning', message }
  if (kind === 'none') return { name, status: 'warning', message }
  const limits = cgroupParents()
    ? 'cgroups hold them to their limits'
    : 'their limits are measured, for want of cgroups'
  return { name, status: 'ok', message: `${message}; ${limits}` }
}
