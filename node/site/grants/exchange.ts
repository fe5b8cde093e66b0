/** One request and its answer on GRANTS_PROTOCOL. */

import type { Stream } from '@libp2p/interface'
import type { z } from 'zod'
import { GRANT_LIMITS, GRANTS_PROTOCOL, GrantRequest } from '../../../protocols/grants.ts'
import type { SiteId } from '../../../protocols/ids.ts'
import { leadingFrames, parseFrame } from '../../base/frames.ts'

/** The home's answer may itself wait for a few such exchanges, so a host is the more patient. */
export const PATIENCE_MS = { forHome: 15_000, forHost: 5_000 }

export type OpenStream = (to: SiteId, protocol: string, signal: AbortSignal) => Promise<Stream>

/** Rejects if the site cannot be reached, is too old to know the protocol, or answers nonsense. */
export async function ask<T>(
  openStream: OpenStream,
  to: SiteId,
  request: GrantRequest,
  answer: z.ZodType<T>,
  signal: AbortSignal,
): Promise<T> {
  const stream = await openStream(to, GRANTS_PROTOCOL, signal)
  try {
    const frames = leadingFrames(stream, GRANT_LIMITS.frameBytes)
    await frames.write(Buffer.from(JSON.stringify(request)), { signal })
    return answer.parse(parseFrame((await frames.read({ signal })).subarray()))
  } finally {
    stream.abort(new Error('the exchange is over'))
  }
}

export async function answerOne(stream: Stream, answerTo: (request: GrantRequest) => unknown): Promise<void> {
  const frames = leadingFrames(stream, GRANT_LIMITS.frameBytes)
  const frame = await frames.read({ signal: AbortSignal.timeout(PATIENCE_MS.forHome) })
  const answer = await answerTo(GrantRequest.parse(parseFrame(frame.subarray())))
  const signal = AbortSignal.timeout(PATIENCE_MS.forHome)
  await frames.write(Buffer.from(JSON.stringify(answer)), { signal })
  await stream.close({ signal })
}
