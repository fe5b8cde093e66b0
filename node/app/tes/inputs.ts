/** Gets a task's inputs into the site's files, from its own text, `tes.paths`, the web or S3. */
import { raceSignal } from 'race-signal'
import { formatS3Address } from '../../../protocols/addresses.ts'
import type { Blob } from '../../../protocols/files.ts'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import { plainPath } from '../../../protocols/tes-paths.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { ActionError, InputError } from '../../base/errors.ts'
import { TOO_MANY } from '../../remote-data/address-inputs.ts'
import type { Finder } from '../../remote-data/finder.ts'
import { mapOrAbort } from '../../remote-data/map-or-abort.ts'
import type { TesRecord } from '../../store/tes-tasks.ts'
import type { Call } from '../service/access.ts'
import type { JobService } from '../service/job-service.ts'
import { inField } from './failures.ts'
import { LocalInputs } from './local-inputs.ts'
import type { Locations } from './locations.ts'
import { claim, type UploadComponents } from './uploads.ts'

export class Inputs {
  readonly #site: UploadComponents
  readonly #jobs: Pick<JobService, 'download'>
  readonly #local: LocalInputs

  constructor(site: UploadComponents, jobs: Pick<JobService, 'download'>) {
    this.#site = site
    this.#jobs = jobs
    this.#local = new LocalInputs(site)
  }

  /** A tree for each input, by its paths in the container. */
  async read(
    { task: { inputs = [] }, contents }: TesRecord,
    locations: Locations,
    { caller, signal }: Call,
  ): Promise<SpecInput[][]> {
    let finding: Promise<Finder> | undefined
    const finder = (): Promise<Finder> =>
      (finding ??= import('../../remote-data/finder.ts').then(({ Finder }) => new Finder()))
    const stop = (): void => void finding?.then((made) => made.stop())
    signal.addEventListener('abort', stop)
    let count = 0
    return mapOrAbort(inputs.entries(), LIMITS.downloadsAtOnce, signal, ([at, input], signal) =>
      inField(`inputs[${at}]`, async () => {
        const call = { caller, signal }
        const path = plainPath(input.path)
        const content = contents[at]
        const entries = content
          ? [this.#inline(path, content, call)]
          : this.#entriesAt(input.url ?? '', path, locations, finder, call)
        const tree: SpecInput[] = []
        for await (const entry of entries) {
          if (++count > LIMITS.entriesPerTree) throw new InputError(TOO_MANY)
          tree.push(entry)
        }
        return tree
      }),
    ).finally(stop)
  }

  #inline(path: string, content: Blob, { caller }: Call): SpecInput {
    if (content.sizeBytes === 0 || claim(this.#site, caller.user, content))
      return { path, sha256: content.sha256, executable: true }
    throw new ActionError("the site's copy of its content is gone: create the task again")
  }

  async *#entriesAt(
    address: string,
    path: string,
    locations: Locations,
    finder: () => Promise<Finder>,
    call: Call,
  ): AsyncIterable<SpecInput> {
    const location = await locations.ofFile(address, 'read')
    if (location.kind === 'file') return yield* this.#local.tree(locations.paths, { source: location.path, path }, call)
    if (location.kind === 'web') {
      const { sha256 } = await this.#jobs.download({ url: location.url, allows: (url) => locations.mayRead(url) }, call)
      return yield { path, sha256 }
    }
    const found = await raceSignal((await finder()).find(formatS3Address(location)), call.signal)
    yield* await mapOrAbort(found, LIMITS.downloadsAtOnce, call.signal, async ({ inner, file }, signal) => {
      if (!file) return { path: path + inner, sha256: EMPTY_SHA256 }
      const { name, sizeBytes, etag } = file
      const { sha256 } = await this.#jobs.download(
        { url: await file.url(), name, sizeBytes, etag },
        { ...call, signal },
      )
      return { path: path + inner, sha256 }
    })
  }
}
