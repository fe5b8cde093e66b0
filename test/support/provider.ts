/** The EC2 provider against a loopback endpoint, with a folder of its own for the length of one test. */
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { siteFolder } from '../../node/base/site-folder.ts'
import { Ec2Provider } from '../../node/cloud/ec2/ec2-provider.ts'
import { CloudConfig, type LaunchRequest } from '../../protocols/cloud.ts'
import { SiteId, WorkerId } from '../../protocols/ids.ts'
import type { Ec2StandIn } from '../../testnet/ec2/stand-in.ts'

process.env.AWS_EC2_METADATA_DISABLED = 'true'

export const { signal } = new AbortController()

/** `at` is a stand-in, or the URL of something that checks no signature. */
export async function providerAt(at: Ec2StandIn | string, settings: object = {}, siteId = 'site-a') {
  const reach = typeof at === 'string' ? { endpoint: at } : { endpoint: at.url, standInSecret: at.secret }
  const folder = siteFolder(mkdtempSync(join(tmpdir(), 'peerbatch-provider-')))
  const config = CloudConfig.parse({ region: 'us-east-1', types: ['c6a.large'], ...reach, ...settings })
  const site = { id: SiteId.parse(siteId), name: 'lab' }
  const provider = new Ec2Provider({
    site,
    config,
    folder,
    userData: async ({ key }) => `#!/bin/sh\n# ${key}\n`,
  })
  onTestFinished(() => {
    provider.close()
    rmSync(folder.root, { recursive: true })
  })
  return { provider, folder, config }
}

export function request(key: string, changes: Partial<LaunchRequest> = {}): LaunchRequest {
  return {
    key: WorkerId.parse(key),
    type: 'c6a.large',
    market: 'on-demand',
    usdPerHour: 0.09,
    network: 'public',
    zone: 'subnet-0000000a',
    leaseSeconds: 600,
    idleSeconds: 60,
    ...changes,
  }
}
