/** How every AWS client is set up, and the tags that mark what a site owns. */
import { type CloudConfig, isStandIn } from '../../../protocols/cloud.ts'

export const SITE_TAG = 'peerbatch:site'
export const KEY_TAG = 'peerbatch:key'

/** The Pricing and Free Tier APIs are served from few regions, and each of those answers for all. */
export const BILLING_REGION = 'us-east-1'
const TIMEOUTS = { connectionTimeout: 10_000, requestTimeout: 30_000, throwOnRequestTimeout: true }
/** A stand-in needs no account, and is shown no real credentials. */
const STAND_IN = 'stand-in'

export function clientConfig(config: CloudConfig, region = config.region) {
  // The SDK is pinned to a release that runs on Node 20, and its notice about later ones would break the JSON log.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true'
  const credentials = { accessKeyId: STAND_IN, secretAccessKey: config.standInSecret ?? STAND_IN }
  return { region, endpoint: config.endpoint, requestHandler: TIMEOUTS, ...(isStandIn(config) && { credentials }) }
}

export function siteTags(siteId: string, siteName: string): { Key: string; Value: string }[] {
  return [
    { Key: SITE_TAG, Value: siteId },
    { Key: 'Name', Value: `peerbatch-${siteName}` },
  ]
}
