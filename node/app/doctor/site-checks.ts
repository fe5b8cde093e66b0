/** Every check of a site, in the order in which a fault explains the ones after it. */
import type { SiteConfig } from '../../../protocols/site-config.ts'
import type { Check } from '../../base/check.ts'
import { errorMessage } from '../../base/errors.ts'
import type { SiteFolder } from '../../base/site-folder.ts'
import { readRunnableConfig } from '../../documents/site-file.ts'
import { probeIsolation } from '../../execution/probe/probe.ts'
import { reportIsolation } from '../../execution/probe/report.ts'
import { Membership } from '../../net/trust/membership.ts'
import { checkDisk } from './disk-checks.ts'
import { checkNode } from './node-checks.ts'

export async function* checkSite(folder: SiteFolder): AsyncGenerator<Check> {
  let config: SiteConfig
  let membership: Membership
  try {
    config = readRunnableConfig(folder)
    membership = await Membership.load(folder)
  } catch (error) {
    return yield { name: 'config', status: 'failed', message: errorMessage(error) }
  }
  yield { name: 'config', status: 'ok', message: folder.config }
  yield* checkDisk(folder)

  // Tried afresh, so that a fix shows before the node is restarted.
  const isolation = reportIsolation(config, await probeIsolation(config.isolation, folder))
  yield* isolation
  for await (const check of checkNode(folder, config)) {
    if (!isolation.some(({ message }) => message === check.message)) yield check
  }

  if (config.runners.length === 0) {
    const message = 'there is none, so tasks run only on workers and at peers: `runners` in site.yaml changes that'
    yield { name: 'runner', status: 'ok', message }
  }
  const { checkRunners } = await import('../../runners/kinds.ts')
  yield* checkRunners(config, folder)
  if (!config.cloud) return
  const { checkCloud } = await import('../../cloud/cloud-checks.ts')
  yield* checkCloud(folder, membership.self, config, config.cloud)
}
