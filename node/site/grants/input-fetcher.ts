/** Fetches a job's inputs from the hosts that its home names, and from the home whatever those fail to give. */

import type { Logger } from 'pino'
import type { Blob } from '../../../protocols/files.ts'
import type { Sources, SourcesRequest } from '../../../protocols/grants.ts'
import { GRANT_LIMITS } from '../../../protocols/grants.ts'
import type { JobId, Sha256, SiteId } from '../../../protocols/ids.ts'
import { Multiset } from '../../../src/model/collections/multiset.ts'
import { errorMessage } from '../../base/errors.ts'
import { totalBytes } from '../../execution/task-files/disk-space.ts'
import type { FileClient } from '../../files/file-client.ts'
import { grantedJob } from './granted-job.ts'

/** For less, asking would take about as long as it could save. */
const WORTH_PASSING_BYTES = 4 * 2 ** 20
const WORTH_STARTING_BYTES = 128 * 2 ** 20

export interface InputFetcherOptions {
  files: Pick<FileClient, 'fetch' | 'lacking'>
  askHome(home: SiteId, request: SourcesRequest, signal: AbortSignal): Promise<Sources>
  /** Rejects unless the site can be reached without a relay, which might well be the home. */
  reach(site: SiteId, signal: AbortSignal): Promise<void>
  log: Logger
}

interface InputFetch {
  home: SiteId
  job: JobId
  signal: AbortSignal
}

export class InputFetcher {
  readonly #options: InputFetcherOptions
  /** By home and hash. */
  readonly #expected = new Multiset<string>()

  constructor(options: InputFetcherOptions) {
    this.#options = options
  }

  isExpected(home: SiteId, sha256: Sha256): boolean {
    return this.#expected.has(`${home} ${sha256}`)
  }

  /** As `FileClient.fetch`. Only the home's own failure is ever thrown. */
  async fetch(home: SiteId, job: JobId, blobs: Blob[], signal: AbortSignal): Promise<void> {
    for (let at = 0; at < blobs.length; at += GRANT_LIMITS.hashes) {
      const some = blobs.slice(at, at + GRANT_LIMITS.hashes)
      for (const { sha256 } of some) this.#expected.add(`${home} ${sha256}`)
      try {
        await this.#fetchSome(some, { home, job, signal })
      } finally {
        for (const { sha256 } of some) this.#expected.delete(`${home} ${sha256}`)
      }
    }
  }

  async #fetchSome(blobs: Blob[], fetch: InputFetch): Promise<void> {
    const { files, askHome } = this.#options
    const { home, job, signal } = fetch
    const avoid = new Set<SiteId>()
    while (avoid.size < GRANT_LIMITS.failedSources && totalBytes(blobs) >= WORTH_PASSING_BYTES) {
      const lacking = new Map(files.lacking(home, blobs).map((blob) => [blob.sha256, blob]))
      if (totalBytes([...lacking.values()]) < WORTH_PASSING_BYTES) break
      const request = { type: 'sources' as const, job, sha256s: [...lacking.keys()], avoid: [...avoid] }
      const named = await this.#whileFetching(
        askHome(home, request, signal).catch(() => []),
        [...lacking.values()],
        fetch,
      )
      const passing = named.flatMap(({ site, sha256s }) => {
        if (avoid.has(site)) return []
        const share = sha256s.flatMap((sha256) => lacking.get(sha256) ?? [])
        for (const sha256 of sha256s) lacking.delete(sha256)
        return this.#fetchFromHost(site, share, fetch).then((isFit) => isFit || avoid.add(site))
      })
      const [direct] = await Promise.allSettled([files.fetch(home, job, [...lacking.values()], signal), ...passing])
      if (direct.status === 'rejected') throw direct.reason
      signal.throwIfAborted()
    }
    await files.fetch(home, job, blobs, signal)
  }

  /** A large transfer starts from the home at once. What comes before the home has named other sources is little beside it. */
  async #whileFetching(asking: Promise<Sources>, blobs: Blob[], { home, job, signal }: InputFetch): Promise<Sources> {
    if (totalBytes(blobs) < WORTH_STARTING_BYTES) return asking
    const stop = new AbortController()
    const fetching = this.#options.files.fetch(home, job, blobs, AbortSignal.any([signal, stop.signal]))
    fetching.catch(() => {})
    const named = await asking
    if (named.length === 0) await fetching
    stop.abort()
    return named
  }

  /** Resolves to whether the site may be tried again, as it may if its grant ran out in a long transfer. */
  async #fetchFromHost(site: SiteId, blobs: Blob[], { home, job, signal }: InputFetch): Promise<boolean> {
    const { files, reach, log } = this.#options
    const startedMs = performance.now()
    try {
      await reach(site, signal)
      await files.fetch(site, grantedJob(home, job), blobs, signal, home)
      log.info({ job, source: site, bytes: totalBytes(blobs) }, 'another host has passed on inputs')
      return blobs.length > 0
    } catch (error) {
      if (!signal.aborted)
        log.info({ job, source: site, reason: errorMessage(error) }, 'another host did not pass on the inputs')
      return performance.now() - startedMs > GRANT_LIMITS.lifeMs / 2
    }
  }
}
