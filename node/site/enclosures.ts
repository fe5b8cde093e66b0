/**
 * Chooses the small files to send along with assignments and reports, which spares a distant site the round trip of
 * asking for them. They travel among the messages, so only a trickle may: a busy site's files are fetched as usual.
 */
import { readFileSync } from 'node:fs'
import { type Blob, ENCLOSED, type Enclosure } from '../../protocols/files.ts'
import type { JobId, Sha256, SiteId } from '../../protocols/ids.ts'
import { blobsOf } from '../../protocols/outcome.ts'
import type { PeerMessage } from '../../protocols/peer.ts'
import { getOrAdd } from '../../src/model/collections/multimap.ts'
import { orElse } from '../base/errors.ts'
import { blobPath } from '../files/blob-path.ts'
import { TokenBucket } from '../net/overlay/rate-limits.ts'

/** To all sites together, as they share this site's uplink. */
const BUDGET_BYTES = { burst: 2 * ENCLOSED.bytes, perMinute: 32 * ENCLOSED.bytes }
/** A file costs at least this much of the budget, as reading it holds up the node. */
const LEAST_COST_BYTES = 1024
const FILES_REMEMBERED = 1_000

export interface EnclosureOptions {
  blobsFolder: string
  mayRead(peer: SiteId, job: JobId, sha256: Sha256): boolean
}

export class Enclosures {
  readonly #options: EnclosureOptions
  readonly #budget = new TokenBucket(BUDGET_BYTES)
  /** What each site was sent lately, and so has. */
  readonly #sent = new Map<SiteId, Set<Sha256>>()

  constructor(options: EnclosureOptions) {
    this.#options = options
  }

  /** All of the small files that the messages name, or none, since one that is left out costs the round trip anyway. */
  choose(to: SiteId, messages: PeerMessage[]): Enclosure | undefined {
    const { blobsFolder, mayRead } = this.#options
    const sent = getOrAdd(this.#sent, to, () => new Set())
    const chosen = new Set<Sha256>()
    let costBytes = 0
    for (const [job, { sha256, sizeBytes }] of filesNamedIn(messages)) {
      if (sizeBytes === 0 || sizeBytes > ENCLOSED.bytes || sent.has(sha256) || chosen.has(sha256)) continue
      if (!mayRead(to, job, sha256)) continue
      chosen.add(sha256)
      costBytes += Math.max(sizeBytes, LEAST_COST_BYTES)
      if (chosen.size > ENCLOSED.files) return undefined
    }
    if (chosen.size === 0 || !this.#budget.spend(costBytes)) return undefined
    if (sent.size > FILES_REMEMBERED) sent.clear()
    for (const sha256 of chosen) sent.add(sha256)
    // The fetch will report a file that cannot be read.
    const read = (sha256: Sha256): string[] => orElse([], () => [readFileSync(blobPath(blobsFolder, sha256), 'base64')])
    return { type: 'enclosure', files: [...chosen].flatMap(read) }
  }
}

function* filesNamedIn(messages: PeerMessage[]): Iterable<[JobId, Blob]> {
  for (const message of messages) {
    if (message.type === 'assign') {
      for (const { inputs = [] } of [message.template, ...message.tasks]) {
        for (const input of inputs) yield [message.job, input]
      }
    } else if (message.type === 'report') {
      for (const report of message.attempts) {
        if (report.phase === 'ended') for (const blob of blobsOf(report.outcome)) yield [report.job, blob]
      }
    }
  }
}
