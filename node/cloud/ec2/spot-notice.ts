/** EC2's notice, two minutes ahead, that it will take a spot instance back. */
import { setTimeout as delay } from 'node:timers/promises'

const POLL_MS = 2_000

export async function awaitSpotNotice(metadataUrl: string, stop: AbortSignal): Promise<boolean> {
  while (!stop.aborted) {
    if (await hasNotice(metadataUrl.replace(/\/$/, '')).catch(() => false)) return true
    await delay(POLL_MS, undefined, { signal: stop }).catch(() => {})
  }
  return false
}

async function hasNotice(base: string): Promise<boolean> {
  const signal = AbortSignal.timeout(POLL_MS)
  const session = await fetch(`${base}/latest/api/token`, {
    method: 'PUT',
    headers: { 'x-aws-ec2-metadata-token-ttl-seconds': '60' },
    signal,
  })
  const headers = { 'x-aws-ec2-metadata-token': await session.text() }
  if (!session.ok) return false
  const notice = await fetch(`${base}/latest/meta-data/spot/instance-action`, { headers, signal })
  await notice.arrayBuffer()
  return notice.ok
}
