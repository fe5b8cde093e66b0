/** Gets a task's inputs into the site's files, from its own text, `tes.paths`, the web or S3. */
import { raceSignal } from 'race-signal'
import { formatS3Address } from '../../../protocols/addresses.ts'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import { LIMITS } from '../../../protocols/limits.ts'
import type { TesInput } from '../../../protocols/tes.ts'
import { plainPath } from '../../../protocols/tes-paths.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { InputError } from '../../base/errors.ts'
import { TOO_MANY } from '../../remote-data/address-inputs.ts'
import type { Finder } from '../../remote-data/finder.ts'
import { mapOrAbort } from '../../remote-data/map-or-abort.ts'
import type { Call } from '../service/access.ts'
import type { JobService } from '../service/job-service.ts'
import { inField } from './failures.ts'
import { LocalInputs } from './local-inputs.ts'
import type { Locations } from './locations.ts'
import { storeBytes, type UploadComponents } from './uploads.ts'

export class Inputs {
  readonly #site: UploadComponents
  readonly #jobs: Pick<JobService, 'fetchInput' | 'fetchSigned'>
  readonly #local: LocalInputs

  constructor(site: UploadComponents, jobs: Pick<JobService, 'fetchInput' | 'fetchSigned'>) {
    this.#site = site
    this.#jobs = jobs
    this.#local = new LocalInputs(site)
  }

  /** A tree for each input, by its paths in the container. */
  async read(inputs: TesInput[], locations: Locations, { caller, signal }: Call): Promise<SpecInput[][]> {
    let finding: Promise<Finder> | undefined
    const finder = (): Promise<Finder> =>
      (finding ??= import('../../remote-data/finder.ts').then(({ Finder }) => new Finder()))
    const stop = (): void => void finding?.then((made) => made.stop())
    signal.addEventListener('abort', stop)
    let count = 0
    return mapOrAbort(inputs.entries(), LIMITS.downloadsAtOnce, signal, ([at, input], signal) =>
      inField(`inputs[${at}]`, async () => {
        const tree: SpecInput[] = []
        for await (const entry of this.#entriesOf(input, locations, finder, { caller, signal })) {
          if (++count > LIMITS.entriesPerTree) throw new InputError(TOO_MANY)
          tree.push(entry)
        }
        return tree
      }),
    ).finally(stop)
  }

  async *#entriesOf(
    input: TesInput,
    locations: Locations,
    finder: () => Promise<Finder>,
    call: Call,
  ): AsyncIterable<SpecInput> {
    const path = plainPath(input.path)
    if (input.content || !input.url) {
      const { sha256 } = await storeBytes(this.#site, call.caller.user, Buffer.from(input.content ?? ''))
      return yield { path, sha256, executable: true }
    }
    const location = await locations.ofFile(input.url)
    if (location.kind === 'file') return yield* this.#local.tree(locations.paths, { source: location.path, path }, call)
    if (location.kind === 'web') return yield { path, sha256: (await this.#jobs.fetchInput(location, call)).sha256 }
    const found = await raceSignal((await finder()).find(formatS3Address(location)), call.signal)
    yield* await mapOrAbort(found, LIMITS.downloadsAtOnce, call.signal, async ({ inner, file }, signal) => ({
      path: path + inner,
      sha256: file ? (await this.#jobs.fetchSigned(file, { ...call, signal })).sha256 : EMPTY_SHA256,
    }))
  }
}
