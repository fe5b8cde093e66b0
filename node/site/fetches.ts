/** Carries out the core's requests for files, and tells it how each ended. */

import type { Logger } from 'pino'
import type { Blob } from '../../protocols/files.ts'
import type { Action } from '../../src/model/effects.ts'
import type { TransferFailure } from '../../src/model/events.ts'
import { errorMessage } from '../base/errors.ts'
import type { FileClient } from '../files/file-client.ts'
import { TransferError } from '../files/transfer-error.ts'
import type { Driver } from './driver.ts'
import type { Grants } from './grants/grants.ts'
import type { Secrets } from './secrets.ts'
import type { Storage } from './storage.ts'

const UNWANTED = new Error('the files are no longer wanted')

interface FetchComponents {
  storage: Pick<Storage, 'pin' | 'unpin' | 'letGo' | 'software'>
  files: Pick<FileClient, 'fetch'>
  grants: Pick<Grants, 'inputs' | 'noteOutputs'>
  secrets: Pick<Secrets, 'fetch'>
  driver: Pick<Driver, 'commit'>
  log: Logger
}

export class Fetches {
  readonly #site: FetchComponents
  readonly #underway = new Map<number, AbortController>()

  constructor(site: FetchComponents) {
    this.#site = site
  }

  async start({
    ticket,
    from,
    job,
    blobs,
    trees = [],
    areInputs,
    secretsOf,
  }: Action & { type: 'fetch' }): Promise<void> {
    const { storage, files, grants, driver, log } = this.#site
    const fetch = new AbortController()
    this.#underway.set(ticket, fetch)
    storage.pin(
      fetch,
      [...blobs, ...trees].map((blob) => blob.sha256),
    )
    const fetchBlobs = (wanted: Blob[]): Promise<void> =>
      (areInputs ? grants.inputs : files).fetch(from, job, wanted, fetch.signal)
    const fetchAll = async (): Promise<void> => {
      if (secretsOf !== undefined) await this.#site.secrets.fetch(from, job, secretsOf, fetch.signal)
      await fetchBlobs(blobs)
      if (!areInputs) grants.noteOutputs(from, blobs)
      for (const tree of trees) await storage.software.fetch(from, tree, fetchBlobs)
    }
    const failure = await fetchAll().then(() => undefined, describeFailure)
    if (!fetch.signal.aborted) {
      this.#underway.delete(ticket)
      if (failure) log.info({ job, ...failure }, 'a transfer stopped short')
      // A failed commit is logged where it happens, and the next core asks for the files again.
      await driver.commit({ type: 'fetched', ticket, failure }).catch(() => {})
    }
    if (fetch.signal.reason === UNWANTED) storage.letGo(fetch)
    else storage.unpin(fetch)
  }

  abort(ticket: number, reason: Error = UNWANTED): void {
    this.#underway.get(ticket)?.abort(reason)
    this.#underway.delete(ticket)
  }

  /** The files that have arrived are kept, as the next core will ask for them again. */
  abortAll(): void {
    for (const ticket of this.#underway.keys()) this.abort(ticket, new Error('the node is stopping its transfers'))
  }
}

function describeFailure(error: unknown): TransferFailure {
  return { kind: error instanceof TransferError ? error.kind : 'unreachable', message: errorMessage(error) }
}
