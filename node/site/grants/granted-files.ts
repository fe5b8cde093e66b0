/**
 * Serves a home's files to its other hosts, as its grants allow. A home can grant only what it has sent here, or what its
 * own tasks have made here: to know the hash of another's file gives it nothing to pass on.
 */

import { setTimeout as sleep } from 'node:timers/promises'
import type { BlobRequest } from '../../../protocols/files.ts'
import type { FileGrant } from '../../../protocols/grants.ts'
import { GRANT_LIMITS } from '../../../protocols/grants.ts'
import type { JobId, Sha256, SiteId } from '../../../protocols/ids.ts'
import type { BlobStore } from '../../files/blob-store.ts'
import type { FileClient, FileSources } from '../../files/file-client.ts'
import { grantedJob } from './granted-job.ts'

/** How long a reader is kept waiting for a part that is still on its way here. It gives up on silence a little later. */
const LONGEST_WAIT_MS = 20_000
const POLL_MS = 20

export interface GrantedFilesOptions {
  blobs: Pick<BlobStore, 'sizeOf' | 'readPart'>
  sources: Pick<FileSources, 'hasSent'>
  files: Pick<FileClient, 'readArriving'>
  /** Whether this site has asked the home for the file, and has not got it yet. */
  isExpected(home: SiteId, sha256: Sha256): boolean
  isMember(site: SiteId): boolean
}

interface OpenGrant {
  home: SiteId
  reader: SiteId
  /** As the reader names it. */
  job: JobId
  sha256s: Set<Sha256>
  untilMs: number
}

export class GrantedFiles {
  readonly #options: GrantedFilesOptions
  #grants: OpenGrant[] = []

  constructor(options: GrantedFilesOptions) {
    this.#options = options
  }

  /** Returns the hashes that will be served. */
  accept(home: SiteId, { reader, job, sha256s, forMs }: FileGrant): Sha256[] {
    const nowMs = performance.now()
    this.#grants = this.#grants.filter(({ untilMs }) => untilMs > nowMs)
    const open = this.#grants.reduce((sum, grant) => sum + (grant.home === home ? grant.sha256s.size : 0), 0)
    if (open + sha256s.length > GRANT_LIMITS.openHashes) return []
    const served = sha256s.filter((sha256) => this.#has(home, sha256) || this.#options.isExpected(home, sha256))
    if (served.length > 0)
      this.#grants.push({ home, reader, job: grantedJob(home, job), sha256s: new Set(served), untilMs: nowMs + forMs })
    return served
  }

  /** Undefined if no grant allows it, or the part does not come. */
  async read(reader: SiteId, { job, sha256, offset, bytes }: BlobRequest): Promise<Buffer | undefined> {
    const { blobs, files, isExpected, isMember } = this.#options
    const allows = (grant: OpenGrant): boolean =>
      grant.reader === reader && grant.job === job && grant.sha256s.has(sha256) && grant.untilMs > performance.now()
    for (const giveUpMs = performance.now() + LONGEST_WAIT_MS; performance.now() < giveUpMs; await sleep(POLL_MS)) {
      const home = this.#grants.findLast(allows)?.home
      if (!home || !isMember(home) || !isMember(reader)) return undefined
      if (this.#has(home, sha256)) return blobs.readPart(sha256, offset, bytes)
      if (!isExpected(home, sha256)) return undefined
      const part = await files.readArriving(home, sha256, offset, bytes)
      if (part) return part
    }
    return undefined
  }

  #has(home: SiteId, sha256: Sha256): boolean {
    return this.#options.sources.hasSent(home, sha256) && this.#options.blobs.sizeOf(sha256) !== undefined
  }
}
