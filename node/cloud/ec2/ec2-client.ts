/** Clients of AWS, and the tags that mark what a site owns. The SDK is large, so it is loaded with the first client. */
import type { EC2Client } from '@aws-sdk/client-ec2'
import type { FreeTierClient } from '@aws-sdk/client-freetier'
import type { PricingClient } from '@aws-sdk/client-pricing'
import type { ServiceQuotasClient } from '@aws-sdk/client-service-quotas'
import { type CloudConfig, isStandIn } from '../../../protocols/cloud.ts'

export const SITE_TAG = 'peerbatch:site'
export const KEY_TAG = 'peerbatch:key'

/** The Pricing and Free Tier APIs are served from few regions, and each of those answers for all. */
const BILLING_REGION = 'us-east-1'
const TIMEOUTS = { connectionTimeout: 10_000, requestTimeout: 30_000, throwOnRequestTimeout: true }
/** A stand-in needs no account, and is shown no real credentials. */
const STAND_IN = 'stand-in'

export async function ec2Client(config: CloudConfig, { maxAttempts = 3 } = {}): Promise<EC2Client> {
  const { EC2Client } = await import('@aws-sdk/client-ec2')
  return new EC2Client({ ...connection(config), region: config.region, maxAttempts })
}

export async function pricingClient(config: CloudConfig): Promise<PricingClient> {
  const { PricingClient } = await import('@aws-sdk/client-pricing')
  return new PricingClient({ ...connection(config), region: BILLING_REGION })
}

export async function quotasClient(config: CloudConfig): Promise<ServiceQuotasClient> {
  const { ServiceQuotasClient } = await import('@aws-sdk/client-service-quotas')
  return new ServiceQuotasClient({ ...connection(config), region: config.region })
}

export async function freeTierClient(config: CloudConfig): Promise<FreeTierClient> {
  const { FreeTierClient } = await import('@aws-sdk/client-freetier')
  return new FreeTierClient({ ...connection(config), region: BILLING_REGION })
}

export function siteTags(siteId: string, siteName: string): { Key: string; Value: string }[] {
  return [
    { Key: SITE_TAG, Value: siteId },
    { Key: 'Name', Value: `peerbatch-${siteName}` },
  ]
}

interface Connection {
  endpoint?: string
  credentials?: { accessKeyId: string; secretAccessKey: string }
  requestHandler: typeof TIMEOUTS
}

function connection(config: CloudConfig): Connection {
  // The SDK is pinned to a release that runs on Node 20, and its notice about later ones would break the JSON log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
  return {
    endpoint: config.endpoint,
    requestHandler: TIMEOUTS,
    ...(isStandIn(config) && {
      credentials: { accessKeyId: STAND_IN, secretAccessKey: config.standInSecret ?? STAND_IN },
    }),
  }
}
