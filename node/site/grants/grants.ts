/** Joins a site's three parts in passing files from host to host, which protocols/grants.ts describes. */

import type { Logger } from 'pino'
import { raceSignal } from 'race-signal'
import type { Blob } from '../../../protocols/files.ts'
import { GRANTS_PROTOCOL, Granted, Sources } from '../../../protocols/grants.ts'
import type { JobId, Sha256, SiteId } from '../../../protocols/ids.ts'
import { isBulky } from '../../../src/home/state/file-locations.ts'
import type { FileClient } from '../../files/file-client.ts'
import type { Overlay } from '../../net/overlay/overlay.ts'
import type { Storage } from '../storage.ts'
import type { OpenStream } from './exchange.ts'
import { answerOne, ask, PATIENCE_MS } from './exchange.ts'
import { FileTracker } from './file-tracker.ts'
import { GrantedFiles } from './granted-files.ts'
import { InputFetcher } from './input-fetcher.ts'

/** A host whose link is slower than the reader's by more than this would hold it up. Measures vary a few times by chance. */
const SLOWEST_SOURCE = 8

interface GrantComponents {
  overlay: Pick<Overlay, 'handle' | 'openStream' | 'connectDirectly' | 'isLinkedDirectly' | 'gauges' | 'membership'>
  storage: Pick<Storage, 'blobs' | 'sources'>
  files: FileClient
  mayRead(peer: SiteId, job: JobId, sha256: Sha256): boolean
  log: Logger
}

export class Grants {
  readonly inputs: InputFetcher
  readonly granted: GrantedFiles
  readonly #tracker: FileTracker
  readonly #overlay: GrantComponents['overlay']

  constructor(site: GrantComponents) {
    const { overlay, storage, files, log } = site
    const open: OpenStream = (...request) => overlay.openStream(...request)
    const patience = (ms: number, peer: SiteId): AbortSignal =>
      AbortSignal.timeout(Math.ceil(ms + 4 * (overlay.gauges.measuresOf(peer).roundTripMs ?? 0)))
    this.#overlay = overlay
    this.inputs = new InputFetcher({
      files,
      log,
      askHome: (home, request, signal) =>
        raceSignal(ask(open, home, request, Sources, patience(PATIENCE_MS.forHome, home)), signal),
      reach: (host, signal) => raceSignal(overlay.connectDirectly(host, patience(PATIENCE_MS.forHost, host)), signal),
    })
    this.granted = new GrantedFiles({
      blobs: storage.blobs,
      sources: storage.sources,
      files,
      isExpected: (home, sha256) => this.inputs.isExpected(home, sha256),
      isMember: (id) => !overlay.membership.roster.isOut(id),
    })
    this.#tracker = new FileTracker({
      mayRead: (...request) => site.mayRead(...request),
      grant: (source, grant) => ask(open, source, grant, Granted, patience(PATIENCE_MS.forHost, source)),
      isFitSource(source, reader): boolean {
        const { bytesPerMsTo = Infinity, bytesPerMsFrom = Infinity } = overlay.gauges.measuresOf(source)
        const neededBytesPerMs = (overlay.gauges.measuresOf(reader).bytesPerMsTo ?? 0) / SLOWEST_SOURCE
        return overlay.isLinkedDirectly(source) && Math.min(bytesPerMsTo, bytesPerMsFrom) >= neededBytesPerMs
      },
    })
  }

  start(): Promise<void> {
    return this.#overlay.handle(GRANTS_PROTOCOL, (stream, { id }) =>
      answerOne(stream, (request) =>
        request.type === 'grant' ? this.granted.accept(id, request) : this.#tracker.sourcesFor(id, request),
      ),
    )
  }

  /** A host keeps the outputs that a workflow's later steps need, so those steps can get them there. */
  noteOutputs(host: SiteId, blobs: Blob[]): void {
    this.#tracker.noteHolder(
      host,
      blobs.filter(isBulky).map(({ sha256 }) => sha256),
    )
  }
}
