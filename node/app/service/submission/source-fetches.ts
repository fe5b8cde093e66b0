/**
 * The home's downloads of its users' remote inputs. Each belongs to the call that asked for it, and ends with that call,
 * so no address is ever stored. What has come counts as the user's upload.
 */

import type { Logger } from 'pino'
import { isS3, NEEDS_KEYS, parseWebAddress, shown } from '../../../../protocols/addresses.ts'
import type { Blob } from '../../../../protocols/files.ts'
import type { SpecInput } from '../../../../protocols/job-fields.ts'
import { JobSpec } from '../../../../protocols/job-spec.ts'
import { LIMITS } from '../../../../protocols/limits.ts'
import type { CheckedParams } from '../../../../protocols/rpc.ts'
import type { SiteConfig } from '../../../../protocols/site-config.ts'
import type { AddressRequest } from '../../../../protocols/submitted-spec.ts'
import { OWNER } from '../../../../protocols/users.ts'
import { append, getOrAdd } from '../../../../src/model/collections/multimap.ts'
import { ActionError, InputError } from '../../../base/errors.ts'
import { Semaphore } from '../../../base/semaphore.ts'
import { describeIssues } from '../../../documents/issues.ts'
import { type AddressInput, expandAddresses, standInHash } from '../../../remote-data/address-inputs.ts'
import { isAllowed } from '../../../remote-data/allowed-urls.ts'
import type { Downloader } from '../../../remote-data/downloader.ts'
import { mapOrAbort } from '../../../remote-data/map-or-abort.ts'
import type { Source } from '../../../remote-data/source-client.ts'
import { SourceError } from '../../../remote-data/source-errors.ts'
import type { Clock } from '../../../site/clock.ts'
import type { Storage } from '../../../site/storage.ts'
import type { Call } from '../access.ts'
import { ForbiddenError } from '../errors.ts'

export interface SourceComponents {
  config: Pick<SiteConfig, 'name' | 'data'>
  storage: Pick<Storage, 'blobs' | 'onUploaded'>
  clock: Clock
  log: Logger
}

export class SourceFetches {
  readonly #site: SourceComponents
  /** By user, so that one user's slow sources hold up nobody else. */
  readonly #turns = new Map<string, Semaphore>()
  #downloader: Promise<Downloader> | undefined

  constructor(site: SourceComponents) {
    this.#site = site
  }

  fetch(source: CheckedParams<'blob.fetch'>, call: Call): Promise<Blob> {
    const isListed = (asked: URL): boolean => isAllowed(this.#site.config.data.urls, asked)
    return this.download({ ...source, allows: call.caller.user === OWNER ? undefined : isListed }, call)
  }

  /** Only `source.allows` limits where it goes. */
  async download(source: Source, { caller: { user }, signal }: Call): Promise<Blob> {
    const { config, storage, clock, log } = this.#site
    this.#downloader ??= import('../../../remote-data/downloader.ts').then(({ Downloader }) => new Downloader())
    const downloader = await this.#downloader
    const blob = await getOrAdd(this.#turns, user, () => new Semaphore(LIMITS.downloadsAtOnce))
      .hold(signal, () =>
        downloader.download({ ...source, signal }, (content, sizeBytes) =>
          storage.blobs.putUnhashed(content, sizeBytes),
        ),
      )
      .catch((error: unknown) => {
        throw refusalOf(error, config.name)
      })
    // The node may be stopping, and have closed its database.
    signal.throwIfAborted()
    storage.onUploaded(user, blob.sha256, clock.nowMs())
    log.info({ user, source: shown(source.url), ...blob }, 'downloaded an input')
    return blob
  }

  /** The spec, with a file for each of its addresses. What can be refused without a download is refused first. */
  async resolve(spec: JobSpec, addresses: AddressRequest[], call: Call): Promise<JobSpec> {
    if (addresses.length === 0) return spec
    const inputs = expandAddresses(addresses, spec)
    const inS3 = addresses.find(({ address }) => isS3(address))
    if (inS3) throw new InputError(`${inS3.place}: ${shown(inS3.address)} ${NEEDS_KEYS}`)
    const urls = new Map(inputs.map(({ address }) => [address, parseWebAddress(address)]))
    const checked = JobSpec.safeParse(withInputs(spec, inputs, standInHash))
    if (!checked.success) throw new InputError(describeIssues(checked.error))

    const hashes = new Map<string, string>()
    await mapOrAbort(urls, LIMITS.downloadsAtOnce, call.signal, async ([address, url], signal) =>
      hashes.set(address, (await this.fetch({ url }, { ...call, signal })).sha256),
    )
    return withInputs(spec, inputs, (address) => hashes.get(address) as string)
  }
}

function withInputs(
  spec: JobSpec,
  inputs: AddressInput<AddressRequest>[],
  hashOf: (address: string) => string,
): JobSpec {
  const byStep = new Map<string | undefined, SpecInput[]>()
  for (const { address, request, ...entry } of inputs)
    append(byStep, request.step, { ...entry, sha256: hashOf(address), ...(request.shared && { shared: true }) })
  const added = <Part extends { inputs: SpecInput[] }>(part: Part, step?: string): Part => ({
    ...part,
    inputs: [...part.inputs, ...(byStep.get(step) ?? [])],
  })
  const steps = Object.entries(spec.steps ?? {}).map(([name, step]) => [name, added(step, name)])
  return { ...added(spec), ...(spec.steps && { steps: Object.fromEntries(steps) }) }
}

/** A caller who is told either of these can still download the file itself, and upload it. */
function refusalOf(error: unknown, home: string): unknown {
  if (!(error instanceof SourceError)) return error
  if (error.kind === 'unreachable') return new ActionError(`${home} ${error.message}`)
  if (error.kind !== 'not-allowed') return error
  return new ForbiddenError(`${error.message} in the site.yaml of ${home}: upload the file, or ask the owner to add it`)
}
